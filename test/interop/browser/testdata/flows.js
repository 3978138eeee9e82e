import assert from "node:assert/strict";
import { call, checkAccessible, eventually, lists, open, post, press, scenario, send, shows, step, tabTo } from "./rig.js";

// Each scenario goes on with the sessions that the one before has left.

scenario("sessions appear as they open, and can be counted, searched and filtered", async (page) => {
  await open(page);
  await shows(page, "#no-sessions h2", "No sessions yet");
  await Promise.all([
    send("alpha", "session.open", { labels: { team: "search" } }),
    send("beta", "session.open", { labels: { team: "search and rescue" } }),
  ]);
  await lists(page, ["alpha", "beta"]);
  await send("alpha", "exec", { command: "echo kept; echo warned >&2" });
  await send("alpha", "session.suspend");
  await lists(page, ["beta", "alpha"]);
  await shows(page, "#groups", "All2Running0Idle1Waking0Dozing0Asleep1Failed0Closed0");

  await page.getByRole("button", { name: "Asleep" }).click();
  await lists(page, ["alpha"]);
  await page.getByRole("searchbox").fill("RESCUE");
  await page.getByRole("button", { name: "Clear filters" }).click();
  await page.getByRole("searchbox").fill("RESCUE");
  await lists(page, ["beta"]);
  await page.getByRole("searchbox").fill("");
  await page.getByRole("combobox").selectOption("team=search");
  await lists(page, ["alpha"]);
  await page.reload();
  await shows(page, "#shown", "1 of 2 sessions");
});

scenario("a link opens a sleeping session, and looking does not wake it", async (page) => {
  const before = await call("sessions/alpha");
  /** @type {Set<string>} */
  const methods = new Set();
  page.on("request", (request) => methods.add(request.method()));
  await open(page, "session=alpha");
  await shows(page, ".screen", "kept\nwarned");
  assert.equal(new URL(page.url()).hash, "#session=alpha");
  await page.getByRole("tab", { name: "Events" }).click();
  await shows(page, "#events li:last-child .dot", "starting");
  assert.equal(await page.locator("#timeline > :first-child").getAttribute("class"), "pod");
  assert.match(await page.locator("#timeline > :last-child").getAttribute("title") ?? "", /^suspended for/);
  await shows(page, "#saved", /^[1-9]/);
  await checkAccessible(page);
  assert.deepEqual([...methods], ["GET"]);
  assert.deepEqual(await call("sessions/alpha"), before);
});

scenario("a narrow window shows one pane at a time", async (page) => {
  const fits = async () => assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
  await page.setViewportSize({ width: 340, height: 700 });
  await open(page);
  await fits();
  await page.locator("#row-alpha").click();
  await shows(page, "#name", "alpha");
  await fits();
  assert.equal(await page.getByRole("listbox").isVisible(), false);
  await page.goBack();
  await page.getByRole("listbox").waitFor();
});

scenario("the keyboard alone wakes, suspends and closes a session", async (page) => {
  await open(page);
  await press(page, "/", "a", "ArrowDown", "ArrowDown", "Enter");
  await shows(page, "#name:focus", "alpha");

  await tabTo(page, "#wake");
  await press(page, "Enter");
  await shows(page, "#state", "idle");
  await send("alpha", "session.wake", { after: "1h", name: "check the build" });
  await shows(page, "#alarms", /^check the build.* · in 5\dm/);
  await tabTo(page, "#suspend");
  await press(page, "Space");
  await shows(page, "#state", "suspended");
  await tabTo(page, "#history-tab");
  await press(page, "ArrowLeft");
  await shows(page, "#events li:last-child .dot", "starting");

  await tabTo(page, "#close");
  await press(page, "Enter");
  await shows(page, "#confirm h2", "Close alpha?");
  await press(page, "Enter");
  await shows(page, "#close:focus", "Close…");
  await send("alpha", "session.suspend"); // It would be refused behind a close.
  await press(page, "Enter", "Tab", "Enter");
  await shows(page, "#state", "closed");
  await page.locator("#answer").waitFor({ state: "hidden" });

  await press(page, "Escape", "Home", "Enter");
  await shows(page, "#name", "beta");
});

