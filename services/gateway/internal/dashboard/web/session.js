// A session as the dashboard knows it, and the sums over its time.

import { states } from "./states.js";
import { parseDuration } from "./text.js";

/**
 * @typedef {object} StateChange
 * @property {string} state
 * @property {string} [previous]
 * @property {string} [reason]
 * @property {string} [message]
 * @property {string} [sandbox]
 * @property {string} [launch]
 *
 * @typedef {object} Wait
 * @property {string} type
 * @property {{type: string, id: string, command?: string}[]} work
 * @property {number} [more]
 *
 * @typedef {object} Settings
 * @property {string} session
 * @property {string} profile
 * @property {Record<string, string>} [labels]
 * @property {string} idleTimeout
 * @property {string} [dozeFor]
 * @property {string} [suspendsAt]
 * @property {{cpu?: string, memory?: string}} [resources]
 * @property {string} maxLifetime
 * @property {string} [maxAsleep]
 * @property {string} [closesAt]
 * @property {string} [moving]
 * @property {boolean} [paused]
 * @property {{at?: string, then: string}} [deadline]
 * @property {Wait} [waitingFor]
 * @property {string} openedAt
 * @property {string} changedAt
 * @property {string} awake
 * @property {string} [dozed]
 * @property {string} asleep
 * @property {boolean} [ephemeral]
 * @property {string} [hostname]
 * @property {{source: string, id: string, name?: string, at: string}[]} [alarms]
 *
 * @typedef {StateChange & Settings} Status
 */

/** The groups by which states are counted and coloured. The list of sessions is in order of rank. */
export const groups = [
  { id: "running", title: "Running", rank: 1 },
  { id: "idle", title: "Idle", rank: 1 },
  { id: "waking", title: "Waking", rank: 1 },
  { id: "dozing", title: "Dozing", rank: 2 },
  { id: "asleep", title: "Asleep", rank: 2 },
  { id: "failed", title: "Failed", rank: 0 },
  { id: "closed", title: "Closed", rank: 3 },
];
const otherGroup = { id: "other", rank: 1 };

const groupsByState = new Map([...states].map(([state, { takesWork, starts, ends }]) => {
  const id = state === "running" || state === "dozing" || state === "failed" ? state
    : takesWork ? "idle"
    : starts || state === "queued" ? "waking"
    : ends ? "closed"
    : "asleep";
  return [state, groups.find((group) => group.id === id)];
}));

/** @param {string} state */
export const groupOf = (state) => groupsByState.get(state) ?? otherGroup;

/** @param {string} state */
export const hasPod = (state) => states.get(state)?.hasPod ?? false;

export class Session {
  #awake;
  #dozed;
  #asleep;

  /** @param {Status} status */
  constructor(status) {
    this.name = status.session;
    /** @type {Settings} */
    this.settings = status;
    /** @type {StateChange} */
    this.change = status;
    this.openedAt = Date.parse(status.openedAt);
    this.changedAt = Date.parse(status.changedAt);
    this.labels = Object.entries(status.labels ?? {}).map(([name, value]) => `${name}=${value}`);
    this.searchable = [this.name, status.profile, ...this.labels].join("\n").toLowerCase();
    this.#awake = parseDuration(status.awake);
    this.#dozed = parseDuration(status.dozed ?? "0s");
    this.#asleep = parseDuration(status.asleep);
  }

  get state() {
    return this.change.state;
  }

  /** @param {number} now */
  awake(now) {
    return this.#awake + (hasPod(this.state) && this.state !== "dozing" ? Math.max(now - this.changedAt, 0) : 0);
  }

  /** @param {number} now */
  dozed(now) {
    return this.#dozed + (this.state === "dozing" ? Math.max(now - this.changedAt, 0) : 0);
  }

  /** @param {number} now */
  asleep(now) {
    return this.#asleep + (this.state === "suspended" ? Math.max(now - this.changedAt, 0) : 0);
  }

  /**
   * @param {StateChange} change
   * @param {number} time
   */
  enter(change, time) {
    this.#awake = this.awake(time);
    this.#dozed = this.dozed(time);
    this.#asleep = this.asleep(time);
    this.change = change;
    this.changedAt = time;
  }
}
