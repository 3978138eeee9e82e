/** One try at a request. */

import { onAbort } from "./abort.js";
import { type Bytes, readAll, streamOf } from "./bytes.js";
import { ADVICE, unusable } from "./codes.js";
import type { Connection } from "./connection.js";
import { UnavailableError } from "./errors.js";
import { PassingError, refusal } from "./retry.js";
import type { Request } from "./wire.js";

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** A stream gets a comment every 10 seconds, so one that is silent for this long is dead. */
const SILENCE = 30_000;
/** How long an abort waits for an event that is on its way, which a cancel would otherwise overtake. */
const IN_FLIGHT = 2000;
/** What fetch says of failures that no further try mends. */
const LASTING = /certificate|redirect|bad port|wrong version number/i;

export class Attempt {
  readonly #controller = new AbortController();
  /** Set if it is the request's body that failed. */
  #unreadable: { error: unknown } | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly request: Request,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Yields the body of a success, once `opened` has seen it. What may pass throws PassingError. */
  async *make(fetch: Fetch, opened: (response: Response) => void): AsyncGenerator<Bytes, void> {
    let inFlight = this.request.method === "POST" && this.request.id !== undefined;
    let grace: ReturnType<typeof setTimeout> | undefined;
    let ended = false;
    const stop = (): void => this.#controller.abort();
    const forget = onAbort(this.signal, () => {
      if (inFlight) grace = setTimeout(stop, IN_FLIGHT);
      else stop();
    });
    try {
      const response = await this.#await(fetch(this.connection.url + this.request.path, this.#init()));
      inFlight = false;
      if (!response.ok) {
        throw refusal(response, new TextDecoder().decode(await readAll(this.#read(response))), this.request.id);
      }
      opened(response);
      yield* this.#read(response);
      ended = true;
    } finally {
      forget();
      clearTimeout(grace);
      if (!ended) stop();
    }
  }

  /** The error for a try that got no whole answer. */
  unanswered(why: string, cause?: unknown): PassingError {
    const { url, dir } = this.connection;
    const message = dir
      ? `the lullwake dev in ${dir} is not answering: ${why}. ${ADVICE}`
      : `no answer from Lullwake at ${url}: ${why}`;
    return new PassingError(new UnavailableError(message, { code: "unavailable", id: this.request.id, cause }));
  }

  #init(): RequestInit {
    const { method, headers, body } = this.request;
    return {
      method,
      headers: { Authorization: `Bearer ${this.connection.token}`, "Accept-Encoding": "identity", ...headers },
      body: typeof body === "function" ? streamOf(body(), (error) => (this.#unreadable = { error })) : body,
      duplex: "half",
      // Without these two, fetch keeps all of the body in memory, in case it must send it again.
      redirect: "error",
      window: null,
      signal: this.#controller.signal,
    };
  }

  async *#read(response: Response): AsyncGenerator<Bytes, void> {
    const reader = (response.body as ReadableStream<Bytes> | null)?.getReader();
    while (reader) {
      const next = await this.#await(reader.read());
      if (next.done) return;
      yield next.value;
    }
  }

  /** Waits for the network. Only this counts as silence, and not the time that the caller takes. */
  async #await<T>(step: Promise<T>): Promise<T> {
    const silence = this.request.silence ?? SILENCE;
    const giveUp = (): void => this.#controller.abort(new Error(`it was silent for ${silence / 1000} s`));
    const timer = silence < Infinity ? setTimeout(giveUp, silence) : undefined;
    try {
      return await step;
    } catch (error) {
      if (this.#unreadable) throw this.#unreadable.error;
      const why = deepest(error);
      throw LASTING.test(why) ? unusable(`${this.connection.url}: ${why}`, error) : this.unanswered(why, error);
    } finally {
      clearTimeout(timer);
      this.signal?.throwIfAborted();
    }
  }
}

/** All that fetch's own error says is that it failed. */
function deepest(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const cause: unknown = error instanceof AggregateError ? error.errors[0] : error.cause;
  return (cause === undefined ? "" : deepest(cause)) || error.message;
}
