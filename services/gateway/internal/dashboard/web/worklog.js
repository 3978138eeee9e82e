// A session's history: what has ended, what runs and what is queued.

import { messageOf } from "./api.js";

/** @import { Bench } from "./bench.js" */

/**
 * @typedef {object} Item
 * @property {string} [type]
 * @property {string} source
 * @property {string} id
 * @property {number} attempt
 * @property {{via?: string, name?: string, address?: string, claimed?: string}} [actor]
 * @property {string} [text]
 * @property {"queued" | "running" | "ended"} stage
 * @property {boolean} [beside]
 * @property {string} [queuedAt]
 * @property {string} [startedAt]
 * @property {string} [endedAt]
 * @property {number} [sequence]
 * @property {string} [outcome]
 * @property {string} [reason]
 * @property {string} [message]
 * @property {number} [exitCode]
 * @property {number} [outputBytes]
 *
 * @typedef {{pending: Item[], morePending?: boolean, ended: Item[], latest: number, next?: number}} Page
 */

/** No event tells of one that joins the queue, so it is asked for: this often while awake, and a fifth as often otherwise. */
const pollEvery = 1000;
const maxKept = 300;

/** @param {Item} item */
export const keyOf = ({ source, id, attempt }) => JSON.stringify([source, id, attempt]);

/** @param {Item} item */
const placeOf = ({ stage, startedAt, endedAt }) => Date.parse(startedAt ?? endedAt ?? "") || Number.MAX_SAFE_INTEGER - Number(stage === "running");

export class WorkLog {
  /** @type {Item[]} In the order in which they started, or will. */
  items = [];
  loaded = false;
  morePending = false;
  /** Where the page before the oldest item starts, or zero. */
  earlier = 0;
  problem = "";

  #bench;
  /** @type {Map<string, Item>} */
  #ended = new Map();
  /** @type {Item[]} */
  #pending = [];
  /** @type {Item[]} Work is in neither list for a moment as it ends. */
  #ending = [];
  #latest = 0;
  #readAt = 0;
  #reading = false;

  /** @param {Bench} bench */
  constructor(bench) {
    this.#bench = bench;
    bench.listen(({ event }) => {
      const known = this.#pending.some(({ id, stage }) => id === event.causationid && stage === "running");
      if (!known || event.type === "dev.lullwake.result") this.#readAt = 0;
    });
  }

  /**
   * Reads the news, if that is due. It is called for as long as the history is on show.
   * @param {boolean} awake
   */
  async update(awake) {
    if (this.#reading || Date.now() - this.#readAt < (awake ? 0.9 : 5) * pollEvery) return;
    [this.#reading, this.#readAt] = [true, Date.now()];
    try {
      const page = await this.#bench.api.history(this.#bench.name, { after: this.#latest, limit: this.loaded ? 200 : 50 }, this.#bench.signal);
      // More has ended than a page holds, so what is known does not join on.
      if (page.next) this.#ended.clear();
      if (page.next || !this.loaded) this.earlier = page.next ?? 0;
      const waiting = new Set(page.pending.map(keyOf));
      this.#ending = this.#pending.filter((item) => !waiting.has(keyOf(item)));
      [this.#pending, this.#latest, this.morePending] = [page.pending, page.latest, Boolean(page.morePending)];
      [this.loaded, this.problem] = [true, ""];
      this.#add(page.ended);
    } catch (error) {
      this.problem = messageOf(error);
    }
    this.#reading = false;
    this.#bench.changed();
  }

  async readEarlier() {
    const before = this.earlier;
    const page = await this.#bench.api.history(this.#bench.name, { before }, this.#bench.signal);
    if (this.earlier !== before) return;
    this.earlier = page.next ?? 0;
    this.#add(page.ended);
  }

  /** Forgets the oldest of a long history. */
  trim() {
    if (this.#ended.size <= maxKept) return;
    const kept = [...this.#ended.values()].sort((a, b) => (a.sequence ?? 0) - (b.sequence ?? 0)).slice(-maxKept);
    this.earlier = kept[0].sequence ?? 0;
    this.#ended.clear();
    this.#add(kept);
  }

  /** @param {Item[]} ended */
  #add(ended) {
    for (const item of ended) this.#ended.set(keyOf(item), item);
    const pending = [...this.#ending, ...this.#pending].filter((item) => !this.#ended.has(keyOf(item)));
    this.items = [...this.#ended.values(), ...pending].sort((a, b) => placeOf(a) - placeOf(b) || (a.stage === "queued" ? 0 : a.attempt - b.attempt));
  }
}
