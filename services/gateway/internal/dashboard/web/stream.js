// Server-sent events, from a response or from a WebSocket. EventSource cannot send a token.

/** @import { Stored } from "./api.js" */

/**
 * Resolves with a socket's bytes once its stream has begun, or with nothing if it never does.
 * @param {WebSocket} socket
 * @param {AbortSignal} signal
 * @returns {Promise<ReadableStream<Uint8Array<ArrayBuffer>> | undefined>}
 */
export function socketBody(socket, signal) {
  return new Promise((resolve) => {
    const body = new ReadableStream({
      start(controller) {
        const end = () => {
          socket.onmessage = null;
          if (socket.readyState < WebSocket.CLOSING) socket.close();
          controller.error(new Error("the socket has closed"));
          resolve(undefined);
        };
        socket.onmessage = ({ data }) => (typeof data === "string" ? resolve(body) : controller.enqueue(new Uint8Array(data)));
        socket.onclose = end;
        signal.addEventListener("abort", end);
        if (signal.aborted) end();
      },
    });
  });
}

/**
 * @param {ReadableStream<Uint8Array<ArrayBuffer>>} body
 * @param {() => void} heard
 * @param {() => Promise<never>} broken
 * @returns {AsyncGenerator<Stored>}
 */
export async function* serverEvents(body, heard, broken) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, sequence, data] = ["", 0, ""];
  try {
    for (;;) {
      const { done, value } = await reader.read().catch(broken);
      if (done) return;
      heard();
      const lines = (rest + value).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) {
        if (line.startsWith("id:")) sequence = Number(line.slice(3));
        if (line.startsWith("data:")) data += line.slice(5);
        if (line !== "" || data === "") continue;
        yield { sequence, event: JSON.parse(data) };
        data = "";
      }
    }
  } finally {
    // A reader that leaves early must not leave the connection in use.
    reader.cancel().catch(() => {});
  }
}
