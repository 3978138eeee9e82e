// Usage as a chart, of the tenant or of one session: time with a pod, and commands.

import { messageOf } from "./api.js";
import { button, el, save, setChildren, setText } from "./dom.js";
import { Polled } from "./polled.js";
import { go } from "./route.js";
import { count, counted, duration, joined, size } from "./text.js";

/** @import { Api } from "./api.js" */

/**
 * @typedef {{awakeSeconds: number, dozingSeconds: number, commands: number, storedBytes: number}} Figures
 * @typedef {{total: Figures, rows: (Figures & {start?: string, session?: string})[]}} Report
 * @typedef {typeof periods[number]} Period
 */

const clock = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const periods = [
  { title: "Hour", steps: 60, step: 60_000, format: clock },
  { title: "Day", steps: 24, step: 3_600_000, format: clock },
  { title: "30 days", steps: 30, step: 86_400_000, format: calendar },
];
const nothing = { awakeSeconds: 0, dozingSeconds: 0, commands: 0, storedBytes: 0 };
const maxRanked = 8;

/** @param {Figures} figures */
const withPod = ({ awakeSeconds, dozingSeconds }) => awakeSeconds + dozingSeconds;
/** @param {number} seconds */
const time = (seconds) => duration(seconds * 1000);

let period = periods[1];

export class Usage {
  #api;
  #session;
  #signal;
  #report;
  #periods = el("div", { class: "segments", role: "group", "aria-label": "Period" });
  #totals = el("dl", { class: "totals" });
  #bars = el("div", { class: "bars", role: "slider", tabindex: "0", "aria-label": "Usage over time", "aria-valuemin": "1", "aria-valuenow": "1" });
  #scale = [el("span", {}), el("span", {})];
  #axis = el("div", { class: "axis caption" });
  #reading = el("p", { class: "caption reading" });
  #ranking = el("ol", { class: "ranking", "aria-label": "Sessions with the most pod time" });
  #note = el("p", { class: "note" });
  /** The step that is pointed at, counted back from the latest. */
  #back = 0;

