import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { Sandbox, alive, bytes, currentOnly, e2b, fails, has, sh, shared, until } from "./rig.js";

const box = await shared({ envs: { OUTER: "sandbox", BOTH: "sandbox" } });
const { commands } = box;
const background = (line, options) => commands.run(line, { background: true, ...options });
const listed = async (pid) => (await commands.list()).find((process) => process.pid === pid);
const noPid = 4_000_000;

test("output, and the callbacks", async () => {
  const seen = { out: "", err: "" };
  const result = await commands.run("echo é; echo warn >&2; printf end", { onStdout: (text) => (seen.out += text), onStderr: (text) => (seen.err += text) });
  assert.deepEqual(result, { exitCode: 0, error: undefined, stdout: "é\nend", stderr: "warn\n" });
  assert.deepEqual(seen, { out: "é\nend", err: "warn\n" });
  assert.equal(await sh(box, String.raw`printf '\xc3'; sleep 0.1; printf '\xa9\x00\xff.'`), "é\0\ufffd.");
  assert.equal(await sh(box, ""), "");
});

test("output that is not kept", currentOnly, async () => {
  let seen = "";
  has(await commands.run("echo hi", { retainOutput: false, onStdout: (text) => (seen += text) }), { stdout: undefined });
  assert.equal(seen, "hi\n");
});

test("much output arrives whole", async () => {
  const { stdout, stderr } = await commands.run("seq 3000000 | tee big; sha256sum < big >&2; rm big");
  assert.equal(createHash("sha256").update(stdout).digest("hex"), stderr.split(" ")[0]);
});

test("a long line", async () => assert.equal(await sh(box, `echo ${"x".repeat(100_000)} | wc -c`), "100001"));

test("failures", async () => {
  has(await fails(commands.run("echo out; echo err >&2; exit 3"), e2b.CommandExitError, /^exit status 3$/), { exitCode: 3, stdout: "out\n", stderr: "err\n" });
  has(await fails(commands.run("no-such-program"), e2b.CommandExitError), { exitCode: 127 });
  has(await fails(commands.run("kill -9 $$"), e2b.CommandExitError, /^signal: killed$/), { exitCode: -1 });
  await fails(commands.run("true", { cwd: "/no/such/folder" }), e2b.InvalidArgumentError, /\/no\/such\/folder/);
});

test("cwd and envs", async () => {
  const home = await sh(box, "mkdir -p sub; echo $HOME");
  for (const cwd of ["sub", "~/sub", `${home}/sub`]) assert.equal(await sh(box, "pwd", { cwd }), `${home}/sub`);
  assert.equal(await sh(box, 'echo "$OUTER $BOTH $INNER"', { envs: { BOTH: "command", INNER: "a\n'$b" } }), "sandbox command a\n'$b");
  assert.equal(await sh(box, "echo $BOTH.$INNER"), "sandbox.");
});

test("a timeout ends the command", async () => {
  const command = await background("sleep 600", { timeoutMs: 3000 });
  await fails(command.wait(), e2b.TimeoutError);
  await until(async () => !(await alive(box, command.pid)));
});

test("an abort or a disconnect does not", async () => {
  const controller = new AbortController();
  const [aborted, left] = [await background("sleep 600", { signal: controller.signal, timeoutMs: 0 }), await background("sleep 600")];
  controller.abort();
  await fails(aborted.wait(), Error);
  await left.disconnect();
  for (const { pid } of [aborted, left]) {
    assert.equal(await alive(box, pid), true);
    assert.equal(await commands.kill(pid), true);
  }
});

test("what a command leaves behind goes on", async () => {
  const pid = await sh(box, "nohup sleep 600 >/dev/null 2>&1 & echo $!");
  assert.equal(await alive(box, pid), true);
});

