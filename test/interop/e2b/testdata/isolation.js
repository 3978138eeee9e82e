// Tenants, tokens, quotas and the tool policy. profiles.yaml has the set-up.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, all, create, e2b, fails, onPods, serve, sh, shared, unique, visit } from "./rig.js";

const [other, reader] = [{ apiKey: process.env.TEST_OTHER_KEY }, { apiKey: process.env.TEST_READER_KEY }];
const box = await shared();
const { sandboxId } = box;
await box.files.write("private", "mine");

test("a wrong key", async () => {
  const wrong = { apiKey: "e2b_" + "0".repeat(40) };
  await fails(Sandbox.create(wrong), e2b.AuthenticationError);
  await fails(Sandbox.kill(sandboxId, wrong), e2b.AuthenticationError);
});

test("another tenant finds nothing", async (t) => {
  const name = `s-${unique()}`;
  const { snapshotId } = await box.createSnapshot({ name });
  for (const call of ["getInfo", "connect", "pause", "getMetrics", "createSnapshot", "fork"]) await fails(Sandbox[call](sandboxId, other), e2b.SandboxNotFoundError);
  await fails(Sandbox.setTimeout(sandboxId, 1000, other), e2b.SandboxNotFoundError);
  assert.equal(await Sandbox.kill(sandboxId, other), false);
  assert.deepEqual(await all(Sandbox.list(other)), []);
  assert.deepEqual(await all(Sandbox.listSnapshots(other)), []);
  for (const template of [name, snapshotId, "strict"]) await fails(Sandbox.create(template, other), e2b.SandboxError, /^40[34]/);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId, other), false);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);

  const theirs = await create(t, other);
  assert.equal(await theirs.files.exists("private"), false);
  await fails(Sandbox.create({ ...other, retries: 0 }), e2b.RateLimitError, /may have 1 open/);
});

test("a sandbox's token reaches that sandbox alone", async (t) => {
  const { envdAccessToken, trafficAccessToken } = await create(t);
  for (const token of [envdAccessToken, trafficAccessToken, process.env.E2B_API_KEY + "0", undefined]) {
    const borrowed = new Sandbox({ sandboxId, envdVersion: "0.6.4", envdAccessToken: token });
    await fails(borrowed.files.read("private"), e2b.AuthenticationError);
    await fails(borrowed.commands.run("rm private"), e2b.AuthenticationError);
    assert.notEqual(await (await fetch(await borrowed.downloadUrl("private"))).text(), "mine");
  }
  const headers = { "X-API-Key": box.envdAccessToken, Authorization: `Bearer ${box.envdAccessToken}` };
  for (const path of ["/v2/sandboxes", "/v1/sessions"]) assert.equal((await fetch(process.env.E2B_API_URL + path, { headers })).status, 401);
  const asTraffic = new Sandbox({ sandboxId, envdVersion: "0.6.4", envdAccessToken: box.trafficAccessToken });
  await fails(asTraffic.files.read("private"), Error);
  assert.equal(await box.files.read("private"), "mine");
});

test("a key that only reads", async () => {
  assert.equal((await Sandbox.getInfo(sandboxId, reader)).state, "running");
  assert.ok((await all(Sandbox.list(reader))).some((info) => info.sandboxId === sandboxId));
  await fails(Sandbox.create(reader), e2b.SandboxError, /^403.*scope/);
  for (const call of ["kill", "pause", "createSnapshot", "fork"]) await fails(Sandbox[call](sandboxId, reader), e2b.SandboxError, /^403/);
  await fails(Sandbox.setTimeout(sandboxId, 1000, reader), e2b.SandboxError, /^403/);
  await fails(Sandbox.connect(sandboxId, reader).then((found) => sh(found, "true")), e2b.SandboxError, /scope/);
});

test("the tool policy", async (t) => {
  const strict = await create(t, "strict");
  const denied = (promise) => fails(promise, e2b.SandboxError, /denie/);
  await denied(strict.commands.run("true"));
  await denied(strict.pty.create({ cols: 80, rows: 24, onData() {} }));
  await denied(strict.files.write("locked/a", ""));
  await denied(strict.files.makeDir("locked"));
  for (const path of onPods ? [".env", "/workspace/.env"] : [".env"]) {
    await strict.files.write(path, "secret");
    await denied(strict.files.read(path));
    await denied(strict.files.rename(path, "shown"));
    assert.equal((await fetch(await strict.downloadUrl(path))).status, 403);
  }
  assert.equal((await visit(strict.getHost(8000), "/", { "e2b-traffic-access-token": strict.trafficAccessToken })).status, 403);
});

test("a profile may make ports public", async (t) => {
  const [open, closed] = await Promise.all([create(t, "public", { network: { allowPublicTraffic: true } }), create(t, "public", { network: { allowPublicTraffic: false } })]);
  assert.equal((await visit(open.getHost(await serve(open)), "/")).status, 200);
  assert.match(String((await visit(closed.getHost(await serve(closed)), "/")).status), /^40[13]$/);
  for (const [port, path] of [[49983, "/files?path=echo.py"], [49999, "/contexts"]]) assert.equal((await visit(open.getHost(port), path)).status, 401);
});
