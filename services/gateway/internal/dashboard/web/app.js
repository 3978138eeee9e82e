// The page once it has a token: joins the route and the data to the views.

import { Detail } from "./detail.js";
import { byId, setText } from "./dom.js";
import { Fleet } from "./fleet.js";
import { focusList } from "./list.js";
import { showOverview } from "./overview.js";
import { go, route } from "./route.js";
import { clip, moment, visible } from "./text.js";
import { Usage } from "./usage.js";

/** @import { Api } from "./api.js" */
/** @import { Route } from "./route.js" */

/** However fast events come, they are drawn at most once in this many milliseconds. */
const drawDelay = 100;

/**
 * Runs the page until signal aborts.
 * @param {Api} api
 * @param {AbortSignal} signal
 */
export function run(api, signal) {
  const fleet = new Fleet(api, drawSoon);
  const usage = new Usage(byId("tenant-usage"), api, "", signal, drawSoon);
  /** @type {Detail | undefined} */
  let detail;
  let timer = 0;
  // It stands still while the page is not live, since nothing is known of that time.
  let now = api.now();

  function drawSoon() {
    timer ||= setTimeout(draw, drawDelay);
  }

  function draw() {
    clearTimeout(timer);
    timer = 0;
    if (signal.aborted) return;
    if (fleet.link.live || !fleet.loaded) now = api.now();
    const view = route();
    view.session = fleet.grant?.session || view.session;
    const session = fleet.sessions.get(view.session);
    if (detail?.name !== session?.name || detail?.purged) {
      detail?.end();
      detail = session && fleet.grant && new Detail(api, fleet.grant, fleet, session, drawSoon);
    }
    fleet.seek(view.q, view.label);
    showFrame(fleet, view, now);
    showOverview(fleet, view, now);
    if (session) detail?.show(session, view.tab, fleet.link.live, now);
    else if (fleet.link.live && byId("unselected").checkVisibility()) usage.show();
  }

  function backToList() {
    go({ session: "", tab: "" });
    focusList();
  }

  addEventListener("hashchange", draw, { signal });
  byId("back").addEventListener("click", backToList, { signal });
  byId("show-usage").addEventListener("click", () => go({ session: "", tab: "usage" }), { signal });
  byId("label").addEventListener("focus", () => fleet.relist(), { signal });
  addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || document.querySelector("dialog[open], :popover-open")) return;
    if (event.target instanceof Element && event.target.matches("input, select, textarea")) return;
    if (event.key === "Escape") backToList();
    if (event.key !== "/") return;
    event.preventDefault();
    if (!byId("search").checkVisibility()) go({ session: "", tab: "" });
    byId("search").focus();
  }, { signal });
  const ticker = setInterval(() => document.hidden || drawSoon(), 1000);
  signal.addEventListener("abort", () => {
    clearInterval(ticker);
    detail?.end();
  });
  fleet.follow(signal);
  draw();
}

/**
 * @param {Fleet} fleet
 * @param {Route} view
 * @param {number} now
 */
function showFrame({ sessions, grant, link, loaded }, { session: chosen, tab }, now) {
  const [tone, connection] = link.live ? ["running", "Live"] : link.problem ? ["idle", "Reconnecting…"] : ["closed", "Connecting…"];
  byId("connection").dataset.tone = tone;
  setText(byId("connection"), connection);
  setText(byId("tenant"), grant?.tenant ?? "");
  setText(byId("outage"), link.problem && `Not live: ${link.problem}. ${loaded ? `This is how things stood at ${moment(now)}. ` : ""}Trying again.`);

  const { classList } = byId("app");
  classList.toggle("stale", loaded && !link.live);
  classList.toggle("single", Boolean(grant?.session));
  classList.toggle("chosen", Boolean(chosen) || tab === "usage");
  byId("show-usage").hidden = !grant || Boolean(grant.session);
  const known = sessions.has(chosen);
  byId("session").hidden = !known;
  byId("unselected").hidden = Boolean(chosen);
  byId("missing").hidden = !chosen || known || !loaded;
  setText(byId("missing-text"), `There is no session named ${visible(clip(chosen, 128))}. It appears here if an event opens it.`);
  document.title = known ? `${chosen} · Lullwake` : "Lullwake";
}
