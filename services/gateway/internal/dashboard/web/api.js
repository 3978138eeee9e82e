// The gateway's HTTP API. The token leaves the page only here, in a header or a WebSocket's subprotocol.

import { serverEvents, socketBody } from "./stream.js";
import { clip, visible } from "./text.js";

/** @import { PortLink } from "./ports.js" */
/** @import { Status } from "./session.js" */
/** @import { Snapshot } from "./snapshots.js" */
/** @import { Report } from "./usage.js" */
/** @import { Page } from "./worklog.js" */

/**
 * @typedef {object} CloudEvent
 * @property {string} id
 * @property {string} source
 * @property {string} type
 * @property {string} [time]
 * @property {string} [causationid]
 * @property {string} [causationsource]
 * @property {string} [causationsequence]
 * @property {any} [data]
 *
 * @typedef {{sequence: number, event: CloudEvent}} Stored
 * @typedef {{tenant: string, session?: string, scopes: string[]}} Grant
 * @typedef {Record<string, string | number | boolean>} Query
 */

/** The gateway answers, and keeps a stream alive, well within this many milliseconds. */
const maxSilence = 40_000;

export class Refusal extends Error {
  /**
   * @param {string} code A problem's, or a result's reason.
   * @param {string} detail
   */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => visible(clip(error instanceof Error ? error.message : String(error), 400));

const unreachable = () => Promise.reject(new Error("the gateway does not answer"));

/** @param {Query} values Those that are empty are left out. */
const query = (values) => `?${new URLSearchParams(Object.entries(values).map(([name, value]) => [name, String(value)]).filter(([, value]) => value))}`;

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
  async grant(signal) {
    const grant = await this.#read("token", signal);
    if (!grant.scopes.includes("read")) this.#refused("the dashboard needs the scope “read”");
    return grant;
  }

  /**
   * @param {Query} filter
   * @param {AbortSignal} signal
   * @returns {Promise<{sessions: Status[], next?: string}>}
   */
  list(filter, signal) {
    return this.#read(`sessions${query({ limit: 1000, ...filter })}`, signal);
  }

