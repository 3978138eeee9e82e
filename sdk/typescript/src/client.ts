import type { Fetch } from "./attempt.js";
import { type ConnectionOptions, finder } from "./connection.js";
import type { CallOptions, OpenOptions } from "./options.js";
import { Session, TemporarySession } from "./session.js";
import { Snapshots } from "./snapshots.js";
import { Transport } from "./transport.js";
import type { AuditEntry, AuditPage, Duration, SessionPage, Status, Usage } from "./types.js";
import { labelFilter, query, timeText } from "./wire.js";

export interface ClientOptions extends ConnectionOptions {
  /**
   * For how many seconds without progress a call tries again.
   * @default 60
   */
  retryFor?: number | undefined;
  /** Your own fetch, for a proxy or a private CA. */
  fetch?: Fetch | undefined;
}

export interface SessionsOptions extends CallOptions {
  states?: readonly string[] | undefined;
  labels?: Readonly<Record<string, string>> | undefined;
  profile?: string | undefined;
  /** The start of their names. */
  prefix?: string | undefined;
  /** Part of the name, the profile or a label's name=value, in any case. */
  search?: string | undefined;
  openedAfter?: Date | string | undefined;
  /** By name, which is the default, or by when they were opened. */
  order?: "name" | "oldest" | "newest" | undefined;
}

export interface UsageOptions extends CallOptions {
  /** By default the start of the month. A date such as "2030-01-02" is in UTC. */
  from?: Date | string | undefined;
  /** Not part of the period. By default now. */
  to?: Date | string | undefined;
  /** What gets a row. By default each session. */
  by?: "session" | "tenant" | "label" | `label:${string}` | undefined;
  /** Splits each row into steps of this length. */
  step?: Duration | undefined;
  session?: string | undefined;
  labels?: Readonly<Record<string, string>> | undefined;
}

/** The gateway takes up to a minute to add up a long period. */
const USAGE_SILENCE = 70_000;

export interface AuditOptions extends CallOptions {
  session?: string | undefined;
  /** Also picks the actions under it, as "file" does "file.read". */
  action?: string | undefined;
  /** An actor's name, such as "token:ci". */
  actor?: string | undefined;
  via?: string | undefined;
  outcome?: AuditEntry["outcome"] | undefined;
  id?: string | undefined;
  since?: Date | string | undefined;
  until?: Date | string | undefined;
  oldestFirst?: boolean | undefined;
  /** An entry's cursor. */
  after?: string | undefined;
}

/**
 * A client of one tenant. Any number of calls may use it at once, and it needs no closing.
 *
 * With no options it reads LULLWAKE_URL and LULLWAKE_TOKEN, or else finds a running `lullwake dev`.
 * With neither it throws ConfigError.
 */
export class Lullwake {
  readonly snapshots: Snapshots;
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    // A URL here would otherwise be ignored, and the work go to another gateway.
    if (typeof options !== "object") throw new TypeError("the client takes an object, such as { url, token }");
    const { retryFor = 60, fetch = (url: string, init: RequestInit) => globalThis.fetch(url, init) } = options;
    this.#transport = new Transport(finder(options), 1000 * retryFor, fetch);
    this.snapshots = new Snapshots(this.#transport);
  }

  /** The gateway's address. */
  get url(): string {
    return this.#transport.url;
  }

  /** Returns the session of this name, or of a random one. Its first work opens it, with `profile` if given. */
  session(name?: string, { profile }: { profile?: string | undefined } = {}): Session {
    return new Session(this.#transport, name, profile);
  }

  /** Opens a new session for `await using`, whose end deletes it. Without that syntax, call its `close`. */
  async temporary(options: OpenOptions = {}): Promise<TemporarySession> {
    const session = new TemporarySession(this.#transport);
    try {
      return await session.open(options);
    } catch (error) {
      await session.abandon();
      throw error;
    }
  }

  /** Yields who asked for what and how it ended, newest first. */
  async *audit(options: AuditOptions = {}): AsyncGenerator<AuditEntry, void> {
    const { since, until, oldestFirst, after, signal, ...rest } = options;
    const order = oldestFirst ? "oldest" : undefined;
    const filter = { ...rest, order, since: timeText(since), until: timeText(until) };
    for await (const page of this.#transport.pages<AuditPage>("/v1/audit", filter, signal, after)) yield* page.entries;
  }

  /** Yields the sessions that are in one of these states and have all of these labels. */
  async *sessions({ states, labels, openedAfter, signal, ...rest }: SessionsOptions = {}): AsyncGenerator<
    Status,
    void
  > {
    const filter = { ...rest, state: states, label: labelFilter(labels), openedAfter: timeText(openedAfter) };
    for await (const page of this.#transport.pages<SessionPage>("/v1/sessions", filter, signal)) yield* page.sessions;
  }

  /** Adds up what sessions have used in a period, closed ones too. */
  async usage({ from, to, step, labels, signal, ...rest }: UsageOptions = {}): Promise<Usage> {
    const period = { from: timeText(from), to: timeText(to), step: typeof step === "number" ? `${step}s` : step };
    const path = "/v1/usage" + query({ ...rest, ...period, label: labelFilter(labels) });
    return this.#transport.call<Usage>({ method: "GET", path, silence: USAGE_SILENCE }, signal);
  }
}
