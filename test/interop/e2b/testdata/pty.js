import assert from "node:assert/strict";
import { test } from "node:test";
import { alive, bytes, currentOnly, e2b, fails, has, shared, until } from "./rig.js";

const box = await shared({ envs: { OUTER: "sandbox" } });
const { pty } = box;

function screen() {
  const decoder = new TextDecoder();
  let text = "";
  return { onData: (data) => void (text += decoder.decode(data, { stream: true })), shows: (part) => until(() => text.includes(part), part) };
}

async function open(options) {
  const { onData, shows } = screen();
  const handle = await pty.create({ cols: 100, rows: 30, onData, ...options });
  return { handle, pid: handle.pid, shows, type: (text) => pty.sendInput(handle.pid, bytes(text)) };
}

test("a shell with a size, a folder and variables", async () => {
  const { handle, pid, type, shows } = await open({ cwd: "/tmp", envs: { INNER: "é" } });
  await type('echo "<$$ $PWD $OUTER $INNER $TERM $(stty size)>"\n');
  await shows(`<${pid} /tmp sandbox é xterm-256color 30 100>`);
  await pty.resize(pid, { cols: 61, rows: 17 });
  await type("stty size\n");
  await shows("17 61");
  has((await box.commands.list()).find((process) => process.pid === pid), { cmd: "/bin/bash", args: ["-i", "-l"] });

  await type("sh -c 'echo $((6 * 7))up; exec sleep 600'\n");
  await shows("42up");
  await type("\x03");
  await type("echo status $?; exit 5\n");
  has(await fails(handle.wait(), e2b.CommandExitError), { exitCode: 5 });
  await shows("status 130");
  await fails(type("a"), e2b.NotFoundError);
  await fails(pty.resize(pid, { cols: 1, rows: 1 }), e2b.NotFoundError);
  await fails(pty.connect(pid, screen()), e2b.NotFoundError);
});

test("it outlasts a disconnect and a pause", async () => {
  const { handle, pid, type, shows } = await open({ timeoutMs: 0 });
  await type("kept=$((6 * 7)); echo set$kept\n");
  await shows("set42");
  await handle.disconnect();
  await box.pause();
  await box.connect({ timeoutMs: 900_000 });
  const later = screen();
  const again = await pty.connect(pid, later);
  await type("echo still$kept; exit\n");
  assert.equal((await again.wait()).exitCode, 0);
  await later.shows("still42");
});

test("kill, and the timeout", async () => {
  const { handle, pid } = await open();
  assert.equal(await pty.kill(pid), true);
  has(await fails(handle.wait(), e2b.CommandExitError), { exitCode: -1 });
  assert.equal(await handle.kill(), false);

  const brief = await open({ timeoutMs: 3000 });
  await fails(brief.handle.wait(), e2b.TimeoutError);
  await until(async () => !(await alive(box, brief.pid)));
  await fails(open({ cwd: "/no/such/folder" }), e2b.InvalidArgumentError);
});

test("a stream of keys", currentOnly, async () => {
  const { handle, pid, shows } = await open();
  const keys = pty.streamInput(pid);
  for (const key of "echo $((111 * 3))\n") await keys.send(key);
  await shows("333");
  await keys.close();
  await handle.kill();
});
