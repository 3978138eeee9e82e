import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after } from "node:test";
import { call, checkAccessible, eventually, gateway, open, post, press, scenario, send, shows, step, tabTo } from "./rig.js";

/** @import { Page } from "playwright-core" */

const tabs = ["History", "Terminal", "Files", "Processes", "Ports", "Snapshots", "Usage", "Events"];

/**
 * @param {Page} page
 * @param {string} name
 */
const click = (page, name) => page.getByRole("button", { name, exact: true }).click();

/**
 * Chooses a tab, and waits until it has what it shows.
 * @param {Page} page
 * @param {string} name
 */
async function visit(page, name) {
  await page.getByRole("tab", { name }).click();
  await page.getByRole("tabpanel", { name }).getByText("Loading…").first().waitFor({ state: "hidden" });
}

/**
 * @param {string} session
 * @param {string} command
 */
const stdout = async (session, command) => (await call(`sessions/${session}/exec`, { command })).stdout;

scenario("a terminal runs a shell, outlives a reload, and lets the keyboard out", async (page) => {
  await send("bench", "session.open", { dozeFor: "1h" });
  await open(page, "session=bench&tab=terminal");
  await tabTo(page, "#terminal-open");
  await press(page, "Enter");
  await shows(page, "#terminal-status", "Connected");
  await page.keyboard.type("kept=$((6*7)); printf '\\033[38;2;255;160;0mrgb%s\\033[32m ansi%s\\033[0m\\n' $kept $kept\n");
  /** @param {string} text */
  const colourOf = (text) => page.locator(".xterm-rows").getByText(text).evaluate((span) => getComputedStyle(span).color);
  await eventually(async () => assert.deepEqual([await colourOf("rgb42"), await colourOf("ansi42")], ["rgb(255, 160, 0)", "rgb(95, 217, 164)"]));
  await press(page, "Escape", "Control+c", "Control+]");
  await shows(page, "#terminal-tab:focus", "Terminal");

  // A query is answered once, and not again when it is replayed.
  await page.locator(".xterm-screen").click();
  await page.keyboard.type("printf '\\033[6n\\033[c'; read -rsd c; echo asked$kept; read -r line; echo \"got<$line>${#line}\"\n");
  await shows(page, ".xterm-rows", /asked42/);
  await page.reload();
  await click(page, "Open a terminal");
  await shows(page, ".xterm-rows", /rgb42.*asked42/);
  await page.keyboard.type("mine\n");
  await shows(page, ".xterm-rows", /got<mine>4/);
  await click(page, "Doze");
  await shows(page, "#terminal-status", "Disconnected, because the session is dozing.");
  await click(page, "Wake and connect");
  await shows(page, "#terminal-status", "Connected");
  await page.keyboard.type("exit $kept\n");
  await shows(page, "#terminal-status", "The shell has ended, with exit code 42.");
});

scenario("files are browsed, viewed, uploaded and downloaded, beside a busy queue", async (page) => {
  await stdout("bench", "mkdir -p './~' && echo inside > './~/a b#?.txt' && ln -s './~' link");
  await post("bench", "exec", { command: "sleep 600" }, { id: "hog" });
  await open(page, "session=bench&tab=files");
  await click(page, "link");
  await shows(page, "#crumbs", "Workspacelink");
  await click(page, "Workspace");
  await tabTo(page, "#files button:text-is('~/')");
  await press(page, "Enter");
  await tabTo(page, "#files button:text-is('a b#?.txt')");
  await press(page, "Enter");
  await shows(page, "#viewer-text", "inside\n");
  await checkAccessible(page);
  await press(page, "Escape");

  const buffer = randomBytes(300_000);
  const upload = () => page.locator("#picker").setInputFiles({ name: "naïve 100%.bin", mimeType: "text/html", buffer });
  await upload();
  await shows(page, "#answer", "Uploaded naïve 100%.bin.");
  const [download] = await Promise.all([page.waitForEvent("download"), click(page, "Download naïve 100%.bin")]);
  assert.deepEqual(await readFile(await download.path()), buffer);
  await upload();
  await shows(page, "#confirm-title", "Replace naïve 100%.bin?");
  await click(page, "Cancel");
  await checkAccessible(page);
});

