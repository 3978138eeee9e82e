import assert from "node:assert/strict";
import { test } from "node:test";
import { e2b } from "@computesdk/e2b";
import { Sandbox, has } from "./rig.js";

test("ComputeSDK fixes a script, and goes on from a snapshot", async () => {
  const compute = e2b({});
  const box = await compute.sandbox.create({ envs: { WHO: "world" }, metadata: { job: "computesdk" } });
  await box.filesystem.mkdir("app");
  await box.filesystem.writeFile("app/main.py", "print('hello', who)");
  const failed = await box.runCommand("python3 main.py", { cwd: "app" });
  assert.equal(failed.exitCode, 1);
  assert.match(failed.stderr, /NameError/);
  await box.filesystem.writeFile("app/main.py", "import os\nprint(os.environ['WORD'], os.environ['WHO'])");
  has(await box.runCommand("python3 main.py | tee out", { cwd: "app", env: { WORD: "hello" } }), { exitCode: 0, stdout: "hello world\n" });
  assert.deepEqual((await box.filesystem.readdir("app")).map((entry) => entry.name), ["main.py", "out"]);
  await box.filesystem.remove("app/main.py");
  assert.equal(await box.filesystem.exists("app/main.py"), false);
  assert.match(await box.getUrl({ port: 3000 }), new RegExp(`^https://3000-${box.sandboxId}\\.`));
  assert.ok((await compute.sandbox.list()).some((each) => each.sandboxId === box.sandboxId));
  assert.equal(await (await compute.sandbox.getById(box.sandboxId)).filesystem.readFile("app/out"), "hello world\n");

  const snapshot = await compute.snapshot.create(box.sandboxId);
  await box.destroy();
  assert.equal(await compute.sandbox.getById(box.sandboxId), null);
  const copy = await compute.sandbox.create({ snapshotId: snapshot.id });
  assert.equal(await copy.filesystem.readFile("app/out"), "hello world\n");
  await copy.destroy();
  assert.equal(await Sandbox.deleteSnapshot(snapshot.id), true);
});
