// Something that only a running sandbox can tell, kept fresh without waking it or keeping it awake.

import { messageOf } from "./api.js";

/** @import { Bench } from "./bench.js" */

/** However fast work ends, it is read again at most this often. */
const minPause = 1000;

/** @template T */
export class Glance {
  /** @type {T | undefined} */
  value;
  problem = "";

  #bench;
  #read;
  #stale = true;
  #connections = 0;
  #readAt = 0;
  /** @type {Promise<T> | undefined} */
  #reading;

  /**
   * @param {Bench} bench
   * @param {(passive: boolean) => Promise<T>} read
   */
  constructor(bench, read) {
    this.#bench = bench;
    this.#read = read;
    bench.listen(({ event: { type } }) => (this.#stale ||= type === "dev.lullwake.result" || type === "dev.lullwake.state"));
  }

  /** Has it read again soon, after a change that no event tells of. */
  expire() {
    this.#stale = true;
  }

  /** Reads it if it may have changed. It is called for as long as it is on show. */
  update() {
    const { awake, listening, connections } = this.#bench;
    this.#stale ||= this.#connections !== connections;
    this.#connections = connections;
    if (awake && listening && this.#stale && !this.#reading && Date.now() - this.#readAt > minPause) this.refresh();
  }

  /** @param {boolean} passive Otherwise it wakes the session, and so takes the user's word. */
  async refresh(passive = true) {
    [this.#stale, this.#readAt] = [false, Date.now()];
    const reading = (this.#reading = this.#read(passive));
    const [value, problem] = await reading.then((value) => [value, ""], (error) => [undefined, error?.code === "asleep" ? "" : messageOf(error)]);
    if (this.#reading !== reading) return;
    [this.value, this.problem, this.#reading] = [/** @type {T | undefined} */ (value), String(problem), undefined];
    this.#bench.changed();
  }
}

/**
 * Says why a session cannot be looked into, or nothing if it can.
 * @param {Bench} bench
 * @param {string} scope
 */
export function obstacle(bench, scope) {
  if (!bench.may(scope)) return `The token lacks the scope “${scope}”`;
  return bench.awake ? "" : `This session ${bench.session.state === "failed" ? "has" : "is"} ${bench.session.state}`;
}