  /**
   * @param {HTMLElement} root
   * @param {Api} api
   * @param {string} session Empty for the tenant.
   * @param {AbortSignal} signal
   * @param {() => void} changed
   */
  constructor(root, api, session, signal, changed) {
    this.#api = api;
    this.#session = session;
    this.#signal = signal;
    this.#report = new Polled(() => this.#read(), changed, 15_000);
    this.#periods.append(...periods.map((choice) => button(choice.title, () => {
      [period, this.#back] = [choice, 0];
      this.#report.expire();
    })));
    root.replaceChildren(
      el("div", { class: "toolbar" }, this.#periods, el("div", { class: "actions" }, button("Download CSV", () => this.#download()))),
      el("div", { class: "usage" }, this.#totals,
        el("figure", { class: "chart" }, el("div", { class: "scale caption", "aria-hidden": "true" }, ...this.#scale), this.#bars, this.#axis, this.#reading),
        this.#ranking),
      this.#note);
    this.#bars.addEventListener("pointermove", ({ clientX }) => {
      const { right, width } = this.#bars.getBoundingClientRect();
      this.#point(Math.floor(((right - clientX) / width) * this.#bars.childElementCount));
    });
    this.#bars.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: 1, ArrowRight: -1, Home: Infinity, End: -Infinity }[event.key];
      if (!step || event.altKey) return;
      event.preventDefault();
      this.#point(this.#back + step);
    });
  }

  /** @param {number} back */
  #point(back) {
    this.#back = Math.min(Math.max(back, 0), this.#bars.childElementCount - 1);
    this.show();
  }

  #query() {
    const from = (Math.floor(this.#api.now() / period.step) - period.steps + 1) * period.step;
    return { from: new Date(from).toISOString(), ...(this.#session && { session: this.#session }) };
  }

  async #read() {
    const [query, { step, steps, format }] = [this.#query(), period];
    const [{ total, rows }, bySession] = await Promise.all([
      this.#api.usage({ ...query, by: "tenant", step: `${step / 60_000}m` }, this.#signal),
      this.#session ? undefined : this.#api.usage(query, this.#signal),
    ]);
    const found = new Map(rows.map((row) => [Date.parse(row.start ?? ""), row]));
    const buckets = Array.from({ length: steps }, (_, i) => Date.parse(query.from) + i * step)
      .map((start) => ({ ...(found.get(start) ?? nothing), label: format.format(start) }));
    return { total, buckets, ranked: bySession?.rows.toSorted((a, b) => withPod(b) - withPod(a)).slice(0, maxRanked) ?? [] };
  }

  async #download() {
    try {
      save([await this.#api.usageTable(this.#query())], `usage${this.#session && `-${this.#session}`}.csv`);
    } catch (error) {
      this.#report.problem = messageOf(error);
    }
  }

  show() {
    this.#report.update();
    const { value, problem } = this.#report;
    periods.forEach((choice, i) => (this.#periods.children[i].ariaPressed = String(choice === period)));
    setText(this.#note, problem ? `Could not read the usage: ${problem}` : value ? "" : "Loading…");
    /** @type {HTMLElement} */ (this.#totals.parentElement).hidden = !value;
    if (!value) return;

    const { total, buckets, ranked } = value;
    const totals = [
      ["running", "Awake", time(total.awakeSeconds)], ["dozing", "Dozing", time(total.dozingSeconds)],
      ["asleep", "Commands", count(total.commands)], ["", "Snapshots added", size(total.storedBytes)],
    ];
    setChildren(this.#totals, totals, ([, name]) => name,
      ([tone, name]) => el("div", { "data-tone": tone }, el("dt", { class: tone ? "caption dot" : "caption" }, name), el("dd", { class: "figure" })),
      (figure, [, , text]) => setText(figure.children[1], text));
    this.#showChart(buckets);
    setChildren(this.#ranking, ranked, ({ session = "" }) => session,
      ({ session = "" }) => el("li", {}, button(session, () => go({ session, tab: "usage" }), { class: "link clip" }),
        el("span", { class: "meter", "aria-hidden": "true" }), el("span", { class: "caption" })),
      (row, figures) => {
        row.style.setProperty("--share", `${(100 * withPod(figures)) / (withPod(ranked[0]) || 1)}%`);
        setText(row.children[2], joined(time(withPod(figures)), counted(figures.commands, "command")));
      });
  }

  /** @param {(Figures & {label: string})[]} buckets */
  #showChart(buckets) {
    const [tallest, busiest] = [Math.max(...buckets.map(withPod), 1), Math.max(...buckets.map(({ commands }) => commands), 1)];
    const at = Math.max(buckets.length - 1 - this.#back, 0);
    setText(this.#scale[0], `Pod time, up to ${time(tallest)}`);
    setText(this.#scale[1], `Commands, up to ${count(busiest)}`);
    setChildren(this.#bars, [...buckets.keys()], String,
      () => el("div", {}, ...["dozing", "running", "asleep"].map((tone) => el("i", { "data-tone": tone }))),
      (bar, i) => {
        const { awakeSeconds, dozingSeconds, commands } = buckets[i];
        // Anything at all shows as a sliver.
        for (const [name, share] of Object.entries({ awake: awakeSeconds / tallest, dozing: dozingSeconds / tallest, commands: commands / busiest })) {
          bar.style.setProperty(`--${name}`, String(share && Math.max(share, 0.015)));
        }
        bar.classList.toggle("pointed", i === at);
      });
    const ticks = [0, 1, 2, 3].map((third) => buckets[Math.round(((buckets.length - 1) * third) / 3)].label);
    setChildren(this.#axis, ticks, String, (label) => el("span", {}, label));
    const { label, awakeSeconds, dozingSeconds, commands } = buckets[at];
    const reading = joined(label, `awake ${time(awakeSeconds)}`, `dozing ${time(dozingSeconds)}`, counted(commands, "command"));
    setText(this.#reading, reading);
    Object.assign(this.#bars, { ariaValueMax: String(buckets.length), ariaValueNow: String(at + 1), ariaValueText: reading });
  }
}
