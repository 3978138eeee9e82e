// Timeouts, pausing and resuming.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { NotRunning, Sandbox, alive, create, currentOnly, e2b, fails, filesOnly, has, onPods, sh, state, until } from "./rig.js";

const spawn = async (box) => Number(await sh(box, "sleep 600 >/dev/null 2>&1 & echo $!"));
const sleepers = async (box) => (await box.commands.list()).length;
const paused = (box) => until(async () => (await state(box)) === "paused");

async function endsIn(box, milliseconds, change) {
  const began = Date.now();
  await change();
  const { endAt } = await box.getInfo();
  assert.ok(endAt >= began + milliseconds - 1000 && endAt <= Date.now() + milliseconds + 1000, `it ends in ${endAt - Date.now()} ms`);
}

describe("lifetime", { concurrency: 4 }, () => {
  test("setTimeout moves the end either way, and connect only further off", async (t) => {
    const box = await create(t, { timeoutMs: 600_000 });
    await endsIn(box, 3_600_000, () => box.setTimeout(3_600_000));
    await endsIn(box, 400_000, () => Sandbox.setTimeout(box.sandboxId, 400_000));
    const { endAt } = await box.getInfo();
    await box.connect({ timeoutMs: 100_000 });
    has(await box.getInfo(), { endAt });
    await endsIn(box, 900_000, () => Sandbox.connect(box.sandboxId, { timeoutMs: 900_000 }));
  });

  test("the timeout kills a sandbox, however busy", async (t) => {
    const box = await create(t);
    const command = await box.commands.run("while :; do echo busy; sleep 0.2; done", { background: true, timeoutMs: 0 });
    await box.setTimeout(1000);
    await fails(command.wait(), NotRunning);
    assert.equal(await box.isRunning(), false);
    await fails(box.getInfo(), e2b.SandboxNotFoundError);
  });

  test("a pause keeps processes, and lasts until connect", async (t) => {
    const box = await create(t);
    const [loose, cat] = [await spawn(box), await box.commands.run("cat", { background: true, stdin: true, timeoutMs: 0 })];
    await cat.disconnect();
    await box.files.write("/tmp/" + box.sandboxId, "kept");
    await box.setTimeout(5000);
    const { endAt } = await box.getInfo();
    assert.equal(await box.pause(), true);
    assert.equal(await Sandbox.betaPause(box.sandboxId), false);
    assert.equal(await box.isRunning(), false);
    await fails(box.commands.run("touch ran"), NotRunning);
    await fails(box.files.read("ran"), NotRunning);
    await sleep(endAt - Date.now() + 1500);
    assert.equal(await state(box), "paused", "a paused sandbox has no timeout");

    await endsIn(box, 300_000, () => box.connect());
    assert.equal(await state(box), "running");
    assert.equal(await alive(box, loose), true);
    assert.equal(await sh(box, `cat /tmp/${box.sandboxId}; rm /tmp/${box.sandboxId}`), "kept");
    assert.equal(await box.files.exists("ran"), false);
    const again = await box.commands.connect(cat.pid);
    await again.sendStdin("after");
    await again.closeStdin();
    assert.equal((await again.wait()).stdout, "after");
    assert.equal(await box.betaPause(), true);
    assert.equal(await box.kill(), true, "a paused one can be killed");
  });

  test("a pause of the files alone", async (t) => {
    const box = await create(t, { envs: { KEPT: "variable" } });
    const second = onPods ? "/workspace/b" : "b";
    await box.files.write([{ path: "a", data: "home " }, { path: second, data: "second " }]);
    await (await box.commands.run("sleep 600", { background: true, timeoutMs: 0 })).disconnect();
    assert.equal(await Sandbox.pause(box.sandboxId, filesOnly), true);
    assert.equal(await state(box), "paused");
    await box.connect();
    assert.equal(await sh(box, `cat a ${second}; echo $KEPT`), "home second variable");
    assert.equal(await sleepers(box), 0);
  });

  test("a reboot on resuming", currentOnly, async (t) => {
    const box = await create(t);
    await (await box.commands.run("touch kept; sleep 600", { background: true, timeoutMs: 0 })).disconnect();
    await box.connect({ onResume: "reboot" });
    assert.equal(await sleepers(box), 1, "a running sandbox is left alone");
    await until(() => box.files.exists("kept"));
    await box.pause();
    await box.connect({ onResume: "reboot" });
    assert.equal(await sleepers(box), 0);
    assert.equal(await box.files.exists("kept"), true);
  });

  test("the timeout may pause", async (t) => {
    const box = await create(t, { lifecycle: { onTimeout: "pause" } });
    has(await box.getInfo(), { lifecycle: { onTimeout: "pause", autoResume: false } });
    const pid = await spawn(box);
    for (let round = 0; round < 2; round++) {
      await box.setTimeout(1000);
      await paused(box);
      await fails(box.commands.run("true"), NotRunning);
      assert.equal(await alive(await box.connect(), pid), true);
    }
  });

  test("the timeout may pause the files alone", async (t) => {
    const box = await create(t, { lifecycle: { onTimeout: { action: "pause", ...filesOnly } } });
    await (await box.commands.run("sleep 600", { background: true, timeoutMs: 0 })).disconnect();
    await box.setTimeout(1000);
    await paused(box);
    assert.equal(await sleepers(await box.connect()), 0);
  });

  test("with autoResume, any call resumes", async (t) => {
    const box = await create(t, { lifecycle: { onTimeout: "pause", autoResume: true } });
    has(await box.getInfo(), { lifecycle: { onTimeout: "pause", autoResume: true } });
    const pid = await spawn(box);
    await box.setTimeout(1000);
    await paused(box);
    assert.equal(await alive(box, pid), true);
    const info = await box.getInfo();
    assert.ok(info.state === "running" && info.endAt > Date.now() + 60_000, "it has a new timeout");
    for (const call of [() => box.files.write("a", "b"), () => box.files.read("a"), () => box.commands.list()]) {
      await box.pause();
      await call();
      assert.equal(await state(box), "running");
    }
  });
});
