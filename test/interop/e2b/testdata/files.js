import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { current, currentOnly, e2b, fails, has, podsOnly, sh, shared } from "./rig.js";

const box = await shared();
const { files } = box;
const [home, owner, group] = (await sh(box, "echo $HOME; id -un; id -gn")).split("\n");
const binary = randomBytes(300_000);
const same = async (path, expected, options) => assert.ok(expected.equals(await files.read(path, { format: "bytes", ...options })), path);
const paths = (entries) => entries.map((entry) => entry.path.replace(`${home}/`, ""));

test("write and read", async () => {
  has(await files.write("new/folder/a.txt", "é\n"), { name: "a.txt", type: "file", path: `${home}/new/folder/a.txt`, metadata: undefined });
  for (const path of ["new/folder/a.txt", "~/new/folder/a.txt", `${home}/new/../new/folder/a.txt`]) assert.equal(await files.read(path), "é\n");
  await sh(box, "chmod 755 new/folder/a.txt; ln -s new/folder/a.txt link");
  await files.write("link", "x", { user: "user" });
  assert.equal(await sh(box, "cat new/folder/a.txt; stat -c %a new/folder/a.txt"), "x755");
  await files.write("empty", "");
  assert.equal(await files.read("empty"), "");
  await same("empty", Buffer.alloc(0));
});

test("each kind of data, and each format", async () => {
  const kinds = { buffer: () => new Uint8Array(binary).buffer, blob: () => new Blob([binary]), stream: () => new Blob([binary]).stream() };
  for (const [kind, data] of Object.entries(kinds)) {
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      const path = `kinds/${kind}-${Object.keys(options)}`;
      await files.write(path, data(), options);
      await same(path, binary, { gzip: options.gzip });
    }
  }
  assert.ok(binary.equals(await (await files.read("kinds/blob-", { format: "blob" })).bytes()));
  assert.ok(binary.equals(Buffer.concat(await Array.fromAsync(await files.read("kinds/blob-", { format: "stream" })))));
});

test("a source that fails leaves the file as it was", currentOnly, async () => {
  await files.write("whole", "before");
  await fails(files.write("whole", (async function* () {
    yield binary;
    await sleep(200);
    throw new Error("the source broke");
  })()), Error);
  assert.equal(await files.read("whole"), "before");
});

test("a large file", async () => {
  const large = randomBytes(40 << 20);
  for (const useOctetStream of [false, true]) {
    await files.write("large", new Blob([large]), { useOctetStream });
    await same("large", large);
    await files.remove("large");
  }
});

test("several files, and awkward names", async () => {
  const names = ["sp ace", "é😀", "a+b&c=d#e?f", "100%25", 'quo"te', "back\\slash", "-dash", "$(touch pwned)", "semi;colon", "deep/er"].map((name) => `names/${name}`);
  const entries = names.map((path) => ({ path, data: path }));
  for (const write of [() => files.writeFiles(entries), () => files.write(entries, { useOctetStream: true }), () => Promise.all(names.map((path) => files.write(path, path)))]) {
    assert.deepEqual(paths(await write()), names);
    for (const path of names) assert.equal(await files.read(path), path);
    await files.remove("names");
  }
  const many = Array.from({ length: 200 }, (_, n) => ({ path: `many/${n}`, data: "x" }));
  assert.equal((await files.write(many)).length, 200);
  assert.equal(await sh(box, "cat many/* | wc -c"), "200");
});

test("getInfo and exists", async () => {
  await sh(box, "mkdir info; cd info; printf 12345 > file; chmod 640 file; touch -d @1700000000 file; ln -s file link; ln -s nowhere broken");
  assert.deepEqual(await files.getInfo("info/file"), {
    name: "file", type: "file", path: `${home}/info/file`, size: 5, mode: 0o640, permissions: "-rw-r-----", owner, group,
    modifiedTime: new Date(1_700_000_000_000), symlinkTarget: undefined, metadata: undefined,
  });
  has(await files.getInfo("info"), { name: "info", type: "dir", permissions: "drwxr-xr-x" });
  const link = await files.getInfo("info/link");
  assert.match(link.symlinkTarget, /file$/);
  if (current) assert.equal(link.type, "symlink");
  assert.deepEqual(await Promise.all(["info", "info/broken", "/", "info/none", "info/file/below"].map((path) => files.exists(path))), [true, true, true, false, false]);
  assert.deepEqual(paths(await files.list("info")), ["info/broken", "info/file", "info/link"]);
});

