import assert from "node:assert/strict";
import { test } from "node:test";
import { create, serve, state, visit } from "./rig.js";

const tokenOf = (box) => ({ "e2b-traffic-access-token": box.trafficAccessToken });

test("a port is private to its sandbox's token", async (t) => {
  const [box, other] = await Promise.all([create(t, { network: { allowPublicTraffic: false } }), create(t)]);
  const host = box.getHost(await serve(box));
  const { status, text } = await visit(host, "/files?a=1", tokenOf(box), "body");
  assert.equal(status, 200);
  assert.match(text, /^POST \/files\?a=1 body\n/);
  assert.ok(!text.includes(box.trafficAccessToken), "the server does not get the token");
  for (const headers of [{}, tokenOf(other)]) assert.match(String((await visit(host, "/", headers)).status), /^40[13]$/);
  assert.equal((await visit(box.getHost(1), "/", tokenOf(box))).status, 502);

  await box.pause();
  assert.equal((await visit(host, "/", tokenOf(box))).status, 502);
  assert.equal(await state(box), "paused");
  await box.connect();
  assert.equal((await visit(host, "/", tokenOf(box))).status, 200);
  await box.kill();
  assert.equal((await visit(host, "/", tokenOf(box))).status, 502);
});

test("maskRequestHost", async (t) => {
  const box = await create(t, { network: { maskRequestHost: "masked:${PORT}" } });
  const port = await serve(box);
  assert.match((await visit(box.getHost(port), "/", tokenOf(box))).text, new RegExp(`^Host: masked:${port}$`, "m"));
});

test("with autoResume, a request resumes", async (t) => {
  const box = await create(t, { lifecycle: { onTimeout: "pause", autoResume: true } });
  const host = box.getHost(await serve(box));
  await box.pause();
  assert.equal((await visit(host, "/", tokenOf(box))).status, 200);
  assert.equal(await state(box), "running");
});

test("envd has a host of its own, as without E2B_SANDBOX_URL", async (t) => {
  const box = await create(t);
  await box.files.write("a", "text");
  assert.deepEqual(await visit(box.getHost(49983), "/files?path=a", { "x-access-token": box.envdAccessToken }), { status: 200, text: "text" });
  const signed = new URL(await box.downloadUrl("a"));
  assert.equal((await visit(box.getHost(49983), signed.pathname + signed.search)).text, "text");
});
