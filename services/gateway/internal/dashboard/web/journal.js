// The latest events of one session, other than output, within bounds however many it emits.

import { entryOf } from "./entry.js";
import { keepConnected } from "./link.js";

/** @import { Api, Stored } from "./api.js" */
/** @import { Entry, Kind } from "./entry.js" */
/** @import { Link } from "./link.js" */

/** Each kind has room of its own, so that a flood of one does not push out the others. */
const room = { state: 500, result: 100, agent: 200 };

export class Journal {
  /** @type {Record<Kind, Entry[]>} Each is oldest first. */
  entries = { state: [], result: [], agent: [] };
  /** Whether there may be earlier events. */
  partial = false;
  loaded = false;
  /** @type {Link} */
  link = { live: false, problem: "" };
  /** Whether new events are being heard, and how often that has begun. */
  listening = false;
  connections = 0;

  /**
   * Follows the session until signal aborts.
   * @param {Api} api
   * @param {string} name
   * @param {AbortSignal} signal
   * @param {() => void} changed
   * @param {(stored: Stored, live: boolean) => boolean} hear Gets each event, and says whether to keep it.
   */
  follow(api, name, signal, changed, hear) {
    /** @param {AsyncIterable<Stored>} events */
    const take = async (events, live = false) => {
      let taken = 0;
      for await (const stored of events) {
        if (hear(stored, live)) this.#add(stored);
        taken++;
        changed();
      }
      return taken;
    };
    return keepConnected(this.link, signal, changed, async (attempt, ready) => {
      // Listening starts before the past is read, so that nothing falls in between.
      const listening = take(await api.events(name, { after: "now" }, attempt), true);
      [this.listening, this.connections] = [true, this.connections + 1];
      changed();
      const readPast = async () => {
        for (const [kind, last] of Object.entries(room)) {
          if ((await take(await api.events(name, { kind, last: String(last), follow: "false" }, attempt))) >= last) this.partial = true;
        }
        this.loaded = true;
        ready();
      };
      await Promise.race([listening, readPast().then(() => listening)]).finally(() => (this.listening = false));
    });
  }

  /** @param {Stored} stored */
  #add({ sequence, event }) {
    if (event.type === "dev.lullwake.output" || event.type === "dev.lullwake.file.change") return;
    const entry = entryOf(sequence, event);
    const entries = this.entries[entry.kind];
    if (entries.some(({ key }) => key === entry.key)) return;
    entries.splice(entries.findLastIndex((other) => other.sequence < sequence) + 1, 0, entry);
    if (entries.length <= room[entry.kind]) return;
    entries.shift();
    this.partial = true;
  }
}
