// The History tab: each command, turn and file change, oldest first, and then the queue.

import { byId, onClick, setChildren, setText } from "./dom.js";
import { Follower } from "./scroll.js";
import { Step } from "./step.js";
import { WorkLog, keyOf } from "./worklog.js";

/** @import { Bench } from "./bench.js" */

const list = byId("steps");
/** So many of the latest are opened unasked, and so many are left open. */
const [opened, leftOpen] = [3, 12];

export class History {
  #bench;
  #log;
  #follower = new Follower(byId("history-scroll"));
  /** @type {Map<string, Step>} */
  #steps = new Map();

  /** @param {Bench} bench */
  constructor(bench) {
    const { signal } = (this.#bench = bench);
    this.#log = new WorkLog(bench);
    onClick("latest", signal, () => {
      getSelection()?.removeAllRanges();
      this.#follower.toEnd();
      byId("history-scroll").focus();
      bench.changed();
    });
    onClick("earlier", signal, () => bench.act("read earlier work", () => {
      this.#follower.stop();
      return this.#log.readEarlier();
    }));
    // What the reader opens must not be scrolled away.
    list.addEventListener("click", ({ target }) => target instanceof Element && target.closest("details:not([open]) > summary") && this.#follower.stop(), { signal });
    byId("history-scroll").addEventListener("scroll", bench.changed, { signal, passive: true });
  }

  show() {
    const log = this.#log;
    if (this.#bench.listening) log.update(this.#bench.awake);
    this.#follower.around((held) => {
      if (!held) log.trim();
      this.#showSteps(held);
      byId("earlier").hidden = !log.earlier;
      byId("no-history").hidden = !log.loaded || log.items.length > 0 || log.earlier > 0;
      setText(byId("history-note"), log.problem ? `Could not read the history: ${log.problem}. Trying again.`
        : !log.loaded ? "Loading…" : log.morePending ? "More is queued behind these." : "");
    });
    byId("latest").hidden = this.#follower.following;
  }

  /** @param {boolean} held */
  #showSteps(held) {
    const { items } = this.#log;
    const before = this.#steps;
    this.#steps = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? new Step(this.#bench, item)]));
    before.forEach((step, key) => this.#steps.has(key) || step.end());
    const steps = [...this.#steps.values()];
    setChildren(list, steps, ({ item }) => keyOf(item), ({ element }) => element);

    const started = items.filter(({ stage }) => stage !== "queued").length;
    let ahead = items.findLast(({ stage, beside }) => stage === "running" && !beside) ?? items.findLast(({ stage }) => stage === "running");
    steps.forEach((step, i) => {
      const item = items[i];
      if (item.stage !== "queued" && (i >= started - opened || (item.stage === "running" && !item.beside))) step.offer(true);
      else if (!held && item.stage === "ended" && i < started - leftOpen) step.offer(false);
      step.show(item, ahead);
      if (item.stage === "queued" && !item.beside) ahead = item;
    });
  }
}
