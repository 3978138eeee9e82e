import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";

export async function all<T>(source: AsyncIterable<T>) {
  const items = [];
  for await (const item of source) items.push(item);
  return items;
}

/** Returns the error, which must be of this class. */
export async function caught<E>(type: new (...args: never[]) => E, call: Promise<unknown>) {
  const error = await call.then(
    () => assert.fail(`there was no ${type.name}`),
    (error: unknown) => error,
  );
  if (error instanceof type) return error;
  throw error;
}

export async function tempDir(t: TestContext) {
  const dir = await mkdtemp(join(tmpdir(), "lullwake-test-"));
  t.after(() => rm(dir, { recursive: true }));
  return dir;
}

/** Returns the address of a server that hangs up on everyone. */
export async function deafUrl(t: TestContext) {
  const server = createServer((socket) => socket.resetAndDestroy());
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