  /**
   * @param {string} name
   * @param {AbortSignal} signal
   * @returns {Promise<Status | undefined>}
   */
  status(name, signal) {
    return this.#read(`sessions/${name}`, signal).catch((error) => {
      if (error?.code !== "no_session") throw error;
    });
  }

  /**
   * @param {string} name
   * @param {Query} page
   * @param {AbortSignal} signal
   * @returns {Promise<Page>}
   */
  history(name, page, signal) {
    return this.#read(`sessions/${name}/history${query(page)}`, signal);
  }

  /**
   * @param {string} name
   * @param {AbortSignal} signal
   * @returns {Promise<Record<string, number> | undefined>}
   */
  async latestSample(name, signal) {
    return (await this.#read(`sessions/${name}/metrics`, signal)).samples.at(-1);
  }

  /** @param {AbortSignal} signal */
  states(signal) {
    return this.#stream("states", true, signal);
  }

  /**
   * @param {string} name
   * @param {Query} filter
   * @param {AbortSignal} signal
   */
  events(name, filter, signal) {
    return this.#stream(`sessions/${name}/events${query(filter)}`, filter.follow !== "false", signal);
  }

  /**
   * Resolves with the result's event, if that comes within the wait, and otherwise with a receipt.
   * @param {string} name
   * @param {CloudEvent} event
   * @returns {Promise<{data?: unknown}>}
   */
  send(name, event, wait = "") {
    return this.#change("POST", `sessions/${name}/events${query({ wait })}`, event, "application/cloudevents+json");
  }

  /**
   * @param {string} name
   * @param {Query} options
   */
  terminal(name, options) {
    return this.#socket(`sessions/${name}/terminal${query(options)}`);
  }

  /**
   * @param {string} name
   * @param {Query} file
   */
  async readFile(name, file) {
    return (await this.#fetch(`sessions/${name}/files/${query(file)}`, {})).blob().catch(unreachable);
  }

  /**
   * @param {string} name
   * @param {Query} file
   * @param {Blob} body
   */
  writeFile(name, file, body) {
    return this.#fetch(`sessions/${name}/files/${query(file)}`, { method: "PUT", body });
  }

  /**
   * @param {string} session
   * @param {AbortSignal} signal
   */
  async snapshots(session, signal) {
    /** @type {Snapshot[]} */
    const all = [];
    for (let after = ""; ; ) {
      const page = await this.#read(`snapshots${query({ session, after, limit: 1000 })}`, signal);
      all.push(...page.snapshots);
      if (!(after = page.next)) return all;
    }
  }

  /** @param {string} id */
  deleteSnapshot(id) {
    return this.#change("DELETE", `snapshots/${id}`);
  }

  /**
   * @param {string} name
   * @param {AbortSignal} signal
   * @returns {Promise<PortLink[]>}
   */
  async links(name, signal) {
    return (await this.#read(`sessions/${name}/links`, signal)).links;
  }

  /**
   * @param {string} name
   * @param {PortLink & {lasting?: boolean, localhost?: boolean}} link
   * @returns {Promise<PortLink>}
   */
  makeLink(name, link) {
    return this.#change("POST", `sessions/${name}/links`, link);
  }

  /**
   * @param {string} name
   * @param {string} id
   */
  revokeLink(name, id) {
    return this.#change("DELETE", `sessions/${name}/links/${id}`);
  }

  /**
   * @param {Query} filter
   * @param {AbortSignal} signal
   * @returns {Promise<Report>}
   */
  usage(filter, signal) {
    return this.#read(`usage${query(filter)}`, signal);
  }

  /** @param {Query} filter */
  async usageTable(filter) {
    return (await this.#fetch(`usage${query({ ...filter, format: "csv" })}`, {})).blob().catch(unreachable);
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
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   */
  async #change(method, path, body, type = "application/json") {
    const response = await this.#fetch(path, { method, headers: { "Content-Type": type }, body: JSON.stringify(body), signal: AbortSignal.timeout(maxSilence) });
    return response.status === 204 ? undefined : response.json().catch(unreachable);
  }

  /**
   * Resolves once the stream is open. One that lasts takes a WebSocket: over HTTP/1.1 a browser has
   * six connections for all its windows, and a socket is not one of them.
   * @param {string} path
   * @param {boolean} lasts
   * @param {AbortSignal} ending
   */
  async #stream(path, lasts, ending) {
    // A connection can die without a word, as when a laptop changes network.
    const silence = new AbortController();
    const signal = AbortSignal.any([ending, silence.signal]);
    let timer = 0;
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), maxSilence);
    };
    heard();
    // A browser is not told why a socket was refused, and a proxy may pass none.
    const body = (lasts && (await socketBody(this.#socket(path), signal))) || (await this.#fetch(path, { signal })).body;
    return serverEvents(body ?? new ReadableStream(), heard, unreachable);
  }

  /** @param {string} path */
  #socket(path) {
    const token = btoa(this.#token).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
    const socket = new WebSocket(new URL(`v1/${path}`, location.href).href.replace("http", "ws"), ["lullwake.v1", `lullwake.bearer.${token}`]);
    socket.binaryType = "arraybuffer";
    return socket;
  }

  /**
   * @param {string} path
   * @param {RequestInit} init
   */
  async #fetch(path, init) {
    const headers = { ...init.headers, Authorization: `Bearer ${this.#token}`, "Lullwake-Client": "dashboard" };
    const sent = Date.now();
    const response = await fetch(`v1/${path}`, { ...init, headers, credentials: "omit", cache: "no-store", redirect: "error" })
      .catch(unreachable);
    // The header is cut to the second, so it only bounds the gateway's clock. Move no further than it proves.
    const date = Date.parse(response.headers.get("Date") ?? "");
    if (date) this.#skew = Math.min(Math.max(this.#skew, date - Date.now()), date + 1000 - sent);
    if (response.ok) return response;

    const problem = await response.json().catch(() => undefined);
    const refusal = new Refusal(problem?.code ?? "", problem?.detail ?? `the gateway answered ${response.status}`);
    if (response.status === 401) this.#refused(messageOf(refusal));
    throw refusal;
  }
}
