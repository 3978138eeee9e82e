/** Makes requests, and makes them again until they are answered. */

import { sleep } from "./abort.js";
import { Attempt, type Fetch } from "./attempt.js";
import { type Bytes, readAll } from "./bytes.js";
import { hasCode } from "./codes.js";
import type { Connection } from "./connection.js";
import { PassingError, Patience } from "./retry.js";
import type { SessionEvent } from "./types.js";
import { MessageParser, type Query, query, type Request } from "./wire.js";

/** A stream that has lasted this long has made progress, even with no events. */
const SETTLED = 5000;
/** A dev that was killed leaves its file behind, which should not cost a whole retryFor. */
const DEAD_DEV = 2000;

/** The way to one gateway. */
export class Transport {
  readonly #find: () => Connection;
  readonly #retryFor: number;
  readonly #fetch: Fetch;
  #connection: Connection;
  #reached = false;

  constructor(find: () => Connection, retryFor: number, fetch: Fetch) {
    this.#find = find;
    this.#retryFor = retryFor;
    this.#connection = find();
    this.#fetch = async (url, init) => {
      const response = await fetch(url, init);
      this.#reached = true;
      return response;
    };
  }

  get url(): string {
    return this.#connection.url;
  }

  /** Makes one try, as {@link Attempt.make} does. */
  attempt(
    request: Request,
    signal: AbortSignal | undefined,
    opened: (response: Response) => void = () => undefined,
  ): AsyncGenerator<Bytes, void> {
    return new Attempt(this.#connection, request, signal).make(this.#fetch, opened);
  }

  /** Waits before the next try, or gives up. */
  async recover(error: unknown, patience: Patience, signal: AbortSignal | undefined): Promise<void> {
    if (!(error instanceof PassingError)) throw error;
    const unproven = this.#connection.dir !== undefined && !this.#reached;
    await sleep(patience.pauseAfter(error, Math.min(this.#retryFor, unproven ? DEAD_DEV : Infinity)), signal);
    try {
      // A dev may have started again on another port.
      this.#connection = this.#find();
    } catch (error) {
      if (!hasCode(error, "no_connection")) throw error;
    }
  }

  /** Returns the JSON of the answer, if it has any. */
  async call<T = unknown>(request: Request, signal: AbortSignal | undefined): Promise<T> {
    for (const patience = new Patience(); ;) {
      try {
        const body = new TextDecoder().decode(await readAll(this.attempt(request, signal)));
        return JSON.parse(body || "null") as T;
      } catch (error) {
        await this.recover(error, patience, signal);
      }
    }
  }

  async *pages<Page extends { next?: string }>(
    path: string,
    filter: Query,
    signal: AbortSignal | undefined,
    after?: string,
  ): AsyncGenerator<Page, void> {
    do {
      const page = await this.call<Page>({ method: "GET", path: path + query({ ...filter, after }) }, signal);
      yield page;
      after = page.next;
    } while (after);
  }

  /** Yields a stream's events, each once, until it ends and `isWhole` agrees. */
  async *follow(
    request: Request,
    cursor: string,
    isWhole: () => boolean,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<SessionEvent, void> {
    for (const patience = new Patience(); ;) {
      const headers = { ...request.headers, Accept: "text/event-stream", ...(cursor && { "Last-Event-ID": cursor }) };
      const attempt = new Attempt(this.#connection, { ...request, headers }, signal);
      const [began, parser] = [performance.now(), new MessageParser()];
      try {
        for await (const received of attempt.make(this.#fetch, () => undefined)) {
          for (const { id, data } of parser.feed(received)) {
            signal?.throwIfAborted();
            cursor = id ?? cursor;
            if (data || performance.now() - began > SETTLED) patience.progress();
            if (data) yield Object.assign(JSON.parse(data) as SessionEvent, { cursor });
          }
        }
        if (isWhole()) return;
        throw attempt.unanswered("the stream ended early");
      } catch (error) {
        await this.recover(error, patience, signal);
      }
    }
  }
}
