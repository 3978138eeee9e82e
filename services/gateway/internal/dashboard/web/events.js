// The Events tab: what the session has emitted, other than output, newest first.

import { byId, el, setChildren, setText } from "./dom.js";
import { isToday, joined, moment } from "./text.js";

/** @import { Bench } from "./bench.js" */

export class Events {
  #bench;

  /** @param {Bench} bench */
  constructor(bench) {
    this.#bench = bench;
  }

  show() {
    const { entries, partial, loaded } = this.#bench.journal;
    const events = Object.values(entries).flat().sort((a, b) => b.sequence - a.sequence);
    setChildren(byId("events"), events, ({ sequence }) => String(sequence), ({ kind, time, title, tone, summary, work, body }) => {
      const heading = kind === "result" ? `result: ${title}` : title;
      const details = el("details", {}, el("summary", {},
        el("time", { class: isToday(time) ? "caption" : "caption dated" }, moment(time)),
        el("span", { class: `clip dot ${kind}`, "data-tone": tone }, heading),
        el("span", { class: "clip muted" }, joined(summary, kind === "result" && work))));
      details.addEventListener("toggle", () => details.append(el("pre", {}, body)), { once: true });
      return el("li", {}, details);
    });
    setText(byId("events-note"), !loaded ? "Loading…" : events.length === 0 ? "No stored events."
      : partial ? `Showing the latest events. For the rest, run: lullwake events ${this.#bench.name}` : "");
  }
}