test("commands overlap", async () => {
  const waiting = commands.run("mkfifo meet; cat meet");
  await sh(box, "until [ -p meet ]; do sleep 0.05; done; echo met > meet");
  assert.equal((await waiting).stdout, "met\n");
  const numbers = Array.from({ length: 40 }, (_, n) => String(n));
  assert.deepEqual(await Promise.all(numbers.map((n) => sh(box, `echo ${n}`))), numbers);
});

test("list and kill", async () => {
  const line = "echo $$; exec sleep 600";
  const command = await background(line, { envs: { A: "b" }, cwd: "/tmp" });
  assert.equal(Number(await until(() => command.stdout)), command.pid);
  assert.deepEqual(await listed(command.pid), { pid: command.pid, cmd: "/bin/bash", args: ["-l", "-c", line], envs: { A: "b" }, cwd: "/tmp" });
  assert.equal(command.exitCode, undefined);
  assert.equal(await command.kill(), true);
  has(await fails(command.wait(), e2b.CommandExitError), { exitCode: -1, error: "signal: killed" });
  assert.equal(await listed(command.pid), undefined);
  assert.equal(await commands.kill(command.pid), false);
  assert.equal(await commands.kill(noPid), false);
  assert.equal(await commands.kill(1), false, "the runner is no command");
});

test("input", async () => {
  assert.equal(await sh(box, "cat; echo closed"), "closed");
  const cat = await background("cat", { stdin: true });
  await cat.sendStdin("one\n");
  await until(() => cat.stdout === "one\n");
  await commands.sendStdin(cat.pid, bytes("two\n"));
  await commands.sendStdin(cat.pid, "");
  await commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "one\ntwo\n");

  const [sum, data] = [await background("sha256sum", { stdin: true }), Uint8Array.from({ length: 2 << 20 }, (_, n) => n % 251)];
  await fails(sum.sendStdin(new Uint8Array(5 << 20)), e2b.InvalidArgumentError, /in pieces/);
  await sum.sendStdin(data);
  await sum.closeStdin();
  assert.equal((await sum.wait()).stdout.split(" ")[0], createHash("sha256").update(data).digest("hex"));

  const deaf = await background("sleep 600", { stdin: false });
  await fails(deaf.sendStdin("a"), e2b.SandboxError, /stdin|input/);
  await deaf.kill();
  await fails(commands.sendStdin(noPid, "a"), e2b.NotFoundError);
  await fails(commands.closeStdin(noPid), e2b.NotFoundError);
});

test("a stream of input", currentOnly, async () => {
  const cat = await background("cat", { stdin: true });
  const input = commands.streamInput(cat.pid);
  await input.send("first\n");
  await until(() => cat.stdout === "first\n");
  const lines = Array.from({ length: 300 }, (_, n) => `${n}\n`);
  for (const line of lines) await input.send(line);
  await input.close();
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, "first\n" + lines.join(""));
  await fails(commands.streamInput(noPid).close(), e2b.NotFoundError);
});

test("connect, from another client and beside the first", async () => {
  const first = await background("echo before; read -r line; echo $line; echo err >&2; exit 4", { stdin: true });
  await until(() => first.stdout);
  let seen = "";
  const second = await (await Sandbox.connect(box.sandboxId)).commands.connect(first.pid, { onStdout: (text) => (seen += text) });
  await second.sendStdin("after\n");
  has(await fails(first.wait(), e2b.CommandExitError), { stdout: "before\nafter\n" });
  has(await fails(second.wait(), e2b.CommandExitError), { exitCode: 4, stderr: "err\n" });
  assert.match(seen, /^(before\n)?after\n$/);
  await fails(commands.connect(first.pid), e2b.NotFoundError);
  await fails(commands.connect(noPid), e2b.NotFoundError);
});

test("the timeout of connect leaves the command running", async () => {
  const command = await background("sleep 600");
  await fails(commands.connect(command.pid, { timeoutMs: 1000 }).then((handle) => handle.wait()), e2b.TimeoutError);
  assert.equal(await command.kill(), true);
});
