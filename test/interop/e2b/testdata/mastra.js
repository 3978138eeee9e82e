import assert from "node:assert/strict";
import { test } from "node:test";
import { Workspace } from "@mastra/core/workspace";
import { E2BSandbox } from "@mastra/e2b";
import { Sandbox, all, has, unique, until } from "./rig.js";

test("a Mastra workspace works, stops, and is found again", async () => {
  const options = { id: unique(), template: "base", env: { WHO: "world" }, metadata: { job: "mastra" } };
  const states = async () => (await all(Sandbox.list({ query: { metadata: { "mastra-sandbox-id": options.id } } }))).map((info) => info.state);
  const first = new Workspace({ sandbox: new E2BSandbox(options) });
  await first.init();
  await first.sandbox.writeFiles([{ path: "app/greet.sh", content: 'while read -r word; do echo "$word $WHO" | tee -a log; done' }]);
  has(await first.sandbox.executeCommand("sh", ["-c", "echo no >&2; exit 3"]), { success: false, exitCode: 3 });
  const greeter = await first.sandbox.processes.spawn("sh greet.sh", { cwd: "app", timeout: 0 });
  await greeter.sendStdin("hello\n");
  await until(() => greeter.stdout === "hello world\n");
  await first.sandbox._stop();
  assert.deepEqual(await states(), ["paused"]);

  const second = new Workspace({ sandbox: new E2BSandbox(options) });
  await second.init();
  const found = await second.sandbox.processes.get(greeter.pid);
  await found.sendStdin("goodbye\n");
  await until(() => found.stdout.endsWith("goodbye world\n"));

  // As when its timeout comes: Mastra tells by the error that it must connect again.
  await second.sandbox.e2b.pause();
  has(await second.sandbox.executeCommand("cat", ["app/log"]), { success: true, stdout: "hello world\ngoodbye world\n" });
  assert.deepEqual(await states(), ["running"]);
  await second.destroy();
  assert.deepEqual(await states(), []);
});
