// All sessions at once: counts by state, the saving, and the filters over the list.

import { byId, el, setChildren, setText } from "./dom.js";
import { focusList, rewindList, showList } from "./list.js";
import { go, route } from "./route.js";
import { groupOf, groups } from "./session.js";
import { clip, count, counted, duration, percent, visible } from "./text.js";

/** @import { Fleet } from "./fleet.js" */
/** @import { Route } from "./route.js" */
/** @import { Session } from "./session.js" */

const search = byId("search", HTMLInputElement);
const labelChoice = byId("label", HTMLSelectElement);
const maxLabelChoices = 200;

/**
 * @param {Fleet} fleet
 * @param {Route} view
 * @param {number} now
 */
export function showOverview(fleet, view, now) {
  const all = [...fleet.sessions.values()];
  const words = view.q.toLowerCase().split(/\s+/).filter(Boolean);
  const found = all.filter((session) =>
    (!view.label || session.labels.includes(view.label)) && words.every((word) => session.searchable.includes(word)));
  const listed = found.filter((session) => !view.state || groupOf(session.state).id === view.state);
  listed.sort((a, b) => groupOf(a.state).rank - groupOf(b.state).rank || (a.name < b.name ? -1 : 1));

  showCounts(found, view.state, fleet.loaded);
  showSaving(found, now, fleet.loaded);
  showLabelChoices(all, view.label);
  if (search.value !== view.q) search.value = view.q;
  byId("loading").hidden = fleet.loaded || listed.length > 0;
  byId("no-sessions").hidden = !fleet.loaded || all.length > 0;
  byId("no-matches").hidden = !fleet.loaded || all.length === 0 || listed.length > 0;
  const share = listed.length < all.length ? `${count(listed.length)} of ` : "";
  setText(byId("shown"), share + counted(all.length, "session") + (fleet.loaded ? "" : " so far"));
  // A link's session has its place to scroll to only once all are listed.
  showList(listed, fleet.loaded ? view.session : "", now);
}

/**
 * @param {Session[]} sessions
 * @param {string} chosen
 * @param {boolean} loaded
 */
function showCounts(sessions, chosen, loaded) {
  const counts = tally(sessions, (session) => ["", groupOf(session.state).id]);
  setChildren(byId("groups"), [{ id: "", title: "All" }, ...groups], ({ id }) => id, ({ id, title }) => {
    const button = el("button", { "data-tone": id },
      el("span", { class: id ? "caption dot" : "caption" }, title), el("span", { class: "figure" }));
    button.addEventListener("click", () => filter({ state: route().state === id ? "" : id }));
    return button;
  }, (button, { id }) => {
    button.ariaPressed = String(id === chosen);
    button.children[1].classList.toggle("muted", !counts.has(id));
    setText(button.children[1], loaded ? count(counts.get(id) ?? 0) : "–");
  });
}

/**
 * @param {Session[]} sessions
 * @param {number} now
 * @param {boolean} loaded
 */
function showSaving(sessions, now, loaded) {
  const asleep = sessions.reduce((sum, session) => sum + session.asleep(now), 0);
  const withPod = sessions.reduce((sum, session) => sum + session.awake(now) + session.dozed(now), 0);
  const share = percent(loaded && asleep ? asleep / (asleep + withPod) : 0);
  setText(byId("saved"), loaded ? duration(asleep) : "–");
  setText(byId("saved-share"), loaded && asleep ? `${share} of ${duration(asleep + withPod)}` : "");
  byId("saved-meter").style.setProperty("--share", share);
  setText(byId("saved-sum"), `Over the ${counted(sessions.length, "session")} that the search and label leave: `
    + `${duration(asleep)} asleep, and ${duration(withPod)} with a pod.`);
}

/**
 * Offers the commonest labels. The search finds the others.
 * @param {Session[]} sessions
 * @param {string} chosen
 */
function showLabelChoices(sessions, chosen) {
  const commonest = [...tally(sessions, (session) => session.labels)].sort((a, b) => b[1] - a[1]).slice(0, maxLabelChoices);
  const labels = ["", chosen, ...commonest.map(([label]) => label)].sort();
  setChildren(labelChoice, labels, String, (label) => el("option", { value: label }, visible(clip(label, 60)) || "Any label"));
  if (labelChoice.value !== chosen) labelChoice.value = chosen;
}

/**
 * @param {Session[]} sessions
 * @param {(session: Session) => string[]} keysOf
 */
function tally(sessions, keysOf) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const session of sessions) {
    for (const key of keysOf(session)) counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
}

/** @param {Partial<Route>} change */
function filter(change) {
  rewindList();
  go(change);
}

search.addEventListener("input", () => filter({ q: search.value }));
search.addEventListener("keydown", (event) => {
  if (event.isComposing || (event.key !== "ArrowDown" && event.key !== "Enter")) return;
  event.preventDefault();
  focusList();
});
labelChoice.addEventListener("change", () => filter({ label: labelChoice.value }));
byId("clear").addEventListener("click", () => {
  filter({ q: "", label: "", state: "" });
  search.focus();
});
