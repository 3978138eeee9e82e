/** Faults that concern this machine, and archives that only a sandbox with a false runner could send. */

import assert from "node:assert/strict";
import * as fs from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";

import { ConfigError, ConflictError, Lullwake, UnavailableError, UnsafeArchiveError } from "lullwake";
import { packTar, type TarHeader } from "modern-tar";

import { caught, deafUrl, tempDir } from "./helpers.js";
import { problem, scripted, trickle } from "./scripted.js";

const file = (name: string, size = 0, mode?: number) => ({ name, size, mode });
const link = (name: string, linkname: string, type: TarHeader["type"] = "symlink") => ({
  name,
  linkname,
  type,
  size: 0,
});
const tar = (...headers: TarHeader[]) => packTar(headers.map((header) => ({ header, body: "x".repeat(header.size) })));

function download(archive: Uint8Array, to: string, keepLinks = false) {
  return scripted(problem(409, "is_directory"), new Response(archive)).box.files.download("folder", to, { keepLinks });
}

const never = {
  parent: await tar(file("a/../../../outside/x")),
  absolute: await tar(file("/x")),
  "too deep": await tar(file(`${"a/".repeat(300)}x`)),
  "file through a link": await tar(link("a", "../../outside"), file("a/x")),
  "link through a link": await tar(link("a", "../../outside"), link("a/x", "y")),
  "file over a link": await tar(link("a", "../../outside/kept"), file("a", 1)),
  "hard link outside": await tar(link("a", "../../outside/kept", "link")),
  "hard link through a link": await tar(link("a", "../../outside"), link("b", "a/kept", "link")),
  "the folder as a link": await tar(link(".", "outside")),
  fifo: await tar({ ...file("a"), type: "fifo" }),
  "cut in a file": (await tar(file("a", 2000))).subarray(0, 1000),
  "cut between files": (await tar(file("a"))).subarray(0, 512),
  damaged: (await tar(file("a"), file("b"))).fill(120, 512, 1024),
  empty: new Uint8Array(),
};

for (const [name, archive] of Object.entries(never)) {
  test(`an archive is refused even with keepLinks: ${name}`, async (t) => {
    const dir = await tempDir(t);
    await fs.mkdir(`${dir}/outside`);
    await fs.writeFile(`${dir}/outside/kept`, "mine");
    await caught(UnsafeArchiveError, download(archive, `${dir}/new`, true));
    assert.deepEqual(await fs.readdir(dir, { recursive: true }), ["outside", "outside/kept"]);
    assert.equal(await fs.readFile(`${dir}/outside/kept`, "utf8"), "mine");
  });
}

test("a link that may lead outside is refused", async (t) => {
  const dir = await tempDir(t);
  for (const target of ["/x", "../..", "../../new/x", "../self/.."]) {
    const error = await caught(
      UnsafeArchiveError,
      download(await tar(link("self", "."), link("a/b", target)), `${dir}/new`),
    );
    assert.match(error.message, /keepLinks/);
  }
});

test("special bits are dropped and hard links kept", async (t) => {
  const dir = await tempDir(t);
  await download(await tar(file("a", 1, 0o4700), link("b", "a", "link")), dir);
  const { mode, nlink } = await fs.stat(`${dir}/b`);
  assert.deepEqual([mode & 0o7777, nlink], [0o700, 2]);
});

test("a link from an earlier download is not written through", async (t) => {
  const [outside, copy] = [await tempDir(t), await tempDir(t)];
  await fs.symlink(outside, `${copy}/z`);
  for (const target of [copy, `${copy}/z`])
    await caught(ConflictError, download(await tar(file("a"), file("z/x")), target));
  assert.deepEqual([await fs.readdir(outside), await fs.readdir(copy)], [[], ["z"]]);
});

test("a download starts again if its file has changed", async (t) => {
  const dir = await tempDir(t);
  const old = trickle("old", { breaks: true, headers: { ETag: '"1"' } });
  const { box } = scripted(
    old,
    problem(412, "changed"),
    trickle("n", { breaks: true }),
    trickle("new"),
    trickle("again"),
  );
  await box.files.download("a", `${dir}/a`);
  await caught(ConflictError, box.files.download("a", dir));
  assert.deepEqual([await fs.readdir(dir), await fs.readFile(`${dir}/a`, "utf8")], [["a"], "new"]);
});

test("a dev that was killed is reported soon", { timeout: 60_000 }, async (t) => {
  const dir = await tempDir(t);
  await fs.writeFile(`${dir}/connection.json`, JSON.stringify({ httpUrl: await deafUrl(t), token: "t" }));
  const error = await caught(UnavailableError, new Lullwake({ dir, retryFor: 3600 }).session().run("x"));
  assert.match(error.message, /'lullwake dev'/);
});

test("neither a redirect nor a file that shrinks is tried again", { timeout: 60_000 }, async (t) => {
  const path = `${await tempDir(t)}/big`;
  await fs.writeFile(path, "");
  await fs.truncate(path, 1 << 30);
  const server = createServer((request, response) => {
    if (request.method === "PUT") void fs.truncate(path).then(() => request.resume());
    else response.writeHead(302, { Location: "/elsewhere" }).end();
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const box = new Lullwake({ url, token: "t", retryFor: 3600 }).session();
  assert.match((await caught(ConfigError, box.status())).message, /redirect/);
  assert.match((await caught(ConflictError, box.files.upload(path, "big"))).message, /shrank/);
});
