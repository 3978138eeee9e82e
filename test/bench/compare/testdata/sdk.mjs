// What sdk.py does, through the TypeScript SDK. Its argument is the session.
import assert from "node:assert/strict";
import { Lullwake } from "../../../../sdk/typescript/dist/index.js";
import { drive } from "./drive.mjs";

const box = new Lullwake().session(process.argv[2]);
const echo = async (queue) => assert.equal((await box.run("echo hi", { queue })).stdout, "hi\n");
const driver = {
  echo,
  upload: (local, path) => box.files.upload(local, path),
  download: (path, local) => box.files.download(path, local),
  together: (count) => Promise.all(Array.from({ length: count }, () => echo(false))),
  async write_each(folder, count, text) {
    for (let n = 0; n < count; n++) await box.files.write(`${folder}/${n}`, text);
  },
};

await drive(driver);
