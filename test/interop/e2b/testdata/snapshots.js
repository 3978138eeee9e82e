// Snapshots and forks.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, all, create, currentOnly, e2b, fails, has, onPods, own, sh, state, unique } from "./rig.js";

const second = onPods ? "/workspace/b" : "b";
const fill = (box, text) => sh(box, `echo ${text} | tee a > ${second}`);
const content = (box) => sh(box, `echo $(cat a ${second})`);
const ids = async (paginator) => (await all(paginator)).map((snapshot) => snapshot.snapshotId).sort();

test("a snapshot is a template that outlives its sandbox", async (t) => {
  const box = await create(t, "code-interpreter-v1");
  await fill(box, "one");
  const sleeper = await box.commands.run("sleep 600", { background: true });
  const one = await box.createSnapshot();
  await fill(box, "two");
  const two = await Sandbox.createSnapshot(box.sandboxId);
  assert.equal(await sleeper.kill(), true, "the source goes on");
  assert.deepEqual(await ids(box.listSnapshots({ limit: 1 })), [one.snapshotId, two.snapshotId].sort());
  assert.ok((await ids(Sandbox.listSnapshots())).includes(one.snapshotId));
  await box.kill();

  const copy = await create(t, one.snapshotId, { envs: { MINE: "yes" }, metadata: { copy: "1" } });
  assert.equal(await content(copy), "one one");
  assert.equal(await sh(copy, "echo $MINE"), "yes");
  assert.deepEqual(await ids(copy.listSnapshots()), []);
  for (const { snapshotId } of [one, two]) assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(one.snapshotId), false);
  await fails(Sandbox.create(one.snapshotId), e2b.SandboxError, /^404/);
  await fill(copy, "three");
  assert.equal(await content(copy), "three three");
});

test("a name leads to its latest snapshot", async (t) => {
  const [box, name] = [await create(t), `my-${unique()}`];
  await fill(box, "old");
  await box.createSnapshot({ name });
  await fill(box, "new");
  const { snapshotId, names } = await box.createSnapshot({ name });
  assert.ok(names.some((full) => full.includes(name)));
  assert.deepEqual(await ids(Sandbox.listSnapshots({ name })), [snapshotId]);
  for (const template of [name, snapshotId]) assert.equal(await content(await create(t, template)), "new new");
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.deepEqual(await ids(Sandbox.listSnapshots({ name })), []);
  await fails(Sandbox.create(name), e2b.SandboxError, /^404/);
});

test("a snapshot has files, and refuses to have memory", currentOnly, async (t) => {
  const box = await create(t);
  await fails(box.createSnapshot({ mode: "full" }), e2b.SandboxError, /process|memory/i);
  assert.equal(await Sandbox.deleteSnapshot((await box.createSnapshot({ mode: "filesystem" })).snapshotId), true);
});

test("forks", async (t) => {
  const box = await create(t, { envs: { INHERITED: "yes" } });
  await fill(box, "source");
  const began = Date.now();
  const forks = (await box.fork({ count: 2, timeoutMs: 700_000 })).map((fork) => own(t, fork));
  assert.equal(new Set([box, ...forks].map((each) => each.sandboxId)).size, 3);
  await fill(forks[0], "changed");
  assert.deepEqual(await Promise.all([box, ...forks].map(content)), ["source source", "changed changed", "source source"]);
  assert.equal(await sh(forks[1], "echo $INHERITED"), "yes");
  const info = await forks[1].getInfo();
  has(info, { state: "running", templateId: "base" });
  assert.ok(info.endAt >= began + 699_000 && info.endAt <= Date.now() + 701_000);
  assert.equal(await state(box), "running");
  assert.deepEqual(await ids(box.listSnapshots()), [], "a fork leaves no snapshot to clean up");

  const [grandchild, ...more] = await Sandbox.fork(forks[0].sandboxId);
  assert.deepEqual(more, []);
  await forks[0].kill();
  assert.equal(await content(own(t, grandchild)), "changed changed");
});