scenario("a forced close cancels running work, whose output was live", async (page) => {
  await open(page, "session=beta");
  await post("beta", "exec", { command: "echo begun; sleep 600" });
  await shows(page, ".screen", "begun");
  await page.getByRole("button", { name: "Suspend" }).click();
  await shows(page, "#answer", /^Asked it to suspend/);
  await shows(page, "#waiting", /^A suspend, and all that came after it, waits for “echo begun; sleep 600” \(id /);
  await page.getByRole("button", { name: "Close…" }).click();
  await page.getByRole("checkbox").check();
  await page.getByRole("button", { name: "Close session" }).click();
  await shows(page, `${step("echo begun")} .verdict`, "cancelled");
  await eventually(async () => assert.equal((await call("sessions/beta")).state, "closed"));
});

scenario("a session that cannot start comes first, and says why", async (page) => {
  await open(page, "session=gamma&tab=events");
  await shows(page, "#missing h2", "No such session");
  // The local provider has no volumes to give.
  await post("gamma", "session.open", { volumes: [{ name: "data", size: "1Gi" }] });
  await shows(page, "#state", "failed");
  await shows(page, "#cause", /^start_failed: .*volumes need Kubernetes/);
  await shows(page, "#events li:has(.result) summary", /result: rejected.*start_failed/);
  await lists(page, ["gamma", "alpha", "beta"]);
});

scenario("a session says when it will close", async (page) => {
  await send("delta", "session.open");
  await open(page, "session=delta");
  await shows(page, "#facts", /Closeson request/);
  await send("delta", "session.open", { maxAsleep: "3h" });
  await shows(page, "#facts", /Closesafter 3h asleep/);
  await send("delta", "session.suspend");
  await shows(page, "#facts", /Closesin (3h|2h 5\dm)/);
});

scenario("a session dozes, says until when, and is woken", async (page) => {
  await send("epsilon", "session.open", { dozeFor: "3h" });
  await open(page, "session=epsilon");
  await page.getByRole("button", { name: "Doze", exact: true }).click();
  await shows(page, "#state", "dozing");
  await shows(page, "#facts", /Dozes for3hSuspendsin (3h|2h 5\dm)/);
  await shows(page, "#groups", /Dozing1/);
  await shows(page, "#totals", /dozing/);
  assert.match(await page.locator("#timeline > [data-tone=dozing]").getAttribute("title") ?? "", /^dozing for/);
  await checkAccessible(page);
  await page.getByRole("button", { name: "Wake", exact: true }).click();
  await shows(page, "#state", "idle");
});

scenario("a new label is found at once, and one that has changed no longer is", async (page) => {
  await open(page, "session=epsilon");
  await send("delta", "session.open", { labels: { ticket: "OPS-41" } });
  await page.getByRole("searchbox").fill("ops-41");
  await lists(page, ["delta"]);
  await send("delta", "session.open", { labels: { ticket: "OPS-42" } });
  await lists(page, []);
  await page.getByRole("searchbox").fill("");
  await send("delta", "session.open", { labels: { owner: "ana" } });
  await page.getByRole("combobox").focus();
  await page.getByRole("combobox").selectOption("owner=ana");
  await lists(page, ["delta"]);
});

scenario("a refusal goes with the next Wake, or once someone else has woken the session", async (page) => {
  const refusedWake = async () => {
    await send("delta", "session.suspend");
    await shows(page, "#state", "suspended");
    await page.route("**/delta/events*", (route) => route.fulfill({ status: 429, json: { code: "input_full", detail: "it is full" } }), { times: 1 });
    await page.locator("#wake").click();
    await shows(page, "#answer", "Could not wake: it is full");
  };
  await open(page, "session=delta&tab=events");
  await eventually(async () => assert.equal(await page.locator("#events-note").textContent(), ""));
  for (const wake of [() => page.locator("#wake").click(), () => send("delta", "session.wake")]) {
    await refusedWake();
    await wake();
    await shows(page, "#state", "idle");
    await page.locator("#answer").waitFor({ state: "hidden" });
  }
}, /status of 429/);
