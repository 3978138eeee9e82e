import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { Readable } from "node:stream";

import { Lullwake } from "lullwake";

import { box, fragile, fragileUrl, readUntil, restart, scenario, token, until } from "./rig.js";

scenario("gateway_restart", async () => {
  let streamed = "";
  const onStdout = async (text: string) => {
    if (!streamed) {
      await restart();
      await box.files.write("go6", "", { queue: false });
    }
    streamed += text;
  };
  const result = await fragile.run(`echo x >> runs; seq 100; ${until("go6")}; seq 101 200000`, { onStdout });
  const expected = Array.from({ length: 200_000 }, (_, n) => `${n + 1}\n`).join("");
  assert.ok(streamed === expected && result.stdout === expected);
  assert.equal(result.truncated, false);
  assert.equal(await box.files.read("runs"), "x\n");
});

scenario("gateway_restart_input", async () => {
  // The command stops reading, so that a write is under way when the gateway dies.
  const process = await fragile.start(`dd bs=1 count=1 2>/dev/null; ${until("go7")}; cat`, { stdinOpen: true });
  const content = Buffer.concat([Buffer.from(">"), randomBytes(1 << 20)]);
  const cut = async () => {
    await readUntil(box.attach(process.id), ">");
    await restart();
    await box.files.write("go7", "");
  };
  await Promise.all([process.write(content), cut()]);
  await process.closeStdin();
  assert.ok(content.equals((await process.wait()).stdoutBytes));
});

scenario("gateway_restart_download", async () => {
  // More than the sockets' buffers hold. Its upload is cut too, half way, and must be appended once.
  const content = randomBytes(24_000_000);
  let sent = 0;
  const cutting = (url: string, init: RequestInit) => {
    const cut = new TransformStream<Uint8Array>({
      async transform(chunk, out) {
        if (++sent === 12) await restart();
        out.enqueue(chunk);
      },
    });
    return fetch(url, { ...init, body: (init.body as ReadableStream).pipeThrough(cut) });
  };
  const { files } = new Lullwake({ url: fragileUrl, token, fetch: cutting }).session(box.name);
  await files.write("cut", Readable.from([content]), { append: true });
  assert.ok(sent > 12);

  const chunks = [];
  let restarting;
  for await (const chunk of fragile.files.readStream("cut")) {
    chunks.push(chunk);
    await (restarting ??= restart());
  }
  assert.ok(content.equals(Buffer.concat(chunks)));
  await box.files.remove("cut");
});

scenario("gateway_restart_events", async () => {
  const [ids, seen] = [Array.from({ length: 4 }, () => randomUUID()), [] as unknown[]];
  await box.run("true", { id: ids[0] });
  for await (const event of fragile.events({ kind: "result", last: 1 })) {
    if (seen.push(event.causationid) === ids.length) break;
    if (seen.length === 2) await restart();
    await box.run("true", { id: ids[seen.length] });
  }
  assert.deepEqual(seen, ids);
});
