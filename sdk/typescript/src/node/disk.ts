/**
 * Reads and writes local files in constant memory.
 *
 * A trip to a thread takes several times as long as a small call of the file system, and a folder
 * may need thousands. So those are made directly, with pauses for the event loop from {@link pacer}.
 */

import { Buffer } from "node:buffer";
import * as fs from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";

import { ConflictError } from "../errors.js";
import { quote } from "../wire.js";

/** Each call of the file system or of a socket has a cost, which this much content outweighs. */
const CHUNK = 1 << 20;
/** The most that is read or written directly. */
const SMALL = 64 << 10;
/** For how many milliseconds direct calls may hold the event loop. */
const SLICE = 4;

const read = promisify(fs.read);
const writev = promisify(fs.writev);

/** Returns the code of a failure of the operating system. */
export function errno(error: unknown): string | undefined {
  return error instanceof Error && "syscall" in error ? (error as NodeJS.ErrnoException).code : undefined;
}

/** Returns a function to await between direct calls, which now and then lets the event loop turn. */
export function pacer(): () => Promise<void> {
  let began = performance.now();
  return async () => {
    if (performance.now() - began < SLICE) return;
    await setImmediate();
    began = performance.now();
  };
}

/** Yields exactly `size` bytes, though the file may have grown. */
export async function* readChunks(path: string, size: number): AsyncGenerator<Uint8Array, void> {
  const file = fs.openSync(path, "r");
  try {
    for (let left = size; left > 0;) {
      const buffer = Buffer.allocUnsafeSlow(Math.min(CHUNK, left));
      const got =
        left <= SMALL ? fs.readSync(file, buffer) : (await read(file, buffer, 0, buffer.length, null)).bytesRead;
      if (got === 0) throw new ConflictError(`${quote(path)} shrank while it was being sent`, { code: "changed" });
      left -= got;
      yield buffer.subarray(0, got);
    }
  } finally {
    fs.closeSync(file);
  }
}

interface Batch {
  chunks: Uint8Array[];
  size: number;
}

/** Gathers small chunks. */
export async function* batches(source: AsyncIterable<Uint8Array>): AsyncGenerator<Batch, void> {
  let batch: Batch = { chunks: [], size: 0 };
  for await (const chunk of source) {
    batch.chunks.push(chunk);
    if ((batch.size += chunk.length) >= CHUNK) {
      yield batch;
      batch = { chunks: [], size: 0 };
    }
  }
  if (batch.size > 0) yield batch;
}

/** Makes a file that must not be there yet. It reads the next batch while it writes one. */
export async function writeNew(path: string, content: AsyncIterable<Uint8Array>, mode = 0o666): Promise<void> {
  const file = fs.openSync(path, "wx", mode);
  let writing = Promise.resolve();
  try {
    for await (const batch of batches(content)) {
      await writing;
      writing = write(file, batch);
      writing.catch(() => undefined); // It is awaited later.
    }
  } finally {
    await writing.finally(() => fs.closeSync(file));
  }
}

async function write(file: number, { chunks, size }: Batch): Promise<void> {
  const written = size <= SMALL ? fs.writevSync(file, chunks) : (await writev(file, chunks)).bytesWritten;
  // A write that stops short does not say why, as on a full disk. The next one does.
  if (written < size) fs.writeFileSync(file, Buffer.concat(chunks).subarray(written));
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
