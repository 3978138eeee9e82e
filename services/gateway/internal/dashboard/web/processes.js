// The Processes tab: what the runner has started and still runs.

import { button, byId, el, onClick, setChildren, setText } from "./dom.js";
import { Glance, obstacle } from "./glance.js";
import { Polled } from "./polled.js";
import { count, duration, joined, size, visible } from "./text.js";
import { keyOf } from "./worklog.js";

/** @import { Bench } from "./bench.js" */

/** @typedef {{id: string, source: string, kind: string, pid: number, command: string, cwd: string, startedAt: string}} Process */

export class Processes {
  #bench;
  /** @type {Glance<{processes: Process[], truncated?: boolean}>} */
  #listing;
  #sample;
  #work;
  #running = "";

  /** @param {Bench} bench */
  constructor(bench) {
    this.#bench = bench;
    this.#listing = new Glance(bench, (passive) => bench.ask("process.list", {}, passive));
    this.#sample = new Polled(() => bench.api.latestSample(bench.name, bench.signal), bench.changed, 5000);
    // No event tells that work has started beside other work. Unlike a listing, the history is read without a trace.
    this.#work = new Polled(() => bench.api.history(bench.name, { limit: 1 }, bench.signal), bench.changed, 2000);
    onClick("processes-wake", bench.signal, () => this.#listing.refresh(false));
    onClick("processes-refresh", bench.signal, () => this.#listing.refresh());
  }

  /** A terminal starts with no event. */
  revisit() {
    this.#listing.expire();
  }

  show() {
    const bench = this.#bench;
    const why = obstacle(bench, "exec");
    const frozen = bench.may("exec") && bench.session.state === "dozing";
    byId("processes-list").hidden = Boolean(why);
    byId("processes-away").hidden = !why;
    byId("processes-offer").hidden = !frozen;
    byId("processes-none").hidden = frozen || !bench.may("exec");
    setText(byId("processes-why"), why);
    for (const id of ["processes-wake", "processes-refresh"]) bench.allow(byId(id), "exec");
    if (why) return;

    this.#work.update();
    const running = (this.#work.value?.pending ?? []).filter(({ stage, type }) => stage === "running" && type !== "dev.lullwake.process.list").map(keyOf).join();
    if (running !== this.#running) this.#listing.expire();
    this.#running = running;
    this.#listing.update();
    const { value, problem } = this.#listing;
    const processes = value?.processes ?? [];
    setChildren(byId("processes"), processes, ({ pid, startedAt }) => `${pid} ${startedAt}`, (process) => this.#createRow(process),
      (row, { startedAt }) => setText(row.children[3], duration(bench.now - Date.parse(startedAt))));
    setText(byId("processes-note"), problem ? `Could not list them: ${problem}` : !value ? "Loading…" : processes.length === 0 ? "Nothing is running."
      : `${value.truncated ? "More are running. " : ""}What these have started in turn is not listed.`);

    this.#sample.update();
    const sample = this.#sample.value;
    setText(byId("processes-load"), !sample ? "" : joined(`CPU ${sample.cpuUsed.toFixed(2)} of ${count(sample.cpuTotal)}`,
      `memory ${size(sample.memoryUsed)} of ${size(sample.memoryTotal)}`, `disk ${size(sample.diskUsed)} of ${size(sample.diskTotal)}`));
  }

  /** @param {Process} process */
  #createRow({ id, source, kind, pid, command, cwd }) {
    /**
     * @param {string} label
     * @param {string} signal
     */
    const signalButton = (label, signal) => button(label, () => this.#bench.act(`send SIG${signal}`, async () => {
      await this.#bench.ask("process.signal", { id, source, signal });
      return `Sent SIG${signal} to ${pid}.`;
    }), { class: "link danger", title: `Send SIG${signal}`, "aria-label": `${label} ${pid}` });
    return el("tr", {},
      el("td", { class: "muted" }, String(pid)),
      el("td", { class: "wide" }, el("code", { class: "clip", title: visible(`${command}\nin ${cwd}`) }, visible(command))),
      el("td", { class: "muted spare" }, visible(kind)), el("td", { class: "number muted spare" }),
      el("td", { class: "number" }, ...(kind === "command" ? [signalButton("Stop", "TERM"), signalButton("Kill", "KILL")] : [])));
  }
}
