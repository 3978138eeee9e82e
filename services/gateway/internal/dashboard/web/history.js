// A session's two tabs: its events, newest first, and its output, newest last.

import { byId, el, setChildren, setText } from "./dom.js";
import { go, route } from "./route.js";
import { isToday, joined, moment, visible } from "./text.js";

/** @import { Entry } from "./entry.js" */
/** @import { Journal } from "./journal.js" */

const outputPanel = byId("output-panel");

/** @type {WeakMap<Element, string>} The unescaped text that an element shows. */
const printed = new WeakMap();

// Only scrolling back from followedTo ends this. A notice that takes room from the panel does not.
let following = true;
let followedTo = 0;

/**
 * @param {Journal} journal
 * @param {string} tab
 */
export function showHistory(journal, tab) {
  const chosen = tab === "output" ? "output" : "events";
  for (const name of ["events", "output"]) {
    const button = byId(`${name}-tab`);
    button.ariaSelected = String(name === chosen);
    button.tabIndex = name === chosen ? 0 : -1;
    byId(`${name}-panel`).hidden = name !== chosen;
  }
  following ||= chosen === "events";
  if (chosen === "events") return showEvents(journal);
  showOutput(journal);
  if (!following) return;
  outputPanel.scrollTop = outputPanel.scrollHeight;
  followedTo = outputPanel.scrollTop;
}

/** @param {Journal} journal */
function showEvents({ entries, partial, loaded }) {
  const events = [...entries.state, ...entries.result, ...entries.agent].sort((a, b) => b.sequence - a.sequence);
  setChildren(byId("events"), events, ({ sequence }) => String(sequence), ({ kind, time, title, tone, summary, work, body }) => {
    const heading = kind === "result" ? `result: ${title}` : title;
    const details = el("details", {}, el("summary", {},
      el("time", { class: isToday(time) ? "caption" : "caption dated" }, moment(time)),
      el("span", { class: `clip dot ${kind}`, "data-tone": tone }, heading),
      el("span", { class: "clip muted" }, joined(summary, kind === "result" && work))));
    details.addEventListener("toggle", () => details.append(el("pre", {}, body)), { once: true });
    return el("li", {}, details);
  });
  const cut = [...partial].some((kind) => kind !== "output");
  setText(byId("events-note"), note(loaded, events.length, cut, "events"));
}

/** @param {Journal} journal */
function showOutput({ entries, partial, loaded }) {
  const works = new Set(entries.output.map(({ work }) => work));
  const results = entries.result.filter(({ work }) => works.has(work));
  const ordered = [...entries.output, ...results].sort((a, b) => a.sequence - b.sequence);

  // Events that carry on one stream make one block, since a line may be split between them.
  /** @type {{key: string, entry: Entry, part: "heading" | "text" | "result", text: string}[]} */
  const blocks = [];
  for (const entry of ordered) {
    const last = blocks.at(-1);
    const sameWork = last?.entry.work === entry.work;
    if (!sameWork) blocks.push({ key: `heading ${entry.sequence}`, entry, part: "heading", text: joined(moment(entry.time), entry.work) });
    const key = String(entry.sequence);
    if (entry.kind === "result") blocks.push({ key, entry, part: "result", text: joined(entry.title, entry.summary) });
    else if (sameWork && last.part === "text" && last.entry.title === entry.title) last.text += entry.body;
    else blocks.push({ key, entry, part: "text", text: entry.body });
  }
  setChildren(byId("output"), blocks, ({ key }) => key, ({ entry, part }) => {
    if (part === "heading") return el("h4", { class: "clip caption" });
    if (part === "result") return el("p", { class: "clip caption dot", "data-tone": entry.tone });
    return el("pre", entry.title === "stderr" ? { class: "stderr", title: "stderr" } : {});
  }, (block, { text }) => {
    if (printed.get(block) !== text) block.textContent = visible(text);
    printed.set(block, text);
  });
  setText(byId("output-note"), note(loaded, blocks.length, partial.has("output"), "output"));
}

/**
 * @param {boolean} loaded
 * @param {number} shown
 * @param {boolean} cut
 * @param {string} what
 */
function note(loaded, shown, cut, what) {
  if (!loaded) return "Loading…";
  if (shown === 0) return `No stored ${what}.`;
  return cut ? `Showing the latest ${what}. For the rest, run: lullwake events ${route().session}` : "";
}

outputPanel.addEventListener("scroll", () => {
  // The page's own scrolling is announced a frame late, when the end may have moved on.
  if (following && outputPanel.scrollTop >= followedTo) return;
  following = outputPanel.scrollHeight - outputPanel.scrollTop - outputPanel.clientHeight < 24;
  followedTo = outputPanel.scrollTop;
}, { passive: true });
byId("events-tab").addEventListener("click", () => go({ tab: "" }));
byId("output-tab").addEventListener("click", () => go({ tab: "output" }));
byId("tabs").addEventListener("keydown", (event) => {
  if (event.altKey || (event.key !== "ArrowLeft" && event.key !== "ArrowRight")) return;
  const other = byId(route().tab === "output" ? "events-tab" : "output-tab");
  other.click();
  other.focus();
});
