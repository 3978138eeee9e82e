import assert from "node:assert/strict";
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";

import {
  CommandError,
  ConflictError,
  DeniedError,
  InvalidError,
  Lullwake,
  NotFoundError,
  type Process,
  WorkCancelledError,
  WorkTimeoutError,
} from "lullwake";

import { all, caught } from "../helpers.js";
import { box, lw, readUntil, scenario, until } from "./rig.js";

scenario("run", async () => {
  await box.files.mkdir("there");
  const result = await box.run('basename "$PWD"; cat; echo $WORD >&2', {
    cwd: "there",
    env: { WORD: "żółw" },
    stdin: "in",
  });
  assert.deepEqual(
    [result.stdout, result.stderr, result.exitCode, result.ok, result.truncated],
    ["there\nin", "żółw\n", 0, true, false],
  );
  assert.equal((await box.run(["printf", "%s", "$HOME; *"])).stdout, "$HOME; *");
  assert.equal((await box.run("wc -c", { stdin: new Uint8Array(600_000) })).stdout.trim(), "600000");
  assert.equal((await box.run("head -c 1", { stdin: "x".repeat(600_000) })).stdout, "x");
  assert.match((await caught(InvalidError, box.run("true", { timeout: "soon" }))).message, /timeout/);
  // @ts-expect-error Plain JavaScript must be told as well.
  assert.match((await caught(InvalidError, box.run("true", { timeoutMs: 5 }))).message, /timeoutMs/);
});

scenario("exit_code", async () => {
  const result = await box.run("echo no >&2; exit 3");
  assert.deepEqual([result.ok, result.outcome, result.exitCode], [false, "failed", 3]);
  const error = await caught(CommandError, box.run("echo no >&2; exit 3", { check: true }));
  assert.deepEqual([error.message, error.result?.stderr], ["exit code 3\nno", "no\n"]);
});

scenario("whole_output", async () => {
  const content = Buffer.concat([Buffer.from("\ufeff" + "€🙂".repeat(150_000)), Buffer.from([0xff, 0, 0xe2, 0x82])]);
  await box.files.write("whole", content);
  let streamed = "";
  const result = await box.run("cat whole", { onStdout: (text) => (streamed += text) });
  assert.ok(content.equals(result.stdoutBytes));
  assert.ok(result.stdout === content.toString() && streamed === result.stdout);
  assert.equal(result.truncated, false);
});

scenario("cut_output", async () => {
  const result = await lw.session(undefined, { profile: "small" }).run("seq 100000");
  assert.deepEqual([result.ok, result.truncated], [true, true]);
  assert.match(result.stdout, /^1\n2\n/);
  assert.match(result.data.stdout ?? "", /\n100000\n$/);
});

scenario("stream", async () => {
  const process = await box.start(`echo one; ${until("go1")}; echo two >&2`);
  await readUntil(process, "one\n");
  await box.files.write("go1", "");
  assert.deepEqual(
    (await all(process)).map(({ stream, text }) => [stream, text]),
    [["stderr", "two\n"]],
  );
  assert.equal((await process.wait()).stdout, "one\n");

  const errors: string[] = [];
  const result = await box.run(`echo go2; ${until("go2")}; echo done >&2`, {
    onStdout: (text) => box.files.write(text.trim(), "", { queue: false }),
    onStderr: (text) => errors.push(text),
  });
  assert.deepEqual([errors, result.stderr], [["done\n"], "done\n"]);
});

scenario("timeout", async () => {
  const error = await caught(WorkTimeoutError, box.run("echo so far; sleep 60", { timeout: 1 }));
  assert.equal(error.result?.stdout, "so far\n");
});

scenario("own_id", async () => {
  const [line, id] = ["echo x >> once; cat once; seq 20000", "a/b?c#d%2F.."];
  const { stdout } = await box.run(line, { id });
  assert.equal((await box.run(line, { id })).stdout, stdout);
  assert.equal((await box.attach(id).wait()).stdout, stdout);
  assert.equal(await box.files.read("once"), "x\n");
  assert.equal((await caught(ConflictError, box.run("true", { id }))).code, "id_reused");
});

scenario("reused_id", async () => {
  const id = "taken";
  const first = await box.start("cat", { stdinOpen: true, id });
  // So that what reuses the id is not rejected at once.
  await box.send("dev.lullwake.exec", { command: "sleep 1" });
  const sent = await box.send("dev.lullwake.exec", { command: "wc" }, { id });
  for (const call of [
    () => sent.kill(),
    () => sent.cancel(),
    () => box.start("wc", { stdinOpen: true, id }),
    () => box.run("wc", { stdin: new Uint8Array(300_000), id }),
    () => sent.write("theirs"),
    () => sent.wait(),
  ]) {
    assert.equal((await caught(ConflictError, call())).code, "id_reused");
  }
  assert.equal((await box.start("cat", { stdinOpen: true, id })).pid, first.pid);
  await first.write("mine");
  await first.closeStdin();
  assert.equal((await first.wait()).stdout, "mine");
});

