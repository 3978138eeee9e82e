// One item of the history: a line that says what it is, and under that what came of it.

import { button, el, setText } from "./dom.js";
import { gist } from "./entry.js";
import { Output } from "./output.js";
import { clip, duration, elapsed, isToday, joined, moment, visible } from "./text.js";

/** @import { Bench } from "./bench.js" */
/** @import { Item } from "./worklog.js" */

/** @type {Record<string, string | undefined>} */
const verbs = {
  "dev.lullwake.exec": "Run", "dev.lullwake.code.run": "Code", "dev.lullwake.code.end": "End code", "dev.lullwake.prompt": "Turn",
  "dev.lullwake.file.write": "Write", "dev.lullwake.file.edit": "Edit", "dev.lullwake.file.remove": "Remove", "dev.lullwake.file.move": "Move",
  "dev.lullwake.file.mkdir": "Mkdir", "dev.lullwake.file.read": "Read", "dev.lullwake.file.list": "List", "dev.lullwake.file.stat": "Stat",
  "dev.lullwake.file.watch": "Watch", "dev.lullwake.snapshot.create": "Snapshot", "dev.lullwake.snapshot.restore": "Roll back",
  "dev.lullwake.session.open": "Open", "dev.lullwake.session.wake": "Wake", "dev.lullwake.session.suspend": "Suspend",
  "dev.lullwake.session.close": "Close", "dev.lullwake.session.purge": "Purge", "dev.lullwake.cancel": "Cancel", "dev.lullwake.process.signal": "Signal",
};

/** @param {Item} item */
const verbOf = ({ type = "" }) => (Object.hasOwn(verbs, type) && verbs[type]) || "Event";

/** @param {Item} item */
const speaks = (item) => ["Run", "Code", "Turn", "Watch"].includes(verbOf(item));

/** @param {Item} item */
function textOf(item) {
  const { text = "" } = item;
  try {
    return visible(verbOf(item) === "Turn" ? gist(JSON.parse(text)) : text);
  } catch {
    return visible(text);
  }
}

/** @param {Item} item */
const senderOf = ({ actor, source }) => visible(actor?.name ? joined(actor.name, actor.claimed) : actor?.via === "sandbox" ? "its agent" : source);

/** @param {Item} item */
function verdictOf({ stage, outcome = "", exitCode }) {
  if (stage !== "ended") return stage === "running" ? ["waking", "running"] : ["idle", "queued"];
  const tone = outcome === "ok" ? "running" : outcome === "cancelled" ? "closed" : "failed";
  return [tone, exitCode !== undefined && (outcome === "ok" || outcome === "failed") ? `exit ${exitCode}` : visible(outcome)];
}

