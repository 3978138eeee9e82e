/** Reads and writes local files in constant memory. */

import { Buffer } from "node:buffer";
import { type FileHandle, mkdtemp, open, rm } from "node:fs/promises";
import { join } from "node:path";

import { ConflictError } from "../errors.js";
import { quote } from "../wire.js";

/** Each call of the file system or of a socket has a cost, which this much content outweighs. */
const CHUNK = 1 << 20;

/** Returns the code of a failure of the operating system. */
export function errno(error: unknown): string | undefined {
  return error instanceof Error && "syscall" in error ? (error as NodeJS.ErrnoException).code : undefined;
}

/** Yields exactly `size` bytes, though the file may have grown. */
export async function* readChunks(file: FileHandle, size: number, name: string): AsyncGenerator<Uint8Array, void> {
  for (let position = 0; position < size;) {
    const buffer = Buffer.allocUnsafeSlow(Math.min(CHUNK, size - position));
    const { bytesRead } = await file.read({ buffer, position });
    if (bytesRead === 0) throw new ConflictError(`${quote(name)} shrank while it was being sent`, { code: "changed" });
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

/** Joins small chunks into large ones. */
export async function* gathered(source: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array, void> {
  let chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of source) {
    chunks.push(chunk);
    if ((size += chunk.length) >= CHUNK) {
      yield Buffer.concat(chunks, size);
      [chunks, size] = [[], 0];
    }
  }
  if (size > 0) yield Buffer.concat(chunks, size);
}

/** Makes a file that must not be there yet. It reads the next chunk while it writes one. */
export async function writeNew(path: string, content: AsyncIterable<Uint8Array>, mode = 0o666): Promise<void> {
  const file = await open(path, "wx", mode);
  try {
    let writing = Promise.resolve();
    for await (const chunk of gathered(content)) {
      await writing;
      writing = file.writeFile(chunk);
      writing.catch(() => undefined); // It is awaited later, unless the content fails first.
    }
    await writing;
  } finally {
    await file.close();
  }
}

/** Makes a private folder in another, for as long as `use` takes. */
export async function withScratch(parent: string, use: (scratch: string) => Promise<void>): Promise<void> {
  const scratch = await mkdtemp(join(parent, ".lullwake-"));
  try {
    await use(scratch);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