scenario("an upload asks before it replaces a file that the listing lacks", async (page) => {
  await stdout("unlisted", "echo theirs | tee second > third");
  // The listing never comes.
  await page.route("**/events*", (route) => (route.request().postData()?.includes("file.list") ? route.fulfill({ json: {} }) : route.fallback()));
  await open(page, "session=unlisted&tab=files");
  /** @param {string[]} names */
  const upload = (...names) => page.locator("#picker").setInputFiles(names.map((name) => ({ name, mimeType: "text/plain", buffer: Buffer.from("mine\n") })));
  await shows(page, "#files-note", "Loading…");
  await upload("new", "second", "third");
  await shows(page, "#confirm-title", "Replace second?");
  await click(page, "Cancel");
  await shows(page, "#answer", "Uploaded 1 of 3 files.");
  assert.equal(await stdout("unlisted", "cat new second third"), "mine\ntheirs\ntheirs\n");
  await upload("second", "third");
  await page.getByLabel("Do not ask about the 1 file after it").check();
  await click(page, "Replace");
  await shows(page, "#answer", "Uploaded 2 files.");
  assert.equal(await stdout("unlisted", "cat second third"), "mine\nmine\n");
});

scenario("an upload that is cut short by leaving the session says so", async (page) => {
  await open(page, "session=unlisted&tab=files");
  await page.route(/\/files\/\?.*early/, async (route) => {
    await page.locator("#show-usage").click();
    await route.fallback();
  });
  await page.getByRole("button", { name: "Upload…", disabled: false }).waitFor();
  await page.locator("#picker").setInputFiles(["early", "late", "later"].map((name) => ({ name, mimeType: "text/plain", buffer: Buffer.from("mine\n") })));
  await shows(page, "#unsent-text", "You left unlisted with 1 of 3 files uploaded. The upload stopped at late.");
  assert.equal(await stdout("unlisted", "cat early; find . -name 'late*'"), "mine\n");
  await page.locator("#unsent-dismiss").click();
  await page.locator("#unsent").waitFor({ state: "hidden" });
});

scenario("the running processes are listed, and one is stopped", async (page) => {
  await open(page, "session=bench&tab=processes");
  await shows(page, "#processes code", "sleep 600");
  await shows(page, "#processes-load", /^CPU .* memory .* disk /);
  await checkAccessible(page);
  await page.getByRole("button", { name: /^Stop / }).click();
  await shows(page, "#processes-note", "Nothing is running.");
  assert.equal((await call("sessions/bench/work/hog?source=test")).exitCode, 143);
});

scenario("processes and files that come with no event are shown all the same", async (page) => {
  await post("quiet", "exec", { command: "touch first; sleep 600", background: true });
  await open(page, "session=quiet&tab=processes");
  await shows(page, "#processes code", "touch first; sleep 600");
  // The page has by then read all that the session's start gave it cause to.
  await shows(page, "#processes td:nth-child(4)", /^([5-9]|\d\d)s|m/);
  await post("quiet", "exec", { command: "sleep 601", background: true });
  await shows(page, "#processes tr:has-text('601') code", "sleep 601");

  await visit(page, "Terminal");
  await click(page, "Open a terminal");
  await shows(page, "#terminal-status", "Connected");
  await visit(page, "Files");
  await shows(page, "#files .entry", "first");
  await visit(page, "Terminal");
  await page.locator(".xterm-screen").click();
  await page.keyboard.type("mv first second; echo moved$?\n");
  await shows(page, ".xterm-rows", /moved0/);
  await visit(page, "Files");
  await shows(page, "#files .entry", "second");
  await send("quiet", "session.close", { force: true });
});