export class Step {
  #bench;
  #time = el("time", { class: "caption" });
  #verb = el("span", { class: "verb" });
  #text = el("code", { class: "clip" });
  #sender = el("span", { class: "clip caption sender" });
  #verdict = el("span", { class: "dot verdict" });
  #took = el("span", { class: "caption took" });
  #fullText = el("pre", { class: "asked", tabindex: "0" });
  #failure = el("p", { class: "failure" });
  #about = el("p", { class: "caption about" });
  #details = el("details", {},
    el("summary", {}, this.#time, this.#verb, this.#text, this.#sender, this.#verdict, this.#took),
    el("div", { class: "body" }, this.#fullText, this.#failure, this.#about));
  #waits = el("span", { class: "clip caption" });
  #cancel = button("Cancel", () => this.#stop(), { class: "link danger" });
  #pending = el("div", { class: "pending" }, this.#waits, this.#cancel);
  element = el("li", { class: "step" }, this.#details, this.#pending);

  /** @type {Output | undefined} */
  #output;
  #readIn = 0;
  /** Whether the reader has opened or closed it. */
  #chosen = false;
  /** @type {Item | undefined} */
  #described;

  /**
   * @param {Bench} bench
   * @param {Item} item
   */
  constructor(bench, item) {
    this.#bench = bench;
    this.item = item;
    this.#details.firstElementChild?.addEventListener("click", () => (this.#chosen = true));
    this.#details.addEventListener("toggle", bench.changed);
  }

  /** @param {boolean} open Counts only if there is something to see, and the reader has not chosen. */
  offer(open) {
    const { stage, outputBytes, message } = this.item;
    const worthIt = message || verbOf(this.item) === "Purge" || (verbOf(this.item) === "Run" && stage === "ended" ? outputBytes : speaks(this.item));
    if (!this.#chosen) this.#details.open = open && Boolean(worthIt);
  }

  /**
   * @param {Item} item
   * @param {Item | undefined} ahead What it waits for, if it is queued.
   */
  show(item, ahead) {
    const bench = this.#bench;
    this.item = item;
    if (this.#described !== item) this.#describe((this.#described = item));
    if (item.stage !== "ended") {
      setText(this.#took, duration(bench.now - Date.parse(item.startedAt ?? item.queuedAt ?? "") || 0));
      setText(this.#waits, item.stage === "running" ? (bench.session.state === "dozing" ? "Frozen until the session wakes" : item.beside ? "Runs beside the queue" : "Holds the queue")
        : ahead && !item.beside ? `Queued behind ${ahead.text ? `“${clip(textOf(ahead), 80)}”` : `a ${verbOf(ahead).toLowerCase()}`}`
        : bench.awake ? "About to start" : "Waits for the session to wake");
      const scope = item.type?.startsWith("dev.lullwake.file.") ? "files" : speaks(item) ? "exec" : "manage";
      bench.allow(this.#cancel, bench.may("manage") ? "manage" : scope);
    }
    this.#showOutput();
  }

  /** @param {Item} item */
  #describe(item) {
    const { stage, source, id, actor, startedAt, endedAt, queuedAt } = item;
    const time = Date.parse(startedAt ?? endedAt ?? queuedAt ?? "");
    const [text, [tone, verdict]] = [textOf(item), verdictOf(item)];
    this.element.dataset.stage = stage;
    this.#time.classList.toggle("dated", Number.isFinite(time) && !isToday(time));
    setText(this.#time, moment(time));
    setText(this.#verb, verbOf(item));
    setText(this.#text, text.replaceAll("\n", " ↵ ") || (item.type ? "" : visible(id)));
    this.#verdict.dataset.tone = tone;
    setText(this.#verdict, verdict);
    if (stage === "ended") setText(this.#took, startedAt ? elapsed(Date.parse(endedAt ?? "") - time) : "");
    setText(this.#fullText, text);
    setText(this.#failure, visible([item.reason, item.message].filter(Boolean).join(": ")));
    this.#failure.dataset.tone = tone;
    this.#sender.title = visible(joined(`id ${id}`, `source ${source}`, actor?.via && `by ${actor.via}`, actor?.address && `from ${actor.address}`));
    setText(this.#sender, senderOf(item));
    setText(this.#about, this.#sender.title);
    this.#pending.hidden = stage === "ended";
  }

  #showOutput() {
    const { listening, connections } = this.#bench;
    const wanted = this.#details.open && this.item.stage !== "queued" && this.item.outcome !== "rejected";
    // Some of it may have been missed while the stream was down.
    if (!wanted || (this.#readIn !== connections && !this.#output?.complete)) this.end();
    if (wanted && listening && !this.#output) {
      [this.#output, this.#readIn] = [new Output(this.#bench, this.item), connections];
      this.#failure.before(this.#output.element);
    }
    this.#output?.draw();
    this.#about.hidden = !this.#chosen;
    if (this.#details.open) this.#fullText.hidden = !this.item.text?.includes("\n") && this.#text.scrollWidth <= this.#text.clientWidth;
  }

  #stop() {
    const { id, source } = this.item;
    return this.#bench.act("cancel it", () => this.#bench.ask("cancel", { id, source }));
  }

  end() {
    this.#output?.end();
    this.#output?.element.remove();
    this.#output = undefined;
  }
}
