import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { get, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

import {
  AuthError,
  ConflictError,
  InvalidError,
  isEvent,
  Lullwake,
  NotFoundError,
  type Session,
  SessionClosedError,
  type SessionsOptions,
} from "lullwake";

import { all, caught } from "../helpers.js";
import { box, lw, scenario } from "./rig.js";

async function reaches(session: Session, state: string) {
  while ((await session.status()).state !== state) await setTimeout(20);
}

scenario("lifecycle", async () => {
  const box = lw.session();
  await caught(NotFoundError, box.status());
  await caught(InvalidError, lw.session("..").status());
  await caught(InvalidError, lw.session("a/b").run("true"));
  const labels = { owner: box.name };
  await box.open({ env: { WORD: "hi" }, labels, idleTimeout: 3600, dozeFor: "1h" });
  await box.run("echo $WORD > note");
  assert.deepEqual(
    (await all(lw.sessions({ labels }))).map(({ session }) => session),
    [box.name],
  );
  assert.deepEqual((await box.status()).labels, labels);
  const latest = await box.history({ limit: 1 });
  assert.equal(latest.ended[0]?.text, "echo $WORD > note");
  assert.equal((await box.history({ before: latest.next })).ended[0]?.type, "dev.lullwake.session.open");
  await box.doze();
  await reaches(box, "dozing");
  await box.suspend();
  await reaches(box, "suspended");
  assert.deepEqual(await all(lw.sessions({ labels, states: ["idle", "running"] })), []);
  await box.wake();
  assert.equal(await box.files.read("note"), "hi\n");
  await box.close();
  await caught(SessionClosedError, box.run("true"));
});

scenario("listing", async () => {
  const run = randomUUID();
  const first = await lw.session(`${run}-b`).open({ labels: { team: `Red${run}` } });
  const openedAfter = new Date();
  const second = await lw.session(`${run}-a`).open();
  const names = async (filter: SessionsOptions) => (await all(lw.sessions(filter))).map(({ session }) => session);
  assert.deepEqual(await names({ prefix: run, order: "oldest" }), [first.name, second.name]);
  assert.deepEqual(await names({ search: `=red${run}`, profile: "default" }), [first.name]);
  assert.deepEqual(await names({ prefix: run, openedAfter, order: "newest" }), [second.name]);
});

scenario("usage", async () => {
  const from = new Date();
  const box = await lw.temporary({ labels: { team: "red" } });
  await box.run("true");
  await box.close();
  const used = await lw.usage({ session: box.name, from });
  assert.deepEqual(
    used.rows.map(({ session, commands }) => [session, commands]),
    [[box.name, 1]],
  );
  assert.ok(used.total.awakeSeconds > 0);
  const stepped = await lw.usage({ session: box.name, from, by: "label:team", step: 3600 });
  assert.deepEqual(
    stepped.rows.map(({ value, start }) => [value, start]),
    [["red", stepped.from]],
  );
  await caught(InvalidError, lw.usage({ from: "2030-01-02", to: "2030-01-01" }));
});

scenario("temporary", async () => {
  const made: Session[] = [];
  const use = async (fail: boolean) => {
    await using box = await lw.temporary({ env: { WORD: "hi" } });
    made.push(box);
    if (fail) throw new RangeError();
    assert.equal((await box.run("echo $WORD")).stdout, "hi\n");
    await box.start("sleep 600");
  };
  await use(false);
  await caught(RangeError, use(true));
  for (const box of made) assert.equal((await box.status()).state, "closed");
});

scenario("link", async () => {
  await box.files.write("site/page.txt", "served");
  const serve =
    "import http.server as h; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler);" +
    "import os; os.write(1, b'%d' % s.server_port); s.serve_forever()";
  await using server = await box.start(["python3", "-c", serve], { cwd: "site" });
  let port = 0;
  for await (const output of server) if ((port = Number(output.text))) break;
  const link = new URL((await box.link(port, { path: "/page.txt" })).url);
  // Only browsers know that names under localhost are the loopback.
  const browse = (path: string, cookie = "") =>
    new Promise<IncomingMessage>((resolve, reject) => {
      get({ host: "127.0.0.1", port: link.port, path, headers: { host: link.host, cookie } }, resolve).on(
        "error",
        reject,
      );
    });
  const entry = (await browse(link.pathname + link.search)).resume();
  assert.equal(await text(await browse("/page.txt", entry.headers["set-cookie"]?.[0]?.split(";")[0])), "served");
});

scenario("token", async () => {
  const { token } = await box.token({ ttl: "5m" });
  const narrowed = new Lullwake({ url: lw.url, token });
  assert.ok((await narrowed.session(box.name).run("true")).ok);
  await caught(AuthError, narrowed.session().run("true"));
});

scenario("lasting_link", async () => {
  await box.start("true");
  const link = await box.link(3000, { lasting: true, name: "review", localhost: true });
  assert.equal(link.expiresAt, undefined);
  const listed = (await box.links()).map(({ id, name, port }) => [id, name, port]);
  assert.deepEqual(listed, [[link.id, "review", 3000]]);
  await box.revokeLink(link);
  assert.deepEqual(await box.links(), []);
  await caught(NotFoundError, box.revokeLink(link));
});

scenario("scopes", async () => {
  const only = async (scope: "exec" | "files") => {
    const { token, scopes } = await box.token({ scopes: [scope] });
    assert.deepEqual(scopes, [scope]);
    return new Lullwake({ url: lw.url, token }).session(box.name);
  };
  const [runner, writer] = [await only("exec"), await only("files")];
  await writer.files.write("note", "hi");
  assert.equal((await runner.run("cat note")).stdout, "hi");
  await using process = await runner.start("cat", { stdinOpen: true });
  await process.write("ho");
  await process.closeStdin();
  assert.equal((await process.wait()).stdout, "ho");
  await caught(AuthError, writer.run("true"));
  await caught(AuthError, runner.token({ scopes: ["exec", "files"] }));
  await caught(InvalidError, box.token({ scopes: [] }));
});

scenario("prompt", async () => {
  const seen: string[] = [];
  const question = { ask: ["ż", 1] };
  const { reply } = await lw
    .session(undefined, { profile: "agent" })
    .prompt(question, { onEvent: ({ type }) => seen.push(type) });
  const { stdout } = await lw
    .session(undefined, { profile: "printer" })
    .prompt("hi", { onStdout: (text) => seen.push(text) });
  assert.deepEqual([reply, stdout, seen], [question, "thinking\n", ["com.example.thinking", "thinking\n"]]);
});

scenario("events", async () => {
  const box = lw.session(undefined, { profile: "agent" });
  const first = await box.send("com.example.comment", { n: 1 });
  assert.deepEqual((await first.wait()).reply, { n: 1 });
  const second = await box.send("dev.lullwake.exec", { command: "echo hi" });
  assert.equal((await second.wait()).stdout, "hi\n");
  const results = await all(box.events({ kind: "result", follow: false }));
  assert.deepEqual(
    results.map(({ causationid }) => causationid),
    [first.id, second.id],
  );
  const later = await all(box.events({ kind: "output", after: results[0]?.cursor, follow: false }));
  assert.deepEqual(
    later.map((event) => isEvent(event, "dev.lullwake.output") && event.data.text),
    ["hi\n"],
  );
});

scenario("alarm", async () => {
  const [box, word] = [await lw.session(undefined, { profile: "agent" }).open(), randomUUID()];
  const due = new Date(Date.now() + 86_400_000);
  const id = await box.setAlarm({ at: due, name: "tomorrow" });
  assert.deepEqual(
    (await box.status()).alarms?.map(({ id, name, at }) => [id, name, new Date(at)]),
    [[id, "tomorrow", due]],
  );
  await box.cancel(id);
  assert.equal((await box.status()).alarms, undefined);
  await box.suspend();
  await box.setAlarm({ after: 0.3, prompt: word });
  for await (const event of box.events({ kind: "result" })) {
    if (isEvent(event, "dev.lullwake.result") && event.data.reply === word) break;
  }
  assert.equal((await box.status()).launch, "resume");
});

scenario("snapshot", async () => {
  const box = lw.session();
  const labels = { owner: box.name };
  await box.files.write("note", "before");
  const taken = await box.snapshot({ name: "first", labels });
  assert.ok(taken.size >= "before".length);
  for (const filter of [{ session: box.name }, { labels }]) {
    assert.deepEqual(
      (await all(lw.snapshots.list(filter))).map(({ id }) => id),
      [taken.id],
    );
  }
  assert.equal((await lw.snapshots.get(`${box.name}/first`)).id, taken.id);
  await box.files.write("note", "after");
  await box.rollback("first");
  assert.equal(await box.files.read("note"), "before");
  await using copy = await lw.temporary({ fromSnapshot: taken });
  assert.equal(await copy.files.read("note"), "before");
  await lw.snapshots.delete(taken);
  await caught(NotFoundError, lw.snapshots.get(taken));
});

scenario("audit_and_purge", async () => {
  const [box, since] = [lw.session(), new Date(Date.now() - 60_000)];
  const audit = (options: Parameters<typeof lw.audit>[0]) => all(lw.audit({ session: box.name, ...options }));
  await box.run("echo private", { id: "first" });
  await box.close({ id: "second" });
  let entries = await audit({ since, oldestFirst: true });
  while (entries.length < 2) entries = await audit({ since, oldestFirst: true });
  assert.deepEqual(
    entries.map(({ id, action, text, actor }) => [id, action, text, actor.via]),
    [
      ["first", "exec", "echo private", "http"],
      ["second", "session.close", undefined, "http"],
    ],
  );
  assert.deepEqual(await audit({ after: entries[1]?.cursor }), [entries[0]]);
  assert.deepEqual(
    (await box.purge()).map(({ what }) => what),
    ["ids", "usage", "audit"],
  );
  assert.deepEqual(
    (await audit({ action: "exec" })).map(({ text }) => text),
    [undefined],
  );
});

scenario("fork", async () => {
  const box = await lw.session().open({ env: { WORD: "hi" } });
  await box.files.write("note", "shared ");
  const forks = [...(await box.forkMany(2)), await box.fork(`${box.name}-named`)];
  for (const [n, fork] of forks.entries()) await fork.run(`echo $WORD ${n} >> note`);
  assert.deepEqual(
    await Promise.all(forks.map((fork) => fork.files.read("note"))),
    [0, 1, 2].map((n) => `shared hi ${n}\n`),
  );
  assert.equal(forks[2]?.name, `${box.name}-named`);
  assert.equal(await box.files.read("note"), "shared ");
  await caught(ConflictError, box.fork(`${box.name}-named`));
  assert.deepEqual(await all(lw.snapshots.list({ session: box.name })), []);
});
