// The same calls through E2B's SDK and through Lullwake's. The first argument of each picks the side.
import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { Lullwake } from "../../../../sdk/typescript/dist/index.js";
import { Sandbox } from "../../../interop/e2b/testdata/node_modules/e2b/dist/index.mjs";
import { drive } from "./drive.mjs";

const { LULLWAKE_URL: url, LULLWAKE_TOKEN: token } = process.env;
assert.ok(url, "the SDK would call E2B itself");
const settings = { apiUrl: url, sandboxUrl: url, apiKey: `e2b_${Buffer.from(token).toString("hex")}`, timeoutMs: 3_600_000 };
const lullwake = new Lullwake();

const sides = {
  e2b: {
    create: () => Sandbox.create(settings),
    run: (box, line) => box.commands.run(line),
    read: (box, path) => box.files.read(path, { format: "bytes" }),
    end: (box) => box.kill(),
  },
  lullwake: {
    create: () => lullwake.session(randomUUID()),
    run: (box, line) => box.run(["/bin/bash", "-l", "-c", line]),
    read: (box, path) => box.files.readBytes(path),
    end: (box) => box.close({ force: true }),
  },
};

const boxes = {};
let content;
const echo = async (side) => assert.equal((await sides[side].run(boxes[side], "echo hi")).stdout, "hi\n");

await drive({
  echo,
  async start(side) {
    boxes[side] = await sides[side].create();
    await echo(side);
  },
  end: (side) => sides[side].end(boxes[side]),
  prepare: (size) => (content = new Uint8Array(randomBytes(size))),
  write: (side) => boxes[side].files.write("file", content),
  read: async (side) => assert.equal(Buffer.compare(await sides[side].read(boxes[side], "file"), content), 0),
});
