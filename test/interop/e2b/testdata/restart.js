// Any replica of the gateway takes any request, and work outlasts one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, bytes, create, fails, has, sh, until } from "./rig.js";

const replica = { apiUrl: process.env.TEST_REPLICA, sandboxUrl: process.env.TEST_REPLICA };

test("a gateway is killed during a command", async (t) => {
  const box = await create(t);
  const command = await box.commands.run("echo ran >> runs; echo started; read -r line; echo got $line", { background: true, stdin: true, timeoutMs: 0 });
  const terminal = await box.pty.create({ cols: 80, rows: 24, timeoutMs: 0, onData() {} });
  await until(() => command.stdout);
  const url = await box.downloadUrl("runs");

  const broken = Promise.all([fails(command.wait(), Error), fails(terminal.wait(), Error)]);
  assert.ok((await fetch(process.env.TEST_RESTART)).ok);
  await broken;

  assert.deepEqual((await box.commands.list()).map((process) => process.pid).sort(), [command.pid, terminal.pid].sort());
  const again = await box.commands.connect(command.pid);
  await again.sendStdin("through\n");
  assert.match((await again.wait()).stdout, /got through\n$/);
  const shell = await box.pty.connect(terminal.pid, { onData() {} });
  await box.pty.sendInput(terminal.pid, bytes("exit\n"));
  has(await shell.wait(), { exitCode: 0 });
  assert.equal(await (await fetch(url)).text(), "ran\n", "it ran once");
});

test("another replica", async (t) => {
  const box = await create(t);
  const cat = await box.commands.run("cat", { background: true, stdin: true });
  const there = await Sandbox.connect(box.sandboxId, replica);
  await there.commands.sendStdin(cat.pid, "across");
  await there.commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "across");
  await sh(there, "echo signed > a");
  assert.equal(await (await fetch((await box.downloadUrl("a")).replace(process.env.E2B_SANDBOX_URL, replica.sandboxUrl))).text(), "signed\n");
  await there.kill();
  assert.equal(await box.isRunning(), false);
});
