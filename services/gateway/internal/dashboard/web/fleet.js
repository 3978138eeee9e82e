// Every session that the token may see: listed once, then kept true by state events.

import { keepConnected, sleep } from "./link.js";
import { Session } from "./session.js";

/** @import { Api, CloudEvent, Grant } from "./api.js" */
/** @import { Link } from "./link.js" */
/** @import { Status } from "./session.js" */

/** No event tells of changed labels or a deleted record, so the list is read again now and then. */
const relistAfter = 300_000;
/** What the user looks for is asked of the gateway too, at once and then this often. */
const seekEvery = 2000;
/** With more than this many to ask about, reading the list is cheaper. */
const maxDoubts = 100;
const pause = 100;

export class Fleet {
  /** @type {Map<string, Session>} */
  sessions = new Map();
  /** @type {Grant | undefined} */
  grant;
  loaded = false;
  /** @type {Link} */
  link = { live: false, problem: "" };

  #api;
  #changed;
  /** @type {Set<string>} Sessions whose status is to be read. */
  #doubts = new Set();
  /** @type {CloudEvent[]} The events since the latest read began, which its answer may lack. */
  #heard = [];
  #sought = { search: "", label: "", at: 0 };
  #relist = false;

  /**
   * @param {Api} api
   * @param {() => void} changed
   */
  constructor(api, changed) {
    this.#api = api;
    this.#changed = changed;
  }

  /** @param {AbortSignal} signal */
  follow(signal) {
    return keepConnected(this.link, signal, this.#changed, async (attempt, ready) => {
      this.grant = await this.#api.grant(attempt);
      // Listening starts before the list is read, so that nothing falls in between.
      const live = await this.#api.states(attempt);
      const listen = async () => {
        for await (const { event } of live) this.#hear(event);
      };
      await Promise.race([listen(), this.#keepReading(attempt, ready)]);
    });
  }

  /**
   * Has a session's status read again soon.
   * @param {string} name
   */
  refresh(name) {
    this.#doubts.add(name);
  }

  /** Has the whole list read again soon. */
  relist() {
    this.#relist = true;
  }

  /**
   * Keeps the sessions that the user looks for up to date.
   * @param {string} words
   * @param {string} label
   */
  seek(words, label) {
    const [search] = words.toLowerCase().split(/\s+/).sort((a, b) => b.length - a.length);
    if (search !== this.#sought.search || label !== this.#sought.label) this.#sought = { search, label, at: 0 };
  }

  /**
   * @param {AbortSignal} signal
   * @param {() => void} ready
   */
  async #keepReading(signal, ready) {
    while (!signal.aborted) {
      this.#doubts.clear();
      this.#relist = false;
      await this.#readAll(signal);
      this.loaded = true;
      ready();
      const listed = Date.now();
      const due = () => Date.now() - listed > (this.#relist ? 500 : this.#doubts.size > maxDoubts ? 5000 : relistAfter);
      for (; !signal.aborted && !due(); await sleep(pause)) {
        const [name] = this.#doubts;
        this.#heard = [];
        if (this.#doubts.delete(name)) await this.#readOne(name, signal);
        if (!document.hidden && Date.now() - this.#sought.at > seekEvery) await this.#readSought(signal);
      }
    }
  }

  /** @param {AbortSignal} signal */
  async #readAll(signal) {
    const gone = new Set(this.sessions.keys());
    let after = "";
    do {
      this.#heard = [];
      const page = await this.#api.list({ after }, signal);
      for (const { session } of page.sessions) gone.delete(session);
      this.#put(page.sessions);
      after = page.next ?? "";
    } while (after);
    for (const name of gone) this.sessions.delete(name);
  }

  /** @param {AbortSignal} signal */
  async #readSought(signal) {
    const { search, label } = Object.assign(this.#sought, { at: Date.now() });
    if (!search && !label) return;
    this.#heard = [];
    // What the gateway refuses to look for, no session has.
    const page = await this.#api.list({ search, label, limit: 100 }, signal).catch((error) => (error?.code === "bad_request" ? undefined : Promise.reject(error)));
    if (!page) return;
    this.#put(page.sessions);
    if (page.next) return;
    const found = new Set(page.sessions.map(({ session }) => session));
    for (const { name, labels } of this.sessions.values()) {
      const fits = (!label || labels.includes(label)) && labels.some((one) => one.toLowerCase().includes(search));
      if (fits && !found.has(name)) this.refresh(name);
    }
  }

  /**
   * @param {string} name
   * @param {AbortSignal} signal
   */
  async #readOne(name, signal) {
    const status = await this.#api.status(name, signal);
    if (!status) this.sessions.delete(name);
    this.#put(status ? [status] : []);
  }

  /** @param {Status[]} statuses */
  #put(statuses) {
    for (const status of statuses) this.sessions.set(status.session, new Session(status));
    for (const event of this.#heard) this.#apply(event);
    this.#changed();
  }

  /** @param {CloudEvent} event */
  #hear(event) {
    this.#heard.push(event);
    const previous = this.sessions.get(nameOf(event))?.state;
    // An event gives no labels or profile for a new life, and no totals for a step that was missed.
    if (!this.#apply(event) || previous === "closed" || previous !== event.data.previous) this.refresh(nameOf(event));
    this.#changed();
  }

  /**
   * Reports whether the event was news of a known session.
   * @param {CloudEvent} event
   */
  #apply(event) {
    const session = this.sessions.get(nameOf(event));
    const time = Date.parse(event.time ?? "");
    if (!session || !(time >= session.changedAt)) return false;
    session.enter(event.data, time);
    return true;
  }
}

/** @param {CloudEvent} event */
const nameOf = ({ source }) => source.slice(source.lastIndexOf("/") + 1);
