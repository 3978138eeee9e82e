// What the parts of one session's view share: its events, ways to ask it things, and the token's scopes.

import { Refusal, messageOf } from "./api.js";
import { byId, onClick, setText } from "./dom.js";
import { Journal } from "./journal.js";
import { states } from "./states.js";

/** @import { Api, Grant, Stored } from "./api.js" */
/** @import { Session } from "./session.js" */

const source = "/lullwake/dashboard";
/** The ids of passive events start with this. Their answers are no news, in any window. */
const lookPrefix = "look-";
/** What is done sooner needs no notice. */
const noticeDelay = 400;

/**
 * @param {string} type Without Lullwake's prefix.
 * @param {object} data
 */
export function eventOf(type, data, passive = false) {
  // randomUUID is missing where the gateway is reached by plain HTTP.
  const id = (passive ? lookPrefix : "") + crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  return { specversion: "1.0", id, source, type: `dev.lullwake.${type}`, data, ...(passive && { passive: true }) };
}

/**
 * Returns a result's data, or throws unless it is ok.
 * @param {any} result
 */
export function succeeded(result) {
  if (result.outcome === "ok") return result;
  throw new Refusal(result.reason ?? result.outcome, result.message ?? result.reason ?? result.outcome);
}

/**
 * Runs something beside the queue, or in its turn where the profile's path rules forbid that.
 * @template T
 * @param {(queue: boolean) => Promise<T>} run
 */
export const promptly = (run) => run(false).catch((error) => (error?.code === "denied" ? run(true) : Promise.reject(error)));

export class Bench {
  journal = new Journal();
  /** These follow the page: whether it is live, and the time. */
  live = false;
  now = 0;

  /** @type {Set<(stored: Stored) => unknown>} */
  #listeners = new Set();
  /** @type {Map<string, (result: unknown) => void>} */
  #awaited = new Map();
  /** @type {{tone: string, text: string, untilAwake?: boolean} | undefined} */
  #notice;

  /**
   * @param {Api} api
   * @param {Grant} grant
   * @param {Session} session
   * @param {AbortSignal} signal Ends all that is done for the session.
   * @param {() => void} changed Has the page drawn soon.
   */
  constructor(api, grant, session, signal, changed) {
    this.api = api;
    this.grant = grant;
    this.session = session;
    this.name = session.name;
    this.signal = signal;
    this.changed = changed;
    this.journal.follow(api, this.name, signal, changed, (stored, live) => this.#hear(stored, live));
    onClick("dismiss", signal, () => this.notify(undefined));
  }

  get awake() {
    return states.get(this.session.state)?.takesWork ?? false;
  }

  /** Whether the session's events are being heard, and how often that has begun. */
  get listening() {
    return this.journal.listening;
  }

  get connections() {
    return this.journal.connections;
  }

  /**
   * Reports whether an event is news.
   * @param {Stored} stored
   * @param {boolean} live
   */
  #hear(stored, live) {
    const { type, causationid = "", causationsource, data } = stored.event;
    const own = causationsource === source;
    if (own && type === "dev.lullwake.result") this.#awaited.get(causationid)?.(data);
    if (own && causationid.startsWith(lookPrefix)) return false;
    for (const listener of live ? this.#listeners : []) listener(stored);
    return true;
  }

  /** @param {(stored: Stored) => unknown} listener Gets each new event while the stream is up. */
  listen(listener, signal = this.signal) {
    this.#listeners.add(listener);
    signal.addEventListener("abort", () => this.#listeners.delete(listener));
  }

  /** @param {string} scope */
  may(scope) {
    return this.grant.scopes.includes(scope);
  }

  /**
   * Enables a control if the token has its scope, the page is live, and there is a point in it.
   * @param {HTMLElement} control
   * @param {string} scope
   */
  allow(control, scope, useful = true) {
    control.ariaDisabled = String(!this.may(scope) || !this.live || !useful);
    control.title = this.may(scope) ? "" : `The token lacks the scope “${scope}”`;
  }

  /**
   * Sends an event, and resolves with its result if that is ok. The result comes by the stream, so
   * a long wait takes up none of the browser's connections.
   * @param {string} type
   * @param {object} data
   * @returns {Promise<any>}
   */
  async ask(type, data, passive = false) {
    const event = eventOf(type, data, passive);
    const answered = new Promise((resolve) => this.#awaited.set(event.id, resolve));
    try {
      await this.api.send(this.name, event);
      return succeeded(await answered);
    } finally {
      this.#awaited.delete(event.id);
    }
  }

  /**
   * Does something for the user, and tells them if it takes long or fails.
   * @param {string} what It reads on from "Could not".
   * @param {() => Promise<unknown>} run It may resolve with words of success.
   */
  async act(what, run, pending = `Waiting to ${what}…`) {
    const waiting = { tone: "waking", text: pending };
    this.notify(undefined);
    const timer = setTimeout(() => this.notify(waiting), noticeDelay);
    try {
      const words = await run();
      if (typeof words === "string") this.notify({ tone: "running", text: words });
      else if (this.#notice === waiting) this.notify(undefined);
    } catch (error) {
      this.notify({ tone: "failed", text: `Could not ${what}: ${messageOf(error)}`, untilAwake: !this.awake });
    }
    clearTimeout(timer);
    this.changed();
  }

  /** @param {{tone: string, text: string, untilAwake?: boolean} | undefined} notice */
  notify(notice) {
    this.#notice = notice;
    if (notice?.tone === "running") setTimeout(() => this.#notice === notice && this.notify(undefined), 5000);
    this.changed();
  }

  showNotice() {
    // Whoever has woken it since, a refusal from before is out of date.
    if (this.#notice?.untilAwake && this.awake) this.#notice = undefined;
    byId("notice").dataset.tone = this.#notice?.tone ?? "";
    setText(byId("answer"), this.#notice?.text ?? "");
    byId("dismiss").hidden = !this.#notice;
  }
}
