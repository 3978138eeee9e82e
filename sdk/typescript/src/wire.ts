/** Requests and server-sent events, as data. */

import { InvalidError } from "./errors.js";
import type { SnapshotRef } from "./options.js";
import type { Content } from "./platform.js";

/** The most input that goes in one event. */
export const MAX_INPUT = 256 << 10;

/** A request that may be made any number of times. */
export interface Request {
  method: "GET" | "POST" | "PUT" | "DELETE";
  /** With its query. */
  path: string;
  headers?: Record<string, string>;
  body?: string | Content["body"];
  /** The work that it names. */
  id?: string;
  /** After how many milliseconds of silence a try is taken for dead, if not the usual. */
  silence?: number;
}

export function posting(path: string, data: unknown, headers?: Record<string, string>): Request {
  return {
    method: "POST",
    path,
    body: JSON.stringify(data),
    headers: { "Content-Type": "application/json", ...headers },
  };
}

/** Refuses what untyped code gives in place of text, which a URL or a header would take for "null". */
export function required(text: string, what: string): string {
  if (typeof text !== "string") throw new TypeError(`${what} must be a string`);
  return text;
}

/** Checks the caller's id, or makes one. */
export function workId(given?: string): string {
  if (given === undefined) return randomName();
  if (/^[!-~]+$/.test(required(given, "an id"))) return given;
  throw new InvalidError(`an id must be visible ASCII with no spaces, not ${quote(given)}`, { code: "bad_request" });
}

/** A page that is not served securely has no randomUUID. */
export function randomName(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Keeps a name to one element of a URL's path. A URL has no way to hold `.` or `..` as one. */
export function segment(name: string): string {
  if (/^\.{0,2}$/.test(required(name, "a name or an id")))
    throw new InvalidError(`a name or an id cannot be ${quote(name)}`, { code: "bad_request" });
  return encodeURIComponent(name);
}

export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

/** Returns a URL's query, without the values that are undefined. */
export function query(values: Query): string {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => `${name}=${encodeURIComponent(each)}`),
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

export function timeText(time: Date | string | undefined): string | undefined {
  return time instanceof Date ? time.toISOString() : time;
}

export function labelFilter(labels: Readonly<Record<string, string>> = {}): string[] {
  return Object.entries(labels).map(([name, value]) => `${name}=${value}`);
}

export function reference(snapshot: SnapshotRef): string {
  return typeof snapshot === "string" ? snapshot : snapshot.id;
}

/** Makes text from anywhere fit for a message. */
export function quote(text: string): string {
  return JSON.stringify(text.slice(0, 200));
}

/** A server-sent event. The gateway also sends an id alone, which is a place to resume from. */
export interface Message {
  id?: string;
  data?: string;
}

/** Splits the gateway's server-sent events. One that is cut short is never returned. */
export class MessageParser {
  readonly #decoder = new TextDecoder();
  #line = "";
  #message: Message = {};

  *feed(received: Uint8Array): Generator<Message, void> {
    const parts = this.#decoder.decode(received, { stream: true }).split("\n");
    const rest = parts.pop() ?? "";
    for (const part of parts) {
      const line = this.#line + part;
      this.#line = "";
      if (line.startsWith("id: ")) this.#message.id = line.slice(4);
      if (line.startsWith("data: ")) this.#message.data = line.slice(6);
      if (line === "") {
        yield this.#message;
        this.#message = {};
      }
    }
    this.#line += rest;
  }
}

/** Returns what tells an event from others with its id, if the request is a receipt's. */
export function digestIn(answers: Request): string | undefined {
  return new URLSearchParams(answers.path.split("?")[1]).get("attempt")?.split("-")[1];
}
