import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, all, create, sh, unique } from "./rig.js";

test("20 sandboxes at once", async (t) => {
  const metadata = { crowd: unique() };
  const boxes = await Promise.all(Array.from({ length: 20 }, async () => {
    const box = await create(t, { metadata });
    await box.files.write("id", box.sandboxId);
    await sh(box, "cat id id > twice");
    return box;
  }));
  const listed = async () => (await all(Sandbox.list({ query: { metadata, state: ["running"] }, limit: 7 }))).map((info) => info.sandboxId).sort();
  assert.deepEqual(await listed(), boxes.map((box) => box.sandboxId).sort());
  await Promise.all(boxes.map(async (box) => {
    await box.pause();
    await box.connect();
    assert.equal(await box.files.read("twice"), box.sandboxId.repeat(2));
    assert.equal(await box.kill(), true);
  }));
  assert.deepEqual(await listed(), []);
});
