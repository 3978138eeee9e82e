// The tabs of a session. Each is set up when it is first chosen.

import { byId, clearChildren } from "./dom.js";
import { Events } from "./events.js";
import { Files } from "./files.js";
import { History } from "./history.js";
import { Ports } from "./ports.js";
import { Processes } from "./processes.js";
import { go } from "./route.js";
import { Snapshots } from "./snapshots.js";
import { Shell } from "./terminal.js";
import { Usage } from "./usage.js";

/** @import { Bench } from "./bench.js" */

/** @typedef {{show(): void, revisit?(): void}} Panel */

/** @type {Record<string, (bench: Bench) => Panel>} */
const panels = {
  history: (bench) => new History(bench),
  terminal: (bench) => new Shell(bench),
  files: (bench) => new Files(bench),
  processes: (bench) => new Processes(bench),
  ports: (bench) => new Ports(bench),
  snapshots: (bench) => new Snapshots(bench),
  usage: ({ api, name, signal, changed }) => new Usage(byId("usage-panel"), api, name, signal, changed),
  events: (bench) => new Events(bench),
};
const names = Object.keys(panels);

export class Tabs {
  #bench;
  /** @type {Record<string, Panel>} */
  #made = {};
  #shown = "";

  /** @param {Bench} bench */
  constructor(bench) {
    this.#bench = bench;
    // A tab that the next session never shows must not keep this one's content.
    bench.signal.addEventListener("abort", () => ["steps", "events", "files", "crumbs", "processes", "links", "snapshots"].map((id) => clearChildren(byId(id))));
  }

  /** @param {string} tab */
  show(tab) {
    const chosen = names.includes(tab) ? tab : names[0];
    for (const name of names) {
      const button = byId(`${name}-tab`);
      if (name === chosen && button.ariaSelected !== "true") byId("tabs").scrollLeft = button.offsetLeft - byId("tabs").clientWidth / 2;
      button.ariaSelected = String(name === chosen);
      button.tabIndex = name === chosen ? 0 : -1;
      byId(`${name}-panel`).hidden = name !== chosen;
    }
    if (chosen !== this.#shown) this.#made[chosen]?.revisit?.();
    this.#shown = chosen;
    (this.#made[chosen] ??= panels[chosen](this.#bench)).show();
  }
}

names.forEach((name, i) => {
  const button = byId(`${name}-tab`);
  button.addEventListener("click", () => go({ tab: i === 0 ? "" : name }));
  button.addEventListener("keydown", (event) => {
    const to = { ArrowLeft: i - 1, ArrowRight: (i + 1) % names.length, Home: 0, End: -1 }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    const other = byId(`${names.at(to)}-tab`);
    other.click();
    other.focus();
  });
});
