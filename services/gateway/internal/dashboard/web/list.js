// The list of sessions: a listbox that holds only the rows in view.

import { byId, el, setChildren, setText } from "./dom.js";
import { go } from "./route.js";
import { groupOf } from "./session.js";
import { duration, joined, visible } from "./text.js";

/** @import { Session } from "./session.js" */

const list = byId("list");
const rows = byId("rows");
const spareRows = 6;

/** @type {{sessions: Session[], chosen: string, now: number}} */
let shown = { sessions: [], chosen: "", now: 0 };
// The keyboard's place is a name, so that it stays with its session when the order changes.
let cursor = "";

/**
 * @param {Session[]} sessions
 * @param {string} chosen
 * @param {number} now
 */
export function showList(sessions, chosen, now) {
  const moved = chosen !== shown.chosen;
  shown = { sessions, chosen, now };
  list.hidden = sessions.length === 0;
  rows.style.setProperty("--count", String(sessions.length));
  if (moved && chosen) cursor = chosen;
  if (moved) reveal(cursorIndex());
  draw();
}

/** Gives the list the keyboard, and brings its place into view. */
export function focusList() {
  list.focus();
  reveal(cursorIndex());
}

export const rewindList = () => list.scrollTo(0, 0);

const cursorIndex = () => Math.max(shown.sessions.findIndex((session) => session.name === cursor), 0);
const rowHeight = () => rows.offsetHeight / shown.sessions.length || Infinity;

function draw() {
  const { sessions } = shown;
  const height = rowHeight();
  const first = Math.max(Math.floor(list.scrollTop / height) - spareRows, 0);
  const end = Math.min(Math.ceil((list.scrollTop + list.clientHeight) / height) + spareRows, sessions.length);
  const indexes = Array.from({ length: end - first }, (_, i) => first + i);
  const at = cursorIndex();
  // The row that assistive technology is told about has to exist, even out of view.
  if (at < first) indexes.unshift(at);
  else if (at >= end && sessions.length > 0) indexes.push(at);
  setChildren(rows, indexes, (i) => sessions[i].name, (i) => createRow(sessions[i].name), (row, i) => fillRow(row, i, i === at));
  list.setAttribute("aria-activedescendant", sessions.length > 0 ? `row-${sessions[at].name}` : "");
}

/** @param {string} name */
function createRow(name) {
  const row = el("div", { id: `row-${name}`, class: "row", role: "option" },
    el("span", { class: "clip", title: name }, name), el("span", { class: "dot" }),
    el("span", { class: "clip caption" }), el("span", { class: "caption" }));
  row.addEventListener("click", () => go({ session: (cursor = name) }));
  return row;
}

/**
 * @param {HTMLElement} row
 * @param {number} index
 * @param {boolean} atCursor
 */
function fillRow(row, index, atCursor) {
  const session = shown.sessions[index];
  const [, state, about, since] = row.children;
  row.style.setProperty("--index", String(index));
  row.classList.toggle("cursor", atCursor);
  row.dataset.tone = groupOf(session.state).id;
  row.ariaSelected = String(session.name === shown.chosen);
  row.ariaPosInSet = String(index + 1);
  row.ariaSetSize = String(shown.sessions.length);
  setText(state, visible(session.state));
  setText(about, visible(joined(...session.labels.slice(0, 4)) || session.settings.profile));
  setText(since, `for ${duration(shown.now - session.changedAt)}`);
}

/** @param {number} index */
function reveal(index) {
  const height = rowHeight();
  if (height === Infinity) return;
  list.scrollTop = Math.min(Math.max(list.scrollTop, (index + 1) * height - list.clientHeight), index * height);
}

list.addEventListener("keydown", (event) => {
  const { sessions } = shown;
  if (event.altKey || event.ctrlKey || event.metaKey || sessions.length === 0) return;
  const page = Math.max(Math.floor(list.clientHeight / rowHeight()), 1);
  /** @type {Record<string, number | undefined>} */
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity, Enter: 0, " ": 0 };
  const step = steps[event.key];
  if (step === undefined) return;
  event.preventDefault();
  const index = Math.min(Math.max(cursorIndex() + step, 0), sessions.length - 1);
  cursor = sessions[index].name;
  reveal(index);
  draw();
  if (step !== 0) return;
  go({ session: cursor });
  if (event.key === "Enter") byId("name").focus();
});
list.addEventListener("scroll", draw, { passive: true });
new ResizeObserver(draw).observe(list);
