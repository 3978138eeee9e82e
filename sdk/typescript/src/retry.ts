/** Which failures are worth another try, and for how long. */

import { classFor } from "./codes.js";
import { type LullwakeError, UnavailableError } from "./errors.js";
import type { Problem } from "./types.js";

const PASSING_CODES = new Set([
  "input_full",
  "no_result",
  "rate_limited",
  "too_many_connections",
  "too_many_streams",
  "too_slow",
  "unavailable",
]);
const PASSING_STATUSES = new Set([408, 429, 502, 503, 504]);
const FIRST_PAUSE = 25;
const LONGEST_PAUSE = 1000;

/** A try failed, and the next may not. */
export class PassingError extends Error {
  constructor(
    override readonly cause: LullwakeError,
    readonly wait = 0,
  ) {
    super(cause.message);
  }
}

/** Turns a response that is not a success into an error. */
export function refusal({ status, statusText, headers }: Response, body: string, id: string | undefined): Error {
  let passing = PASSING_STATUSES.has(status);
  let code = passing ? "unavailable" : "not_lullwake";
  let detail = `something other than Lullwake answered ${status} ${statusText}`;
  if (headers.get("Content-Type")?.startsWith("application/problem+json")) {
    ({ code, detail } = JSON.parse(body) as Problem);
    passing = PASSING_CODES.has(code);
  }
  const error = new (classFor(code))(detail, { code, status, id });
  return passing ? new PassingError(error, 1000 * Number(headers.get("Retry-After")) || 0) : error;
}

/** Spaces the tries of one call, and ends them after so many milliseconds without progress. */
export class Patience {
  #since: number | undefined;
  #pause = FIRST_PAUSE;

  progress(): void {
    this.#since = undefined;
    this.#pause = FIRST_PAUSE;
  }

  /** Returns how long to pause, or throws the error with which the call gives up. */
  pauseAfter({ cause: error, wait }: PassingError, limit: number): number {
    const { code, status, id, cause } = error;
    // The work waits its turn behind earlier work, which may take any time.
    if (code === "no_result") this.progress();
    const now = performance.now();
    const left = (this.#since ??= now) + limit - now;
    if (!(left > 0)) throw new UnavailableError(error.message, { code, status, id, cause });
    const pause = Math.max(wait, this.#pause) + Math.random() * this.#pause;
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE / 2);
    return Math.min(pause, left);
  }
}

/** Makes a call of several requests give up under its own id, since a repeat under that of one would run twice. */
export async function repeatableAs<T>(id: string, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    throw error instanceof UnavailableError ? Object.assign(error, { id }) : error;
  }
}
