/** The bodies of uploads, each of which can be made again for another try. */

import { Buffer } from "node:buffer";
import { lstatSync, readlinkSync, type Stats } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { createTarPacker, type TarPackController } from "modern-tar";

import { asBytes } from "../bytes.js";
import { InvalidError } from "../errors.js";
import type { Content, LocalContent } from "../platform.js";
import { quote } from "../wire.js";
import { batches, pacer, readChunks, withScratch, writeNew } from "./disk.js";

export async function withLocal(path: string, use: (content: LocalContent) => Promise<void>): Promise<void> {
  const info = await stat(path);
  if (info.isDirectory()) {
    await use({ body: () => archive(path, info), archive: true });
    return;
  }
  if (!info.isFile()) {
    throw new InvalidError(`${quote(path)} is not a file or a folder; give a stream of it to write`, {
      code: "invalid_path",
    });
  }
  await use({ body: () => readChunks(path, info.size), size: info.size, mode: info.mode & 0o777 });
}

export async function spool(
  stream: AsyncIterable<Uint8Array>,
  use: (content: Content) => Promise<void>,
  signal?: AbortSignal,
): Promise<void> {
  async function* bytes(): AsyncGenerator<Uint8Array, void> {
    for await (const chunk of stream) {
      signal?.throwIfAborted();
      // A copy, since a source may fill one buffer again and again.
      yield asBytes(chunk).slice();
    }
  }
  await withScratch(tmpdir(), async (scratch) => {
    const path = join(scratch, "content");
    await writeNew(path, bytes());
    await withLocal(path, ({ body, size }) => use({ body, size }));
  });
}

/** Yields a tar archive. It follows no symlink, and leaves out sockets, FIFOs and devices. */
async function* archive(folder: string, info: Stats): AsyncGenerator<Uint8Array, void> {
  const { readable, controller } = createTarPacker();
  pack(controller, folder, ".", info, pacer())
    .then(() => controller.finalize())
    .catch((error: unknown) => controller.error(error));
  for await (const { chunks } of batches(readable)) yield Buffer.concat(chunks);
}

async function pack(
  tar: TarPackController,
  path: string,
  name: string,
  info: Stats,
  pace: () => Promise<void>,
): Promise<void> {
  const header = { name, size: 0, mode: info.mode & 0o777, mtime: info.mtime };
  if (info.isDirectory()) {
    await tar.add({ ...header, name: `${name}/`, type: "directory" }).close();
    for (const child of (await readdir(path)).sort()) {
      await pace();
      await pack(tar, join(path, child), `${name}/${child}`, lstatSync(join(path, child)), pace);
    }
  } else if (info.isSymbolicLink()) {
    await tar.add({ ...header, type: "symlink", linkname: readlinkSync(path) }).close();
  } else if (info.isFile()) {
    const entry = tar.add({ ...header, size: info.size }).getWriter();
    for await (const chunk of readChunks(path, info.size)) await entry.write(chunk);
    await entry.close();
  }
}
