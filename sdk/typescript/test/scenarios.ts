/** The scenarios of ../../scenarios.txt. They need the servers that make test-sdk starts. */

import "./scenarios/connecting.js";
import "./scenarios/commands.js";
import "./scenarios/restarts.js";
import "./scenarios/files.js";
import "./scenarios/code.js";
import "./scenarios/sessions.js";
