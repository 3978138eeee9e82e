import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import * as fs from "node:fs/promises";
import { Readable } from "node:stream";

import {
  ConflictError,
  DeniedError,
  InvalidError,
  LimitError,
  NotFoundError,
  UnsafeArchiveError,
  WorkCancelledError,
} from "lullwake";

import { caught, tempDir } from "../helpers.js";
import { box, lw, scenario } from "./rig.js";

const { files } = box;

async function modeOf(path: string) {
  return (await fs.stat(path)).mode & 0o777;
}

async function digestOf(path: string) {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
  return hash.digest("hex");
}

/** Returns the most that buffers in use grew by during a call. */
async function peakMemory(call: () => Promise<void>) {
  const inUse = () => {
    assert.ok(gc, "node needs --expose-gc");
    // The second waits for what the first has left to be freed in the background.
    gc();
    gc();
    return process.memoryUsage().arrayBuffers;
  };
  const samples = [inUse()];
  const sampler = setTimeout(() => {
    samples.push(inUse());
    sampler.refresh();
  }, 100);
  await call().finally(() => clearTimeout(sampler));
  assert.ok(samples.length > 2);
  return Math.max(...samples) - (samples[0] ?? 0);
}

scenario("files", async () => {
  await files.write("f/a.txt", "\ufeffżółw\r\n", { mode: 0o755 });
  await files.write("f/a.txt", new Blob(["two"]), { append: true });
  await files.edit("f/a.txt", "two", "2");
  assert.equal(await files.read("f/a.txt"), "\ufeffżółw\r\n2");
  await files.write("f/empty", Readable.from([]));
  assert.equal(await files.read("f/empty"), "");
  await files.write("f/b", new Blob([Uint8Array.of(0xff, 0)]).stream());
  await files.mkdir("f/d/e");
  await files.move("f/b", "f/d/c");
  assert.deepEqual(await files.readBytes("f/d/c"), Uint8Array.of(0xff, 0));
  const listing = await files.list("f", { recursive: true });
  assert.deepEqual(
    [listing.map(({ path }) => path), listing.truncated],
    [["a.txt", "d", "d/c", "d/e", "empty"], false],
  );
  const { type, size, mode, modified } = await files.stat("f/a.txt");
  assert.deepEqual([type, size, mode], ["file", 13, "0755"]);
  assert.ok(Date.parse(modified) > 0);
  assert.equal(await files.exists("f/d"), true);
  await files.remove("f/d", { recursive: true });
  assert.equal(await files.exists("f/d"), false);
  assert.equal(await files.exists("f/a.txt/x"), false);
});

scenario("file_names", async () => {
  const home = (await box.run("pwd")).stdout.trim();
  await files.mkdir("n");
  for (const name of ["a b+c", "100%2F", "a?b=c&d", "#x", "n/../up", "日本語", "a\nb", "a\\b", `${home}/abs`]) {
    await files.write(name, name);
    assert.equal((await box.run(["cat", name])).stdout, name);
    assert.equal(await files.read(name), name);
  }
});

scenario("file_errors", async () => {
  await files.write("e/twice", "a a");
  for (const [type, code, call] of [
    [NotFoundError, "not_found", () => files.read("missing")],
    [NotFoundError, "not_found", () => files.stat("missing")],
    [NotFoundError, "not_found", () => files.watch("missing")],
    [ConflictError, "is_directory", () => files.read("e")],
    [ConflictError, "not_empty", () => files.remove("e")],
    [ConflictError, "many_matches", () => files.edit("e/twice", "a", "b")],
    [InvalidError, "invalid_path", () => files.writeMany({ "../x": "" })],
    [DeniedError, "denied", () => lw.session(undefined, { profile: "strict" }).files.write("x", "")],
  ] as const) {
    assert.equal((await caught(type, call())).code, code);
  }
});

scenario("file_own_id", async () => {
  for (const [id, content] of Object.entries({ small: Buffer.from("x"), large: randomBytes(2 << 20) })) {
    await files.write(id, content, { append: true, id });
    await files.write(id, content, { append: true, id });
    assert.ok(content.equals(await files.readBytes(id)));
  }
});

scenario("large_file", async (t) => {
  const dir = await tempDir(t);
  const [source, copy] = [`${dir}/source`, `${dir}/new/copy`];
  for (let n = 0; n < 64; n++) await fs.appendFile(source, randomBytes(1 << 20), { mode: 0o700 });
  const peak = await peakMemory(async () => {
    await files.upload(source, "big");
    await files.download("big", copy);
  });
  assert.equal(await digestOf(copy), await digestOf(source));
  assert.equal(await modeOf(copy), 0o700);
  assert.ok(peak < 16 << 20, `it took ${peak} bytes`);
  await files.remove("big");
});

scenario("many_files", async () => {
  const numbers = [...Array(1000).keys()];
  await files.writeMany(Object.fromEntries(numbers.map((n) => [`${n % 10}/${n}`, `${n}\n`])), { folder: "many" });
  assert.equal((await box.run("cat many/*/* | sort -n")).stdout, `${numbers.join("\n")}\n`);
});

scenario("folders", async (t) => {
  const dir = await tempDir(t);
  const [source, copy, long] = [`${dir}/source`, `${dir}/copy`, "ż".repeat(120)];
  await fs.mkdir(`${source}/a/empty`, { recursive: true });
  await fs.writeFile(`${source}/${long}`, "long");
  await fs.writeFile(`${source}/a/b\\c`, "");
  await fs.writeFile(`${source}/run`, "#!/bin/sh\necho ran", { mode: 0o700 });
  await fs.symlink("../run", `${source}/a/link`);
  await files.upload(source, "tree");
  assert.equal((await box.run("tree/a/link")).stdout, "ran\n");
  await files.download("tree", copy);
  assert.equal(await fs.readFile(`${copy}/${long}`, "utf8"), "long");
  assert.equal(await modeOf(`${copy}/run`), 0o700);
  assert.equal(await fs.readlink(`${copy}/a/link`), "../run");
  assert.deepEqual((await fs.readdir(`${copy}/a`)).sort(), ["b\\c", "empty", "link"]);

  await fs.writeFile(`${copy}/mine`, "");
  await files.write("tree/run", "new");
  await files.download("tree", copy);
  assert.equal(await fs.readFile(`${copy}/run`, "utf8"), "new");
  assert.deepEqual((await fs.readdir(copy)).sort(), ["a", "mine", "run", long]);
});

scenario("hostile_folder", async (t) => {
  const dir = await tempDir(t);
  await box.run("mkdir bad && seq 10000 > bad/a && ln -s ../secret bad/z", { check: true });
  assert.match((await caught(UnsafeArchiveError, files.download("bad", `${dir}/copy`))).message, /leads outside/);
  await caught(LimitError, files.download("bad", `${dir}/copy`, { maxSize: 10_000, keepLinks: true }));
  assert.deepEqual(await fs.readdir(dir), []);
  await files.download("bad", `${dir}/copy`, { keepLinks: true });
  assert.equal(await fs.readlink(`${dir}/copy/z`), "../secret");
});

scenario("watch", async () => {
  await files.mkdir("watched");
  const [watch, seen] = [await files.watch("watched"), [] as unknown[]];
  await files.write("watched/a", "1");
  for await (const change of watch) {
    seen.push(change.path);
    await watch.close();
  }
  assert.deepEqual(seen, ["a"]);
  await caught(WorkCancelledError, box.attach(watch.id).wait());
});
