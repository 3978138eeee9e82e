// Something that the gateway knows without the sandbox, read again now and then while it is on show.

import { messageOf } from "./api.js";

/** @template T */
export class Polled {
  /** @type {T | undefined} */
  value;
  problem = "";

  #read;
  #changed;
  #every;
  #readAt = 0;
  /** @type {Promise<T> | undefined} */
  #reading;

  /**
   * @param {() => Promise<T>} read
   * @param {() => void} changed
   * @param {number} every In milliseconds.
   */
  constructor(read, changed, every) {
    this.#read = read;
    this.#changed = changed;
    this.#every = every;
  }

  /** Has it read again at the next update. */
  expire() {
    [this.#readAt, this.#reading] = [0, undefined];
    this.#changed();
  }

  update() {
    if (this.#reading || Date.now() - this.#readAt < this.#every) return;
    const reading = (this.#reading = this.#read());
    /** @param {Partial<Polled<T>>} news */
    const settle = (news) => {
      if (this.#reading !== reading) return;
      Object.assign(this, news);
      [this.#readAt, this.#reading] = [Date.now(), undefined];
      this.#changed();
    };
    reading.then((value) => settle({ value, problem: "" }), (error) => settle({ problem: messageOf(error) }));
  }
}