test("list", async () => {
  await sh(box, "mkdir -p tree/b/c tree/none; touch tree/.a tree/b/c/deep tree/b/d; ln -s tree via; mkdir wide; cd wide; seq 12000 | xargs touch");
  assert.deepEqual(paths(await files.list("tree")), ["tree/.a", "tree/b", "tree/none"]);
  assert.deepEqual(paths(await files.list("tree/", { depth: 2 })), ["tree/.a", "tree/b", "tree/b/c", "tree/b/d", "tree/none"]);
  assert.equal((await files.list("tree", { depth: 100 })).length, 6);
  assert.deepEqual(await files.list("tree/none"), []);
  assert.deepEqual(paths(await files.list("via")), ["via/.a", "via/b", "via/none"]);
  has((await files.list("tree"))[1], { name: "b", type: "dir", owner, group });
  assert.equal((await files.list("wide")).length, 12_000);
});

test("makeDir, rename and remove", async () => {
  assert.equal(await files.makeDir("made/a/b"), true);
  assert.equal(await files.makeDir("made/a"), false);
  await files.write([{ path: "made/one", data: "1" }, { path: "made/two", data: "2" }]);
  has(await files.rename("made/one", "made/two"), { name: "two", type: "file", path: `${home}/made/two` });
  has(await files.rename("made", "moved/here"), { name: "here", type: "dir" });
  assert.equal(await files.read("moved/here/two"), "1");
  await files.remove("moved");
  await files.remove("moved");
  assert.equal(await files.exists("moved"), false);
});

test("errors have E2B's types", async () => {
  await files.write("plain/file", "a");
  for (const call of ["read", "getInfo", "list"]) await fails(files[call]("missing"), e2b.FileNotFoundError, /missing/);
  await fails(files.read("missing", { format: "stream" }), e2b.FileNotFoundError);
  await fails(files.rename("missing", "other"), e2b.FileNotFoundError);
  await fails(files.read("plain"), e2b.InvalidArgumentError);
  await fails(files.write("plain", "a"), e2b.InvalidArgumentError);
  await fails(files.list("plain/file"), e2b.InvalidArgumentError);
  await fails(files.makeDir("plain/file"), e2b.InvalidArgumentError);
});

test("outside the home folder", podsOnly, async () => {
  assert.equal(await files.makeDir("/workspace"), false);
  await files.write("/workspace/a", "1");
  await files.rename("/workspace/a", "/tmp/a");
  await files.rename("/tmp/a", "/home/user/a");
  assert.equal(await files.read("a"), "1");
  assert.match(await files.read("/etc/passwd"), /^user:/m);
  has(await files.getInfo("/etc"), { owner: "root" });
  await fails(files.write("/etc/mine", "a"), e2b.SandboxError, /permi/i);
});

test("metadata", async () => {
  const metadata = { author: "a b=c", "x.y": "1" };
  has(await files.write("meta/a", "1", { metadata: { Author: "a b=c", "x.y": "1" } }), { metadata });
  has(await files.getInfo("meta/a"), { metadata });
  has(await files.rename("meta/a", "meta/b"), { metadata });
  has((await files.list("meta"))[0], { metadata });
  assert.equal(await sh(box, `python3 -c 'import os; print(os.getxattr("meta/b", "user.e2b.author").decode())'`), "a b=c");
  await files.write("meta/b", "2", { metadata: { other: "2" }, useOctetStream: true });
  has(await files.getInfo("meta/b"), { metadata: { other: "2" } });
  await files.write("meta/b", "3");
  has(await files.getInfo("meta/b"), { metadata: undefined });
});

test("signed URLs", async () => {
  const upload = (url, name = "ignored") => {
    const body = new FormData();
    body.append("file", new Blob([binary]), name);
    return fetch(url, { method: "POST", body });
  };
  assert.equal((await upload(await box.uploadUrl("signed/a b", { useSignatureExpiration: 600 }))).status, 200);
  assert.equal((await upload(await box.uploadUrl(), "signed/named")).status, 200);
  await same("signed/named", binary);
  for (const options of [{}, { useSignatureExpiration: 600 }, { user: "user" }]) {
    assert.ok(binary.equals(await (await fetch(await box.downloadUrl("signed/a b", options))).bytes()));
  }

  const url = await box.downloadUrl("signed/named");
  assert.equal((await fetch(url.replace("named", "a+b"))).status, 401, "it is for one path");
  assert.equal((await upload(url)).status, 401, "and for reading");
  assert.equal((await fetch(url.replace(/&signature=.*/, ""))).status, 401);
  assert.equal((await fetch(await box.downloadUrl("signed/named", { useSignatureExpiration: -10 }))).status, 401);
  assert.equal((await fetch(await box.downloadUrl("missing"))).status, 404);
});
