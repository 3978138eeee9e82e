// What Lullwake cannot do is refused by name.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, all, current, e2b, fails, sh, shared, unique } from "./rig.js";

const box = await shared();

test("options of create", async () => {
  const metadata = { refused: unique() };
  const cases = [
    [{ allowInternetAccess: false }, /internet/i],
    [{ network: { denyOut: [e2b.ALL_TRAFFIC] } }, /denyOut|internet/i],
    [{ network: { denyOut: ["192.0.2.1"] } }, /denyOut/],
    [{ network: { allowOut: ["example.com"], denyOut: [e2b.ALL_TRAFFIC] } }, /allowOut/],
    [{ network: { rules: { "example.com": [{ transform: { headers: { A: "b" } } }] } } }, /rules/],
    [{ network: { egressProxy: { address: "example.com:1080" } } }, /egressProxy/],
    [{ network: { allowPublicTraffic: true } }, /publicPorts/],
    [{ volumeMounts: { "/data": "mine" } }, /volume/i],
    [{ iam: { tokens: { aws: { audience: "example.com", tokenType: "JWT-SVID" } } } }, /iam/i],
    [{ mcp: { example: {} } }, /mcp/i],
    [{ template: "no-such-template" }, /^404.*no-such-template/],
    [{ envs: { "A=B": "c" } }, /^400.*env name/],
    [{ timeoutMs: -5000 }, /^400.*timeout/],
  ];
  if (current) cases.push([{ network: { httpsPorts: [3000] } }, /httpsPorts/], [{ network: { dnsServers: [] } }, /dnsServers/]);
  for (const [options, pattern] of cases) await fails(Sandbox.create({ metadata, ...options }), e2b.SandboxError, pattern);
  assert.deepEqual(await all(Sandbox.list({ query: { metadata } })), []);
});

test("changes to the network", async () => {
  await fails(box.updateNetwork({ allowInternetAccess: false }), e2b.SandboxError, /internet/i);
  await fails(Sandbox.updateNetwork(box.sandboxId, { denyOut: ["192.0.2.1"] }), e2b.SandboxError, /denyOut/);
  await box.updateNetwork({});
  await fails(Sandbox.updateNetwork("neverexisted", {}), e2b.SandboxNotFoundError);
});

test("another user", async () => {
  const options = { user: "root" };
  for (const call of [
    () => box.commands.run("touch ran", options),
    () => box.pty.create({ cols: 80, rows: 24, onData() {}, ...options }),
    () => box.files.write("ran", "", options),
    () => box.files.read("a", options),
    () => box.files.list(".", options),
    () => box.files.makeDir("ran", options),
    () => box.files.exists("a", options),
    () => box.files.getInfo("a", options),
    () => box.files.remove("a", options),
    () => box.files.rename("a", "b", options),
    () => box.files.watchDir(".", () => {}, options),
    () => box.git.init("ran", options),
    () => box.getMcpToken(),
  ]) await fails(call(), e2b.SandboxError, /root/, /image|template/);
  assert.equal((await fetch(await box.uploadUrl("ran", options), { method: "POST", body: new Blob(["a"], { type: "application/octet-stream" }) })).ok, false);
  assert.equal(await sh(box, "test -e ran || echo untouched", { user: "user" }), "untouched");
  assert.equal(box.getMcpUrl(), `https://${box.getHost(50005)}/mcp`);
});

test("templates are not built, but can be looked for", async () => {
  await fails(e2b.Template.build(e2b.Template().fromBaseImage(), "mine"), e2b.BuildError, /profile/);
  await fails(e2b.Template.getTags("base"), Error, /profile/);
  assert.equal(await e2b.Template.exists("base"), true);
  assert.equal(await e2b.Template.exists("no-such-template"), false);
});

test("volumes and secrets", async () => {
  for (const call of [() => e2b.Volume.create("mine"), () => e2b.Volume.list(), () => e2b.Volume.destroy("mine")]) await fails(call(), e2b.VolumeError, /volume/i);
  for (const call of [() => e2b.Secret.create("mine", "value"), () => e2b.Secret.exists("mine")]) await fails(call(), e2b.SecretError, /egress/);
});