scenario("attach", async () => {
  const process = await box.start(`echo one; ${until("go3")}; echo two`);
  await readUntil(process, "one");
  const other = new Lullwake().session(box.name).attach(process.id);
  await readUntil(other, "one");
  await box.files.write("go3", "");
  assert.equal((await other.wait()).stdout, "one\ntwo\n");
  await caught(NotFoundError, box.attach("never-sent").wait());
});

scenario("interrupt", async () => {
  const reason = new RangeError("enough");
  const stopping = () => {
    const controller = new AbortController();
    return { signal: controller.signal, onStdout: () => controller.abort(reason) };
  };
  const throwing = () => ({
    onStdout: () => Promise.reject(reason),
  });
  for (const options of [stopping(), throwing()]) {
    const id = randomUUID();
    assert.equal(await caught(RangeError, box.run("echo on; sleep 600", { id, ...options })), reason);
    await caught(WorkCancelledError, box.attach(id).wait());
  }

  // The cancel must not overtake a command that is still on its way.
  const [id, { signal, onStdout: abort }] = [randomUUID(), stopping()];
  const slow = async (url: string, init: RequestInit) => {
    abort();
    if (url.endsWith("/exec")) await setTimeout(100);
    return fetch(url, init);
  };
  await caught(RangeError, new Lullwake({ fetch: slow }).session(box.name).run("sleep 600", { id, signal }));
  await caught(WorkCancelledError, box.attach(id).wait());

  const process = await box.start(`echo on; ${until("go4")}; echo off`);
  await caught(RangeError, process.wait(stopping()));
  await box.files.write("go4", "");
  const rest: string[] = [];
  assert.equal((await process.wait({ onStdout: (text) => rest.push(text) })).stdout, "on\noff\n");
  assert.deepEqual(rest, ["off\n"]);
});

scenario("input", async () => {
  const pieces = ["first", randomBytes(1 << 20), "a", "b"];
  const process = await box.start("sha256sum", { stdinOpen: true });
  await Promise.all([...pieces.map((piece) => process.write(piece)), process.closeStdin()]);
  const digest = pieces.reduce((hash, piece) => hash.update(piece), createHash("sha256")).digest("hex");
  assert.equal((await process.wait()).stdout.slice(0, 64), digest);
  await caught(ConflictError, process.write("late"));
});

scenario("signal", async () => {
  let process: Process = await box.start("trap 'echo got' USR1; echo on; while :; do sleep 0.02; done");
  assert.ok((await box.processes()).some(({ id, pid }) => id === process.id && pid === process.pid));
  await readUntil(process, "on");
  await process.signal("USR1");
  await readUntil(process, "got");
  await process.kill();
  assert.equal((await process.wait()).signal, "SIGKILL");
  await process.kill();

  process = await box.start("sleep 600");
  await process.cancel();
  await caught(WorkCancelledError, process.wait());
  {
    await using scoped = await box.start("sleep 600");
    process = scoped;
  }
  await caught(WorkCancelledError, process.wait());
  await caught(DeniedError, lw.session(undefined, { profile: "strict" }).start("rm nothing"));
});

scenario("unqueued", async () => {
  const onStdout = async () => {
    assert.equal(await box.files.read("log", { queue: false }), "building\n");
    await box.run("touch go5", { queue: false });
  };
  assert.ok((await box.run(`echo building > log; echo; ${until("go5")}`, { onStdout })).ok);
});

scenario("terminal", async () => {
  await using shell = await box.terminal({ rows: 30, cols: 100 });
  await shell.write("stty size\n");
  await readUntil(shell, "30 100");
  await shell.resize(40, 120);
  await shell.write("stty size; exit 7\n");
  await readUntil(shell, "40 120");
  assert.equal((await shell.wait()).exitCode, 7);
});

scenario("many_at_once", async (t) => {
  const warnings = t.mock.method(process, "emitWarning");
  const [numbers, { signal }] = [[...Array(100).keys()], new AbortController()];
  const results = await Promise.all(numbers.map((n) => box.run(`echo ${n}`, { queue: false, signal })));
  assert.deepEqual(
    results.map(({ stdout }) => stdout),
    numbers.map((n) => `${n}\n`),
  );
  assert.equal(warnings.mock.callCount(), 0);
});
