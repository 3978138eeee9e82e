// The chosen session.

import { Actions } from "./actions.js";
import { Bench } from "./bench.js";
import { button, byId, el, setChildren, setText } from "./dom.js";
import { go } from "./route.js";
import { groupOf } from "./session.js";
import { Tabs } from "./tabs.js";
import { duration, joined, moment, parseDuration, visible } from "./text.js";
import { showTimeline } from "./timeline.js";

/** @import { Api, Grant } from "./api.js" */
/** @import { Fleet } from "./fleet.js" */
/** @import { Session } from "./session.js" */

/** @type {Record<string, string | undefined>} */
const launches = { warm: "warm pool", cold: "cold start", resume: "resumed" };

export class Detail {
  /** Whether the session has been purged of what this still holds. */
  purged = false;

  #ending = new AbortController();
  #bench;
  #actions;
  #tabs;

  /**
   * @param {Api} api
   * @param {Grant} grant
   * @param {Fleet} fleet
   * @param {Session} session
   * @param {() => void} changed
   */
  constructor(api, grant, fleet, session, changed) {
    const name = (this.name = session.name);
    this.#bench = new Bench(api, grant, session, this.#ending.signal, changed);
    this.#actions = new Actions(this.#bench);
    this.#tabs = new Tabs(this.#bench);
    // Labels, timers and alarms change with no state event to say so.
    this.#bench.listen(({ event }) => event.type === "dev.lullwake.output" || fleet.refresh(name));
    this.#bench.listen(({ event }) => (this.purged ||= event.type === "dev.lullwake.result" && "kept" in event.data));
    // A suspend or close that has to wait causes no event at all.
    const poll = setInterval(() => fleet.sessions.get(name)?.state === "running" && fleet.refresh(name), 2000);
    this.#ending.signal.addEventListener("abort", () => clearInterval(poll));
  }

  end() {
    this.#ending.abort();
  }

  /**
   * @param {Session} session
   * @param {string} tab
   * @param {boolean} live
   * @param {number} now
   */
  show(session, tab, live, now) {
    const { state, reason, message } = session.change;
    const bench = this.#bench;
    const { problem, retryNow } = bench.journal.link;
    if (live && !bench.live) retryNow?.();
    Object.assign(bench, { session, live, now });
    setText(byId("name"), session.name);
    setText(byId("state"), visible(state));
    byId("state").dataset.tone = groupOf(state).id;
    byId("cause").dataset.tone = state === "failed" || reason?.endsWith("_lost") ? "failed" : "closed";
    setText(byId("cause"), message || state === "failed" ? visible([reason, message].filter(Boolean).join(": ")) : "");
    setText(byId("waiting"), state === "running" ? visible(waitText(session)) : "");
    setText(byId("feed-outage"), live && problem ? `Events and output are not live: ${problem}. Trying again.` : "");
    this.#actions.show();
    bench.showNotice();
    showLabels(session);
    showFacts(session, now);
    showAlarms(session, now);
    showTimeline(session, bench.journal.entries.state, now);
    this.#tabs.show(tab);
  }
}

/** @param {Session} session */
function waitText({ settings: { waitingFor } }) {
  if (!waitingFor) return "";
  const work = waitingFor.work.map(({ type, id, command }) => `${command ? `“${command}”` : type.replace("dev.lullwake.", "")} (id ${id})`);
  if (waitingFor.more) work.push(`${waitingFor.more} more`);
  return `A ${waitingFor.type.split(".").at(-1)}, and all that came after it, waits for ${work.join(", ")}.`;
}

/**
 * @param {Session["settings"]} settings
 * @param {number} now
 */
function closingText({ closesAt, maxAsleep }, now) {
  if (closesAt) return `in ${duration(Date.parse(closesAt) - now)}`;
  return maxAsleep ? `after ${duration(parseDuration(maxAsleep))} asleep` : "on request";
}

/** @param {Session} session */
function showLabels({ labels }) {
  setChildren(byId("labels"), labels, String,
    (label) => button(visible(label), () => go({ label }), { class: "clip", title: `Show sessions with ${visible(label)}` }));
}

/**
 * @param {Session} session
 * @param {number} now
 */
function showFacts({ settings, change }, now) {
  const open = groupOf(change.state).id !== "closed";
  const idle = parseDuration(settings.idleTimeout);
  const facts = Object.entries({
    Profile: settings.profile,
    "Idle timeout": open && (idle ? duration(idle) : "off"),
    "Dozes for": open && settings.dozeFor && duration(parseDuration(settings.dozeFor)),
    Suspends: change.state === "dozing" && settings.suspendsAt && `in ${duration(Date.parse(settings.suspendsAt) - now)}`,
    Closes: open && closingText(settings, now),
    Paused: open && settings.paused && "until Wake resumes it",
    Deadline: open && settings.deadline?.at && `${settings.deadline.then} in ${duration(Date.parse(settings.deadline.at) - now)}`,
    Moving: open && settings.moving,
    Launch: launches[change.launch ?? ""],
    Sandbox: change.sandbox,
    CPU: settings.resources?.cpu,
    Memory: settings.resources?.memory,
    Hostname: settings.hostname,
    Workspace: settings.ephemeral && "lasts only as long as the pod",
  }).filter(([, value]) => value);
  setChildren(byId("facts"), facts, ([name]) => name,
    ([name]) => el("div", {}, el("dt", { class: "caption" }, name), el("dd", {})),
    (fact, [, value]) => setText(fact.children[1], visible(String(value))));
}

/**
 * @param {Session} session
 * @param {number} now
 */
function showAlarms({ settings: { alarms = [] } }, now) {
  byId("alarms-section").hidden = alarms.length === 0;
  setChildren(byId("alarms"), alarms, ({ source, id }) => `${source} ${id}`,
    ({ name, id }) => el("li", {}, el("span", { class: "clip" }, visible(name || id)), el("span", { class: "muted" })),
    (item, alarm) => {
      const at = Date.parse(alarm.at);
      setText(item.children[1], joined(moment(at), at > now ? `in ${duration(at - now)}` : "due"));
    });
}
