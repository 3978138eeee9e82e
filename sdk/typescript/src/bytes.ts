/** A Uint8Array that is not shared between threads, as a Blob or a Response needs. Any version of TypeScript reads this. */
export type Bytes = ReturnType<Uint8Array["slice"]>;

const encoder = new TextEncoder();

/** Returns text as UTF-8. */
export function asBytes(content: string | Uint8Array): Uint8Array {
  if (typeof content === "string") return encoder.encode(content);
  // Anything else from untyped code would pass for empty.
  if (!ArrayBuffer.isView(content)) throw new TypeError("content must be a string or a Uint8Array");
  return new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
}

export function join(chunks: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    whole.set(chunk, offset);
    offset += chunk.length;
  }
  return whole;
}

export async function readAll(source: AsyncIterable<Uint8Array>): Promise<Bytes> {
  const chunks = [];
  for await (const chunk of source) chunks.push(chunk);
  return join(chunks);
}

/** Returns a stream that reads from its source only as it is read, and ends that if it is cancelled. */
export function streamOf(
  source: AsyncIterable<Uint8Array>,
  onError?: (error: unknown) => void,
): ReadableStream<Uint8Array> {
  const chunks = source[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      try {
        const next = await chunks.next();
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      } catch (error) {
        onError?.(error);
        throw error;
      }
    },
    async cancel() {
      await chunks.return?.();
    },
  });
}
