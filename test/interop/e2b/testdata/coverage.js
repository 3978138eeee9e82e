// A newer SDK may have methods that no suite calls.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";

const suites = readdirSync(".").filter((name) => name.endsWith(".js")).map((name) => readFileSync(name, "utf8")).join("");
const classes = { e2b: ["SandboxApi", "Sandbox", "Commands", "CommandHandle", "Pty", "Filesystem", "WatchHandle", "Git"], "@e2b/code-interpreter": ["Sandbox"] };

test("every public method is called", () => {
  for (const [name, wanted] of Object.entries(classes)) {
    const types = readFileSync(`node_modules/${name}/dist/index.d.ts`, "utf8");
    for (const kind of wanted) {
      const [body] = types.match(new RegExp(String.raw`declare class ${kind}\b[^]*?\n}`));
      const methods = [...body.matchAll(/^ +(?:static )?(\w+)[<(]/gm)].map((match) => match[1]).filter((method) => method !== "constructor");
      assert.notEqual(methods.length, 0, kind);
      assert.deepEqual(methods.filter((method) => !suites.includes(`.${method}(`)), [], kind);
    }
  }
});
