import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";

import { anthropic } from "@ai-sdk/anthropic";
import { generateText, stepCountIs } from "ai";
import { Lullwake } from "lullwake";

import { codingTools } from "./tools.js";

const MAX_STEPS = 40;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { model: { type: "string", default: "claude-sonnet-4-5" }, profile: { type: "string" } },
});
if (positionals.length !== 2) {
  console.error("usage: agent.js [--model NAME] [--profile NAME] FOLDER TASK");
  process.exit(2);
}
const [folder, task] = positionals;
const changed = `${resolve(folder)}.changed`;
if (existsSync(changed)) {
  console.error(`${changed} is in the way`);
  process.exit(1);
}

// Ctrl-C stops the command that is running, and the session is still deleted.
const interrupt = new AbortController();
const { signal } = interrupt;
process.once("SIGINT", () => interrupt.abort());

// If this program is killed, the session goes after an hour asleep.
await using box = await new Lullwake().temporary({ profile: values.profile, maxAsleep: "1h", signal });
await box.files.upload(folder, ".", { signal });
const { text } = await generateText({
  model: anthropic(values.model),
  system: "You are a careful programmer. Read before you edit, run the tests, and then say briefly what you changed.",
  prompt: task,
  tools: codingTools(box),
  stopWhen: stepCountIs(MAX_STEPS),
  abortSignal: signal,
});
// A virtual environment's links lead outside, and must not cost all the work.
await box.files.download(".", changed, { keepLinks: true, signal });
console.log(`${text || `It was stopped after ${MAX_STEPS} steps.`}\nThe project is in ${changed}.`);
