/** The bodies of uploads, each of which can be made again for another try. */

import type { Stats } from "node:fs";
import { lstat, open, readdir, readlink, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { createTarPacker, type TarPackController } from "modern-tar";

import { asBytes } from "../bytes.js";
import { InvalidError } from "../errors.js";
import type { Content, LocalContent } from "../platform.js";
import { quote } from "../wire.js";
import { gathered, readChunks, withScratch, writeNew } from "./disk.js";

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
  const file = await open(path);
  try {
    const { size, mode } = await file.stat();
    await use({ body: () => readChunks(file, size, path), size, mode: mode & 0o777 });
  } finally {
    await file.close();
  }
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
function archive(folder: string, info: Stats): AsyncIterable<Uint8Array> {
  const { readable, controller } = createTarPacker();
  pack(controller, folder, ".", info)
    .then(() => controller.finalize())
    .catch((error: unknown) => controller.error(error));
  return gathered(readable);
}

async function pack(tar: TarPackController, path: string, name: string, info: Stats): Promise<void> {
  const header = { name, size: 0, mode: info.mode & 0o777, mtime: info.mtime };
  if (info.isDirectory()) {
    await tar.add({ ...header, name: `${name}/`, type: "directory" }).close();
    for (const child of (await readdir(path)).sort()) {
      await pack(tar, join(path, child), `${name}/${child}`, await lstat(join(path, child)));
    }
  } else if (info.isSymbolicLink()) {
    await tar.add({ ...header, type: "symlink", linkname: await readlink(path) }).close();
  } else if (info.isFile()) {
    const file = await open(path);
    try {
      const entry = tar.add({ ...header, size: info.size }).getWriter();
      for await (const chunk of readChunks(file, info.size, path)) await entry.write(chunk);
      await entry.close();
    } finally {
      await file.close();
    }
  }
}
