// The latest events of one session, within bounds however much it emits.

import { entryOf } from "./entry.js";
import { keepConnected } from "./link.js";

/** @import { Api, Stored } from "./api.js" */
/** @import { Entry, Kind } from "./entry.js" */
/** @import { Link } from "./link.js" */

/** Each kind has room of its own, so that a flood of one does not push out the others. */
const room = { state: 500, result: 100, agent: 200, output: 512 };
const maxCharacters = 200_000;
const maxLines = 3000;

export class Journal {
  /** @type {Record<Kind, Entry[]>} Each is oldest first. */
  entries = { state: [], result: [], agent: [], output: [] };
  /** @type {Set<Kind>} The kinds of which there may be earlier events. */
  partial = new Set();
  loaded = false;
  /** @type {Link} */
  link = { live: false, problem: "" };

  /** The output event that was last cut short. Nothing earlier joins on to what is left of it. */
  #cutAt = 0;

  /**
   * Follows the session until signal aborts.
   * @param {Api} api
   * @param {string} name
   * @param {AbortSignal} signal
   * @param {(kind?: Kind) => void} changed
   */
  follow(api, name, signal, changed) {
    return keepConnected(this.link, signal, changed, async (attempt, ready) => {
      // Listening starts before the past is read, so that nothing falls in between.
      const live = await api.events(name, { after: "now" }, attempt);
      const listen = async () => {
        for await (const stored of live) changed(this.#add(stored).kind);
      };
      const readPast = async () => {
        // Before a reconnection's gap there is nothing that the new output joins on to.
        this.entries.output = [];
        this.partial.delete("output");
        this.#cutAt = 0;
        for (const kind of /** @type {const} */ (["state", "result", "agent"])) await this.#readLast(api, name, kind, room[kind], attempt);
        // An output event may hold one byte or many thousands, so it starts with a few.
        for (let last = 8; last <= room.output && !this.partial.has("output"); last *= 4) {
          if (!(await this.#readLast(api, name, "output", last, attempt))) break;
        }
        this.loaded = true;
        ready();
      };
      const listening = listen();
      await Promise.race([listening, readPast().then(() => listening)]);
    });
  }

  /**
   * Reports whether there may be more.
   * @param {Api} api
   * @param {string} name
   * @param {Kind} kind
   * @param {number} last
   * @param {AbortSignal} signal
   */
  async #readLast(api, name, kind, last, signal) {
    let read = 0;
    for await (const stored of await api.events(name, { kind, last: String(last), follow: "false" }, signal)) {
      this.#add(stored);
      read++;
    }
    if (read >= room[kind]) this.partial.add(kind);
    return read >= last;
  }

  /** @param {Stored} stored */
  #add({ sequence, event }) {
    const entry = entryOf(sequence, event);
    const entries = this.entries[entry.kind];
    if (entry.kind === "output" && sequence <= this.#cutAt) return entry;
    if (entries.some(({ key }) => key === entry.key)) return entry;
    entries.splice(entries.findLastIndex((other) => other.sequence < sequence) + 1, 0, entry);
    if (entries.length > room[entry.kind]) {
      entries.shift();
      this.partial.add(entry.kind);
    }
    if (entry.kind === "output") this.#trimOutput();
    return entry;
  }

  /** Drops the output that is past the bounds. */
  #trimOutput() {
    const { output } = this.entries;
    let [characters, lines] = [maxCharacters, maxLines];
    for (let i = output.length - 1; i >= 0; i--) {
      const { body } = output[i];
      let start = body.length;
      for (; start > 0 && characters > 0; start--, characters--) {
        if (body[start - 1] === "\n" && --lines < 0) break;
      }
      if (characters > 0 && lines >= 0) continue;
      output[i].body = body.slice(start);
      this.#cutAt = output[i].sequence;
      output.splice(0, i);
      this.partial.add("output");
      return;
    }
  }
}