scenario("a port opens in a window of its own, and a lasting link is revoked", async (page) => {
  // Local sandboxes share loopback, so this process can be their server.
  const server = createServer((request, response) => response.end(`you asked ${request.headers.host} for ${request.url}`));
  await once(server.listen(0, "127.0.0.1"), "listening");
  after(() => server.close().closeAllConnections());
  await open(page, "session=bench&tab=ports");
  await page.getByLabel("Port", { exact: true }).fill(String(/** @type {import("node:net").AddressInfo} */ (server.address()).port));
  await page.getByLabel("Path").fill("/docs");
  const [app] = await Promise.all([page.context().waitForEvent("page"), press(page, "Enter")]);
  await shows(app, "body", /^you asked localhost:\d+ for \/docs$/);
  assert.equal(await app.evaluate(() => window.opener), null);
  assert.notEqual(new URL(app.url()).origin, gateway);

  await page.getByLabel("As localhost").uncheck();
  await page.getByRole("button", { name: "Make a lasting link" }).hover();
  // The second click of a double click may come after the first is done.
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    await page.locator("#links li").first().waitFor();
  }
  await shows(page, "#links li", /^Port \d+Shared /);
  const url = (await page.locator("#port-link").getAttribute("href")) ?? "";
  assert.equal((await app.goto(url))?.status(), 200);
  await shows(app, "body", `you asked ${new URL(url).host} for /docs`);
  assert.equal((await call("sessions/bench/links")).links.length, 1);
  await checkAccessible(page);
  await page.getByRole("button", { name: /^Revoke Port/ }).click();
  await click(page, "Revoke");
  await page.locator("#links li").waitFor({ state: "detached" });
  assert.equal((await app.goto(url))?.status(), 401);
});

scenario("a snapshot is taken, rolled back to, forked from and deleted", async (page) => {
  await stdout("bench", "echo good > state");
  await open(page, "session=bench&tab=snapshots");
  await page.getByLabel("Name", { exact: true }).fill("no spaces");
  await press(page, "Enter");
  await shows(page, "#answer", /^Could not take a snapshot: .*"no spaces" must be/);
  await page.getByLabel("Name", { exact: true }).fill("good");
  await press(page, "Enter");
  await shows(page, "#snapshots b", "good");
  await checkAccessible(page);

  await stdout("bench", "echo bad > state");
  await click(page, "Roll back to good");
  await click(page, "Roll back");
  await shows(page, "#answer", "Rolled back to good.");
  assert.equal(await stdout("bench", "cat state"), "good\n");

  await click(page, "Fork from good");
  await page.keyboard.type("twin\n");
  await shows(page, "#name", "twin");
  assert.equal(await stdout("twin", "cat state"), "good\n");

  await page.goBack();
  await click(page, "Delete good");
  await click(page, "Delete snapshot");
  await shows(page, "#snapshots-note", /^No snapshots yet/);
  assert.deepEqual((await call("snapshots")).snapshots, []);
});

scenario("a press that is under way is not repeated", async (page) => {
  await post("eager", "exec", { command: "sleep 600" }, { id: "hog" });
  await open(page, "session=eager&tab=snapshots");
  await page.getByRole("button", { name: "Take a snapshot", disabled: false }).focus();
  await press(page, "Enter", "Enter");
  await shows(page, "#answer", "Waiting to take a snapshot…");
  await send("eager", "cancel", { id: "hog", source: "test" });
  await send("eager", "exec", { command: "true" });
  assert.equal((await call("snapshots?session=eager")).snapshots.length, 1);
});

scenario("usage is a chart, of the tenant and of a session", async (page) => {
  await send("twin", "session.suspend");
  await eventually(async () => assert.equal((await call("usage?session=twin")).total.commands, 1));
  await open(page);
  await shows(page, ".ranking li:has-text('twin') .caption", /· 1 command$/);
  await checkAccessible(page);
  await click(page, "twin");
  await click(page, "Hour");
  const bars = page.locator("#usage-panel .bars > div");
  await eventually(async () => assert.equal(await bars.count(), 60));
  await shows(page, "#usage-panel .totals", /^Awake\d+[ms].*Commands1Snapshots/);
  const heights = await bars.locator("[data-tone=asleep]").evaluateAll((bars) => bars.map((bar) => bar.clientHeight));
  assert.equal(heights.filter(Boolean).length, 1);
  await tabTo(page, "#usage-panel .bars");
  await press(page, "Home", ...Array(heights.findIndex(Boolean)).fill("ArrowRight"));
  await shows(page, "#usage-panel .reading", /· 1 command$/);
  const [download] = await Promise.all([page.waitForEvent("download"), click(page, "Download CSV")]);
  assert.match(await readFile(await download.path(), "utf8"), /twin/);
});

