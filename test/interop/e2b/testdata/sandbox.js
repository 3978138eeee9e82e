// Making, finding and ending sandboxes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NotRunning, Sandbox, all, create, currentOnly, e2b, fails, has, own, podsOnly, sh, unique, until } from "./rig.js";

const ids = (items) => items.map((item) => item.sandboxId);

test("create, connect, getInfo and kill", async (t) => {
  const metadata = { "Team / owner": "a&b=c %20 é", "user.id": unique(), empty: "", long: "x".repeat(1000) };
  const began = Date.now();
  const box = await create(t, { metadata, envs: { GREETING: "hi $there" }, secure: true, allowInternetAccess: true });
  assert.match(box.sandboxId, /^[a-z0-9]+$/);
  assert.equal(await box.isRunning(), true);

  const info = await box.getInfo();
  has(info, { sandboxId: box.sandboxId, templateId: "base", state: "running", metadata, lifecycle: { onTimeout: "kill", autoResume: false } });
  assert.ok(info.startedAt >= began - 1000 && info.startedAt <= Date.now());
  assert.ok(info.endAt >= began + 299_000 && info.endAt <= Date.now() + 301_000, "five minutes by default");
  has(await Sandbox.getInfo(box.sandboxId), { metadata });
  has(await Sandbox.getFullInfo(box.sandboxId), { metadata });

  const again = await Sandbox.connect(box.sandboxId);
  assert.equal(await sh(again, 'echo "$GREETING"'), "hi $there");
  assert.equal(await box.connect(), box);
  assert.equal(await sh(box, "echo first token"), "first token");

  assert.equal(await Sandbox.kill(box.sandboxId), true);
  assert.equal(await box.kill(), false);
  assert.equal(await box.isRunning(), false);
  await fails(box.commands.run("true"), NotRunning, /sandbox was not found|probably not running/);
  await fails(box.files.read("a"), NotRunning);
  await fails(box.files.write("a", "b"), NotRunning);
  await fails(box.files.exists("a"), NotRunning);
  await fails(box.pty.create({ cols: 80, rows: 24, onData() {} }), NotRunning);
  for (const id of [box.sandboxId, "neverexisted"]) {
    for (const call of ["getInfo", "connect", "pause", "getMetrics", "createSnapshot", "fork"]) await fails(Sandbox[call](id), e2b.SandboxNotFoundError);
    await fails(Sandbox.setTimeout(id, 60_000), e2b.SandboxNotFoundError);
    assert.equal(await Sandbox.kill(id), false);
  }
  assert.deepEqual(await all(Sandbox.list({ query: { metadata } })), [], "none of that brought it back");
});

test("the template", podsOnly, async (t) => {
  const box = await create(t, "base", { envs: { PATH: "/mine:/usr/local/bin:/usr/bin:/bin" } });
  assert.equal(await sh(box, "id -un; id -gn; echo $USER $HOME $PATH; pwd -P"), "user\nuser\nuser /home/user /mine:/usr/local/bin:/usr/bin:/bin\n/home/user");
  assert.equal(await sh(box, "cd /workspace && git init -q && git status --short && touch a && find /workspace -name a"), "/workspace/a");
  has(await box.getInfo(), { cpuCount: 2, memoryMB: 2048 });
});

test("kill ends a command that is running", async (t) => {
  const box = await create(t);
  const command = await box.commands.run("sleep 600", { background: true });
  await box.kill();
  await fails(command.wait(), NotRunning);
});

test("list, with its filters and pages", async (t) => {
  const group = { "the group": `${unique()} &=%é` };
  const first = await create(t, { metadata: { ...group, n: "1" } });
  const second = await create(t, "code-interpreter-v1", { metadata: { ...group, n: "2" } });
  const third = await create(t, { metadata: { ...group, n: "3" } });
  await third.pause();
  const list = async (query, options) => ids(await all(Sandbox.list({ query: { metadata: group, ...query }, ...options })));

  assert.deepEqual(await list(), ids([third, second, first]));
  assert.deepEqual(await list({}, { order: "asc", limit: 2 }), ids([first, second, third]));
  assert.deepEqual(await list({ state: ["running"] }, { limit: 1 }), ids([second, first]));
  assert.deepEqual(await list({ state: ["paused"] }), ids([third]));
  assert.deepEqual(await list({ metadata: { ...group, n: "2" } }), ids([second]));
  assert.deepEqual(await list({ template: "code-interpreter-v1" }), ids([second]));
  assert.deepEqual(await list({ template: "base" }), ids([third, first]));
  assert.deepEqual(await list({ startedAfter: (await second.getInfo()).startedAt }), ids([third, second]));

  const pages = Sandbox.list({ query: { metadata: group }, limit: 2 });
  const [newest] = await pages.nextItems();
  has(newest, { state: "paused", templateId: "base", metadata: { ...group, n: "3" } });
  await third.kill();
  assert.deepEqual(await list({}, { nextToken: pages.nextToken }), ids([first]), "a page does not shift");
  await fails(Sandbox.list({ nextToken: "nonsense" }).nextItems(), e2b.SandboxError, /^400/);
});

test("an idempotency key makes one sandbox", currentOnly, async (t) => {
  const options = { idempotencyKey: unique(), metadata: { once: unique() } };
  const boxes = await Promise.all([create(t, options), create(t, options)]);
  boxes.push(await create(t, options));
  assert.equal(new Set(ids(boxes)).size, 1);
  for (const box of boxes) assert.equal(await sh(box, "echo hi"), "hi");
  assert.equal((await all(Sandbox.list({ query: { metadata: options.metadata } }))).length, 1);
});

test("a client that holds its own settings", currentOnly, async (t) => {
  const client = new e2b.E2B({ apiKey: process.env.E2B_API_KEY, headers: { "X-Mine": "1" }, requestTimeoutMs: 90_000 });
  assert.equal(await sh(own(t, await client.Sandbox.create()), "echo hi"), "hi");
});

test("metrics", podsOnly, async (t) => {
  const box = await create(t);
  await box.commands.run("head -c 20000000 /dev/urandom > ballast; exec python3 -c 'held = b\"x\" * 100_000_000\nwhile True: pass'", { background: true });
  const sample = await until(async () => (await box.getMetrics()).find((m) => m.memUsed > 100e6 && m.cpuUsedPct > 0));
  has(sample, { cpuCount: 2, memTotal: 2 ** 31 });
  assert.ok(sample.cpuUsedPct <= 100 && sample.diskUsed >= 20e6 && sample.diskTotal >= sample.diskUsed && sample.memCache >= 0);
  assert.ok(Math.abs(sample.timestamp - Date.now()) < 90_000);
  assert.deepEqual(await Sandbox.getMetrics(box.sandboxId, { start: new Date(1000), end: new Date(2000) }), []);
  await box.pause();
  await box.getMetrics();
  assert.equal((await box.getInfo()).state, "paused", "metrics wake nothing");
});
