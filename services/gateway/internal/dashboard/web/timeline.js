// A session's life as a bar: tall where it had a pod, low where it had none.

import { byId, el, setChildren, setText } from "./dom.js";
import { groupOf, groups, hasPod } from "./session.js";
import { duration, joined, moment, percent, visible } from "./text.js";

/** @import { Entry } from "./entry.js" */
/** @import { Session } from "./session.js" */

/**
 * @param {Session} session
 * @param {Entry[]} changes Its latest state events, oldest first.
 * @param {number} now
 */
export function showTimeline(session, changes, now) {
  const from = session.openedAt;
  const closed = session.state === "closed";
  const to = Math.max(closed ? 0 : now, session.changedAt, from + 1);
  const points = changes
    .filter(({ time }) => time >= from && time < session.changedAt)
    .map(({ title, time }) => ({ state: title, time }));
  if (!closed) points.push({ state: session.state, time: session.changedAt });
  // Earlier events have expired or were not read. A gap of a moment is only the session opening.
  if ((points[0]?.time ?? to) - from > Math.max((to - from) / 100, 1000)) points.unshift({ state: "", time: from });
  const spans = points.map((point, i) => ({ ...point, length: (points[i + 1]?.time ?? to) - point.time }));

  const bar = byId("timeline");
  setChildren(bar, spans, ({ state, time }) => `${state} ${time}`,
    ({ state }) => el("div", { "data-tone": groupOf(state).id, class: hasPod(state) ? "pod" : state ? "" : "unknown" }),
    (span, { state, time, length }) => {
      span.style.left = `min(${(100 * (time - from)) / (to - from)}%, 100% - 2px)`;
      span.style.width = `${(100 * length) / (to - from)}%`;
      span.title = `${visible(state) || "history not loaded"} for ${duration(length)} from ${moment(time)}`;
    });

  const [awake, dozed, asleep] = [session.awake(now), session.dozed(now), session.asleep(now)];
  const totals = joined(`Awake ${duration(awake)}`, dozed && `dozing ${duration(dozed)}`, `asleep ${duration(asleep)}`,
    asleep && `${percent(asleep / (asleep + dozed + awake))} saved`);
  setText(byId("totals"), totals);
  bar.ariaLabel = `${totals}. The Events tab lists each change.`;
  setText(byId("timeline-from"), moment(from));
  setText(byId("timeline-to"), closed ? moment(to) : "now");
  const present = groups.filter((group) => spans.some(({ state }) => groupOf(state) === group));
  setChildren(byId("legend"), present, ({ id }) => id, ({ id, title }) => el("span", { class: "dot", "data-tone": id }, title));
}