scenario("looking keeps no session awake, and neither thaws nor wakes one", async (page) => {
  await send("drowsy", "exec", { command: "touch seen" });
  await open(page, "session=drowsy&tab=files");
  await shows(page, "#files .entry", "seen");
  await send("drowsy", "session.open", { idleTimeout: "3s", dozeFor: "1h" });
  await eventually(async () => {
    await page.locator("#files-refresh").dispatchEvent("click");
    assert.equal((await call("sessions/drowsy")).state, "dozing");
  });
  for (const state of ["dozing", "suspended"]) {
    if (state === "suspended") await send("drowsy", "session.suspend");
    await shows(page, "#state", state);
    const { changedAt } = await call("sessions/drowsy");
    for (const name of tabs) await visit(page, name);
    // Whatever the page has sent is dealt with before this is.
    await send("drowsy", "session.open", { idleTimeout: "1h" });
    assert.equal((await call("sessions/drowsy")).changedAt, changedAt);
  }
  await visit(page, "Files");
  await shows(page, "#files-why", "This session is suspended");
  await click(page, "Wake it and show its files");
  await shows(page, "#files .entry", "seen");
  await click(page, "Doze");
  await visit(page, "Processes");
  await click(page, "Wake it and list them");
  await shows(page, "#processes-note", "Nothing is running.");
});

scenario("every tab fits a phone", async (page) => {
  await stdout("bench", "touch a-name-that-is-far-too-long-for-the-narrow-screen-of-a-phone.txt; seq -s- 100");
  await send("bench", "snapshot.create", { name: "a-name-that-is-far-too-long-for-the-narrow-screen-of-a-phone" });
  await page.setViewportSize({ width: 340, height: 700 });
  await open(page, "session=bench");
  for (const name of tabs) {
    await visit(page, name);
    if (name === "Terminal") {
      await click(page, "Open a terminal");
      await shows(page, "#terminal-status", "Connected");
      await page.keyboard.type("echo size $(stty size); cat\n");
      await shows(page, ".xterm-rows", /size \d+ 3\d/);
      await click(page, "^C");
      await shows(page, ".xterm-rows", /\^C/);
    }
    const outside = await page.getByRole("tabpanel").evaluate((panel) => [...panel.querySelectorAll("button, input, summary, table, pre, .bars")]
      .filter((element) => element.getBoundingClientRect().right > innerWidth).map((element) => element.outerHTML.slice(0, 80)));
    assert.deepEqual([outside, await page.evaluate(() => document.documentElement.scrollWidth)], [[], 340], name);
  }
  await checkAccessible(page);
  await page.locator("#show-usage").click();
  await page.locator("#tenant-usage .bars").waitFor();
});

scenario("a token that may only read is offered nothing else, and one that may not is turned away", async (page) => {
  /** @param {string[]} scopes */
  const signIn = async (scopes) => page.goto(`${gateway}/#token=${(await call("tokens", { session: "bench", scopes })).token}`);
  await post("bench", "exec", { command: "sleep 601", background: true });
  await signIn(["read"]);
  await shows(page, `${step("sleep 601")} .verdict`, "running");
  const usable = new Set();
  for (const name of tabs) {
    await visit(page, name);
    for (const label of await page.locator("#session").getByRole("button", { disabled: false }).allTextContents()) usable.add(label);
  }
  assert.deepEqual([...usable], ["Hour", "Day", "30 days", "Download CSV"]);
  assert.equal(await page.locator("#close").getAttribute("title"), "The token lacks the scope “manage”");

  await signIn(["read", "files"]);
  await visit(page, "Files");
  await page.getByRole("button", { name: "Upload…", disabled: false }).waitFor();
  await signIn(["exec"]);
  await shows(page, "#sign-in-problem", /needs the scope “read”/);
});
