import assert from "node:assert/strict";
import type { TestContext } from "node:test";

import { AuthError, Lullwake, UnavailableError } from "lullwake";

import { caught, deafUrl, tempDir } from "../helpers.js";
import { box, fragileUrl, lw, scenario, token } from "./rig.js";

function setVariable(t: TestContext, name: string, value: string) {
  const before = process.env[name] ?? "";
  process.env[name] = value;
  t.after(() => (process.env[name] = before));
}

scenario("finds_dev", async () => {
  assert.equal((await new Lullwake().session(box.name).run("echo hi")).stdout, "hi\n");
});

scenario("reads_environment", async (t) => {
  setVariable(t, "LULLWAKE_URL", `${fragileUrl}/`);
  setVariable(t, "LULLWAKE_TOKEN", `${token}\n`);
  const client = new Lullwake();
  assert.equal(client.url, fragileUrl);
  assert.ok((await client.session(box.name).run("true")).ok);
});

scenario("no_connection", async (t) => {
  assert.throws(() => new Lullwake({ url: lw.url }), /ConfigError.*LULLWAKE_TOKEN/);
  setVariable(t, "LULLWAKE_DIR", await tempDir(t));
  assert.throws(() => new Lullwake(), /ConfigError.*'lullwake dev'.*LULLWAKE_URL and LULLWAKE_TOKEN/);
});

scenario("bad_token", async () => {
  const session = new Lullwake({ url: lw.url, token: "wrong" }).session();
  const { status, code } = await caught(AuthError, session.run("true"));
  assert.deepEqual([status, code], [401, "unauthorized"]);
  // The answer comes while the body is still being sent.
  await caught(AuthError, session.files.write("big", new Uint8Array(32 << 20)));
});

scenario("unreachable", async (t) => {
  const url = await deafUrl(t);
  const session = new Lullwake({ url, token: "token", retryFor: 0.1 }).session();
  const error = await caught(UnavailableError, session.run("true", { id: "mine" }));
  assert.equal(error.id, "mine");
  assert.ok(error.message.includes(url), error.message);
});
