/** Faults that a real gateway cannot be made to show on cue. They hold on the web's platform too. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";

import {
  ConfigError,
  ConflictError,
  InvalidError,
  LimitError,
  Lullwake,
  UnavailableError,
  WorkCancelledError,
  WorkLostError,
} from "lullwake";

import { all, caught } from "./helpers.js";
import { problem, scripted, trickle } from "./scripted.js";

function event(cursor: string, type: string, data: object) {
  return `id: ${cursor}\ndata: ${JSON.stringify({ id: "e", type: `dev.lullwake.${type}`, data })}\n\n`;
}

const out = (offset: number, text: string) => event(`at${offset}`, "output", { stream: "stdout", offset, text });
const result = (data: object = {}) => event("end", "result", { outcome: "ok", exitCode: 0, ...data });

test("each try has the same id, and half an event is not taken", async () => {
  const { box, requests } = scripted(
    new Response(null, { status: 502 }),
    problem(429, "rate_limited"),
    trickle(out(0, "ż") + out(2, "b").slice(0, -1), { breaks: true }),
    trickle(":\n\n"),
    trickle(out(0, "żb") + result({ stdoutBytes: 3 })),
  );
  const { stdout, truncated, id } = await box.run("x");
  assert.deepEqual([stdout, truncated], ["żb", false]);
  assert.deepEqual(new Set(requests.map(({ headers }) => headers.get("Idempotency-Key"))), new Set([id]));
  assert.deepEqual(
    requests.map(({ headers }) => headers.get("Last-Event-ID")),
    [null, null, null, "at0", "at0"],
  );
});

test("bytes go up and come down as base64", async () => {
  const { box, requests } = scripted(
    trickle(event("1", "output", { stream: "stderr", offset: 0, base64: "/wA=" }) + result()),
  );
  const { stderrBytes } = await box.run("x", { stdin: Uint8Array.of(1, 0xfe, 0).subarray(1) });
  assert.deepEqual([stderrBytes, requests[0]?.body], [Uint8Array.of(0xff, 0), '{"command":"x","stdinBase64":"/gA="}']);
});

test("output that has expired is owned up to", async () => {
  for (const [answers, ...expected] of [
    [out(0, "a") + out(2, "c") + result({ stdoutBytes: 3 }), "ac", true],
    [out(0, "a") + result({ stdoutBytes: 3 }), "a", true],
    [result({ stdoutBytes: 3, stdout: "abc" }), "abc", false],
    [result({ stdoutBytes: 3, stdout: "c", stdoutOmitted: 2 }), "c", true],
    [result({ stdoutBytes: 3 }), "", true],
    [result({ stdout: "", stdoutOmitted: 3 }), "", true],
    [result({ resultsObject: { name: "gone" } }), "", true],
  ] as const) {
    const { stdout, truncated } = await scripted(trickle(answers)).box.run("x");
    assert.deepEqual([stdout, truncated], expected, answers);
  }
});

test("input that ends with its command gives way to that result", async () => {
  for (const [outcome, type] of [
    ["lost", WorkLostError],
    ["cancelled", WorkCancelledError],
  ] as const) {
    const ended = result({ outcome });
    const { box } = scripted(Response.json({ url: "/work" }), trickle(ended), trickle(out(0, "a") + ended));
    const error = await caught(type, box.run("x", { stdin: new Uint8Array(300_000), id: "mine" }));
    assert.deepEqual([error.id, error.result?.stdout], ["mine", "a"]);
  }
});

test("a list of processes says whether it is whole", async () => {
  for (const truncated of [false, true]) {
    const { box } = scripted(trickle(result({ processes: [], truncated })));
    assert.equal((await box.processes()).truncated, truncated);
  }
});

test("a final answer is not tried again", async () => {
  const { box, requests } = scripted(
    problem(429, "quota"),
    trickle(out(0, "a") + result({ outcome: "lost", reason: "sandbox_died" })),
  );
  await caught(LimitError, box.run("x"));
  const error = await caught(WorkLostError, box.run("x"));
  assert.deepEqual([error.code, error.result?.stdout, requests.length], ["sandbox_died", "a", 2]);
});

test("a stream from now resumes from where it began", async () => {
  const { box, requests } = scripted(trickle("id: 7\n\n"), trickle(event("8", "state", {})));
  assert.equal((await box.events({ after: "now" }).next()).value?.cursor, "8");
  assert.equal(requests[1]?.headers.get("Last-Event-ID"), "7");
});

test("a stream that can be read once is sent whole on each try", async () => {
  const { box, requests } = scripted(problem(503, "unavailable"), new Response(null, { status: 204 }));
  await box.files.write("a", new Blob(["this"]).stream(), { append: true });
  assert.deepEqual(
    requests.map(({ body }) => body),
    ["this", "this"],
  );
  assert.equal(new Set(requests.map(({ headers }) => headers.get("Idempotency-Key"))).size, 1);
});

test("two versions of a file are never joined", async () => {
  for (const second of [problem(412, "changed"), trickle("whole again")]) {
    const { box } = scripted(trickle("old", { breaks: true, headers: { ETag: '"1"' } }), second);
    await caught(ConflictError, all(box.files.readStream("a")));
  }
});

test("input behind a write that failed is not sent", async () => {
  const { box, requests } = scripted(problem(429, "quota"), trickle(result()));
  const process = box.attach("p");
  await Promise.all([process.write("a"), process.write("b")].map((write) => caught(LimitError, write)));
  await process.write("c");
  assert.deepEqual(
    requests.map(({ body }) => body),
    ["a", "c"].map((text) => JSON.stringify({ id: "p", base64: btoa(text) })),
  );
});

test("a call of several requests gives up under its own id, and cancels nothing", async () => {
  const failed = () => trickle(result({ outcome: "rejected", reason: "start_failed" }));
  const { box, requests } = scripted(Response.json({ url: "/work" }), failed(), failed());
  assert.equal((await caught(UnavailableError, box.start("x", { id: "mine" }))).id, "mine");
  const { id } = await caught(UnavailableError, box.attach("p").write("a"));
  assert.deepEqual(
    requests.slice(2).map(({ headers }) => headers.get("Idempotency-Key")),
    [`${id ?? ""}.0`],
  );
});

test("a call that is aborted beforehand sends nothing", async () => {
  const { box, requests } = scripted();
  const signal = AbortSignal.abort(new RangeError());
  for (const call of [box.run("x", { signal }), box.start("x", { signal }), box.files.write("a", "", { signal })]) {
    await caught(RangeError, call);
  }
  assert.deepEqual(requests, []);
});

test("a connection that goes silent is given up", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const fetch = (_: string, { signal }: RequestInit) =>
    new Promise<Response>((_, reject) => signal?.addEventListener("abort", () => reject(signal.reason as Error)));
  const status = new Lullwake({ url: "http://127.0.0.1", token: "t", retryFor: 0, fetch }).session().status();
  t.mock.timers.tick(30_000);
  assert.match((await caught(UnavailableError, status)).message, /silent for 30 s/);
});

test("the token is never shown", () => {
  for (const [url, token] of [
    ["example.com", "secret"],
    ["http://me:secret@127.0.0.1", "t"],
    ["http://127.0.0.1", "se\ncret"],
  ]) {
    assert.throws(
      () => new Lullwake({ url, token }),
      (error) => error instanceof ConfigError && !inspect(error).includes("cret"),
    );
  }
  const lw = new Lullwake({ url: "http://127.0.0.1", token: "secret" });
  assert.doesNotMatch(inspect([lw, lw.session(), lw.session().attach("p")], { depth: null }), /secret/);
});

test("what untyped code gets wrong is refused", async () => {
  const { box } = scripted();
  for (const id of ["", "a\nb", "ż"]) await caught(InvalidError, box.run("x", { id }));
  for (const content of [undefined, null, 5, {}, new ArrayBuffer(1)])
    await caught(TypeError, box.files.write("a", content as never));
  for (const name of ["", "/a", "..", "a/../b", "a/", "a/."])
    await caught(InvalidError, box.files.writeMany({ [name]: "" }));
  await caught(TypeError, box.files.read(undefined as never));
  await caught(TypeError, box.run("x", { id: null as never }));
  await caught(
    TypeError,
    new Lullwake({ url: "http://127.0.0.1", token: "t", fetch: () => assert.fail() }).session(null as never).run("x"),
  );
  await caught(TypeError, box.setAlarm({ name: "when?" } as never));
  assert.throws(() => new Lullwake("http://127.0.0.1" as never), TypeError);
});
