// The gateway's HTTP API. The token leaves the page only here, as a bearer header.

import { clip, visible } from "./text.js";

/** @import { Status } from "./session.js" */

/**
 * @typedef {{id: string, source: string, type: string, time?: string, causationid?: string, causationsource?: string, data?: any}} CloudEvent
 * @typedef {{sequence: number, event: CloudEvent}} Stored
 * @typedef {{tenant: string, session?: string}} Grant
 */

/** The gateway answers, and keeps a stream alive, well within this many milliseconds. */
const maxSilence = 40_000;

class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => visible(clip(error instanceof Error ? error.message : String(error), 400));

const unreachable = () => Promise.reject(new Error("the gateway does not answer"));

export class Api {
  #token;
  #refused;
  #skew = 0;

  /**
   * @param {string} token
   * @param {(why: string) => void} refused Called when the token turns out to be no good.
   */
  constructor(token, refused) {
    this.#token = token;
    this.#refused = refused;
  }

  /** The time by the gateway's clock, which is what sessions' times are compared with. */
  now() {
    return Date.now() + this.#skew;
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<Grant>}
   */
  grant(signal) {
    return this.#read("token", signal);
  }

  /**
   * @param {string} after
   * @param {AbortSignal} signal
   * @returns {Promise<{sessions: Status[], next?: string}>}
   */
  list(after, signal) {
    return this.#read(`sessions?limit=1000${after && `&after=${after}`}`, signal);
  }

  /**
   * @param {string} name
   * @param {AbortSignal} signal
   * @returns {Promise<Status | undefined>}
   */
  status(name, signal) {
    return this.#read(`sessions/${name}`, signal).catch((error) => {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
    });
  }

  /** @param {AbortSignal} signal */
  states(signal) {
    return this.#stream("states", signal);
  }

  /**
   * @param {string} name
   * @param {Record<string, string>} query
   * @param {AbortSignal} signal
   */
  events(name, query, signal) {
    return this.#stream(`sessions/${name}/events?${new URLSearchParams(query)}`, signal);
  }

  /**
   * @param {string} name
   * @param {CloudEvent & {specversion: string}} event
   */
  async send(name, event) {
    await this.#fetch(`sessions/${name}/events`, {
      method: "POST",
      headers: { "Content-Type": "application/cloudevents+json" },
      body: JSON.stringify(event),
      signal: AbortSignal.timeout(maxSilence),
    });
  }

  /**
   * @param {string} path
   * @param {AbortSignal} signal
   */
  async #read(path, signal) {
    const response = await this.#fetch(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(maxSilence)]) });
    return response.json().catch(unreachable);
  }

  /**
   * Resolves once the stream is open. EventSource cannot send a header, hence fetch.
   * @param {string} path
   * @param {AbortSignal} signal
   */
  async #stream(path, signal) {
    // A connection can die without a word, as when a laptop changes network.
    const silence = new AbortController();
    let timer = 0;
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), maxSilence);
    };
    heard();
    const response = await this.#fetch(path, { signal: AbortSignal.any([signal, silence.signal]) });
    return serverEvents(response, heard);
  }

  /**
   * @param {string} path
   * @param {RequestInit} init
   */
  async #fetch(path, init) {
    const headers = { ...init.headers, Authorization: `Bearer ${this.#token}` };
    const sent = Date.now();
    const response = await fetch(`v1/${path}`, { ...init, headers, credentials: "omit", cache: "no-store", redirect: "error" })
      .catch(unreachable);
    // The header is cut to the second, so it only bounds the gateway's clock. Move no further than it proves.
    const date = Date.parse(response.headers.get("Date") ?? "");
    if (date) this.#skew = Math.min(Math.max(this.#skew, date - Date.now()), date + 1000 - sent);
    if (response.ok) return response;

    const problem = await response.json().catch(() => undefined);
    const refusal = new Refusal(response.status, problem?.detail ?? `the gateway answered ${response.status}`);
    if (response.status === 401) this.#refused(messageOf(refusal));
    throw refusal;
  }
}

/**
 * @param {Response} response
 * @param {() => void} heard
 * @returns {AsyncGenerator<Stored>}
 */
async function* serverEvents(response, heard) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, sequence, data] = ["", 0, ""];
  for (;;) {
    const { done, value } = await reader.read().catch(unreachable);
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
}
