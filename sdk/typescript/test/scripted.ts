/** A gateway that answers from a script. */

import assert from "node:assert/strict";

import { Lullwake } from "lullwake";

/** Returns a session whose gateway answers in turn, and the requests that it gets. */
export function scripted(...responses: Response[]) {
  const requests: { url: string; headers: Headers; body: string }[] = [];
  const fetch = async (url: string, { headers, body }: RequestInit) => {
    requests.push({ url, headers: new Headers(headers), body: await new Response(body).text() });
    return responses.shift() ?? assert.fail("the script has ended");
  };
  return { box: new Lullwake({ url: "http://127.0.0.1", token: "token", retryFor: 2, fetch }).session("s"), requests };
}

export function problem(status: number, code: string) {
  return Response.json({ code, detail: code }, { status, headers: { "Content-Type": "application/problem+json" } });
}

/** Answers a byte at a time, and then ends well or breaks. */
export function trickle(content: string, { breaks = false, ...init }: ResponseInit & { breaks?: boolean } = {}) {
  const bytes = [...Buffer.from(content)];
  const pull = (controller: ReadableStreamDefaultController<Uint8Array>) => {
    if (bytes.length > 0) controller.enqueue(Uint8Array.from(bytes.splice(0, 1)));
    else if (breaks) controller.error(new TypeError("terminated"));
    else controller.close();
  };
  return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), init);
}
