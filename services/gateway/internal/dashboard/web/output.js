// What one piece of work printed, said and displayed: read from the past, and then live.

import { messageOf } from "./api.js";
import { button, el, save, setText } from "./dom.js";
import { gist } from "./entry.js";
import { Screen } from "./screen.js";
import { bytesOf, clip, counted, joined, size, visible } from "./text.js";

/** @import { CloudEvent, Stored } from "./api.js" */
/** @import { Bench } from "./bench.js" */
/** @import { Item } from "./worklog.js" */

/** Of more output than this, only the end is read. */
const maxRead = 512 << 10;
const maxSaid = 50;
const maxReply = 20_000;

/**
 * @param {Item} item
 * @param {CloudEvent} event
 */
const answers = ({ id, source, attempt }, event) =>
  event.causationid === id && event.causationsource === source && Number(event.causationsequence) === attempt;

/** @param {{text?: string, base64?: string}} data */
const printed = ({ text, base64 }) => text ?? bytesOf(base64 ?? "");

export class Output {
  /** Whether it has the result, after which nothing changes. */
  complete = false;

  #bench;
  #item;
  #ending = new AbortController();
  #screen;
  #note = el("p", { class: "caption hint" }, "Loading…");
  #said = el("ol", { class: "said" });
  #displays = el("div", { class: "displays" });
  #whole = button("Download all", () => this.#download(), { class: "link", hidden: "" });
  #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  /** @type {Stored[] | undefined} What came live while the past was being read. */
  #early = [];
  /** @type {Record<string, number>} Where each stream has got to. Output may be published twice. */
  #offsets = {};
  #sequence = 0;
  #heard = 0;
  #remark = "Loading…";

  /**
   * @param {Bench} bench
   * @param {Item} item
   */
  constructor(bench, item) {
    this.#bench = bench;
    this.#item = item;
    this.#screen = new Screen(bench.changed);
    this.element = el("div", { class: "output" }, el("div", { class: "remark" }, this.#note, this.#whole), this.#said, this.#screen.element, this.#displays);
    const signal = AbortSignal.any([bench.signal, this.#ending.signal]);
    signal.addEventListener("abort", () => this.#screen.end());
    bench.listen((stored) => answers(item, stored.event) && (this.#early ? this.#early.push(stored) : this.#take(stored)), signal);
    this.#readPast(signal).then(() => "", (error) => `Could not read the output: ${messageOf(error)}`).then((problem) => {
      if (this.#remark === "Loading…") this.#remark = problem;
      for (const stored of this.#early ?? []) this.#take(stored);
      this.#early = undefined;
      bench.changed();
    });
  }

  end() {
    this.#ending.abort();
  }

  draw() {
    if (!this.#ending.signal.aborted) this.#screen.draw();
    if (this.complete && !this.#early && this.#screen.drawn) this.end();
    this.#whole.hidden = !this.#screen.cut;
    setText(this.#note, joined(this.#screen.cut && "Only the end is shown.", this.#remark));
  }

  /** @param {AbortSignal} signal */
  async #readPast(signal) {
    const { api, name } = this.#bench;
    const { outputBytes = 0 } = this.#item;
    for await (const stored of this.#stored(outputBytes > maxRead ? { kind: "result" } : {}, signal)) {
      this.#take(stored);
      if (this.#heard <= maxRead) continue;
      this.#screen.restart();
      // The last events may be among those just cleared, so all that was taken is forgotten.
      [this.#heard, this.#sequence, this.#offsets] = [0, 0, {}];
      for (const decoder of Object.values(this.#decoders)) decoder.decode();
      for await (const late of await api.events(name, { kind: "output", last: "2", follow: "false" }, signal)) {
        if (answers(this.#item, late.event)) this.#take(late);
      }
      for await (const result of this.#stored({ kind: "result" }, signal)) this.#take(result);
      return;
    }
  }

  /**
   * @param {Record<string, string>} query
   * @param {AbortSignal} signal
   */
  async* #stored(query, signal) {
    const { id, source } = this.#item;
    for await (const stored of await this.#bench.api.events(this.#bench.name, { id, source, follow: "false", ...query }, signal)) {
      if (!answers(this.#item, stored.event)) continue;
      yield stored;
      if (stored.event.type === "dev.lullwake.result") return;
    }
  }

  /** @param {Stored} stored */
  #take({ sequence, event: { type, data } }) {
    if (sequence <= this.#sequence || this.complete) return;
    this.#sequence = sequence;
    if (type === "dev.lullwake.output") this.#print(data);
    else if (type === "dev.lullwake.file.change") this.#screen.write(`${visible(`${data.kind} ${data.path ?? ""}`)}\n`);
    else if (type === "dev.lullwake.result") this.#finish(data);
    else {
      this.#said.append(el("li", { class: "clip" }, el("b", {}, visible(type)), " ", visible(clip(gist(data), 400))));
      if (this.#said.childElementCount > maxSaid) this.#said.firstElementChild?.remove();
    }
  }

  /** @param {{stream: "stdout" | "stderr", offset: number, text?: string, base64?: string}} data */
  #print(data) {
    if (data.offset <= (this.#offsets[data.stream] ?? -1)) return;
    this.#offsets[data.stream] = data.offset;
    const piece = printed(data);
    this.#heard += piece.length;
    this.#screen.write(typeof piece === "string" ? piece : this.#decoders[data.stream].decode(piece, { stream: true }));
  }

  /** @param {any} result */
  #finish(result) {
    this.complete = true;
    const tails = (result.stdout ?? "") + (result.stderr ?? "");
    if (this.#heard === 0 && result.truncated && tails) this.#screen.restart();
    this.#screen.write(this.#heard === 0 ? tails : Object.values(this.#decoders).map((decoder) => decoder.decode()).join(""));
    if (result.error) this.#screen.write(`${[result.error.traceback || `${result.error.name}: ${result.error.value}`].flat().join("\n")}\n`);

    for (const { what, name, why } of result.kept ?? []) this.#said.append(el("li", {}, el("b", {}, visible(joined(`Kept ${what}`, name))), " ", visible(why)));
    for (const display of result.results ?? []) this.#displays.append(displayOf(display));
    if (result.reply !== undefined) this.#displays.append(el("p", { class: "reply" }, visible(clip(gist(result.reply), maxReply))));
    this.#remark = joined(
      result.capped && "The output passed its cap, and the rest was not kept.",
      result.resultsObject && `What it displayed takes ${size(result.resultsObject.size)}, and is not shown.`,
      result.snapshot, result.files !== undefined && counted(result.files, "file"), result.entries && counted(result.entries.length, "item"),
      result.size !== undefined && size(result.size), result.added !== undefined && `${size(result.added)} added`,
      result.stdout === "" && !tails && !result.error && !this.#displays.hasChildNodes() && "No output.");
  }

  #download() {
    return this.#bench.act("download the output", async () => {
      const pieces = [];
      for await (const { event } of this.#stored({}, this.#bench.signal)) {
        if (event.type === "dev.lullwake.output") pieces.push(new Blob([printed(event.data)]));
      }
      save(pieces, `${this.#bench.name}-output.log`);
    });
  }
}

/**
 * Shows only bitmaps and text: HTML and SVG are markup.
 * @param {Record<string, unknown>} forms By MIME type.
 */
function displayOf(forms) {
  const text = visible(clip(String(forms["text/plain"] ?? Object.keys(forms).join(", ")), maxReply));
  const type = ["image/png", "image/jpeg"].find((type) => typeof forms[type] === "string");
  return type ? el("img", { src: `data:${type};base64,${forms[type]}`, alt: clip(text, 200) }) : el("pre", { class: "reply" }, text);
}
