// Previews in a product's frame. Local sandboxes share loopback, so this process can be their server.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { after } from "node:test";
import { call, checkAccessible, eventually, gateway, post, scenario, send, token } from "./rig.js";

/** @import { Frame, Page } from "playwright-core" */

const { PRODUCT: product = "", VITE: vite = "", VITE_PORT: vitePort = "", LATE_PORT: latePort = "" } = process.env;

/** Serves an app with a login, and with the headers that frameworks set against framing. Returns its port. */
async function serve(port = 0) {
  const server = createServer((request, response) => {
    response.setHeader("Content-Type", "text/html");
    response.setHeader("X-Frame-Options", "SAMEORIGIN");
    response.setHeader("Content-Security-Policy", "frame-ancestors 'self'");
    if (request.method === "POST") response.writeHead(303, { Location: "/", "Set-Cookie": "user=ada; SameSite=Strict; HttpOnly" });
    response.end(`<h1>${request.headers.cookie ?? "nobody"}</h1><form method="post"><button>Log in</button></form>`);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  after(() => server.close().closeAllConnections());
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/**
 * Opens a new session, and makes a link to it.
 * @param {object} request
 */
async function newLink(request) {
  const session = randomUUID();
  await send(session, "session.open", { dozeFor: "1h" });
  return { session, link: await call(`sessions/${session}/links`, request) };
}

/**
 * Opens a site's page around an address, and returns its frame.
 * @param {Page} page
 * @param {string} src
 */
async function embed(page, src, { site = product, referrer = "origin" } = {}) {
  // As browsers that block third-party cookies do.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Network.enable");
  await devtools.send("Network.setCookieControls", { enableThirdPartyCookieRestriction: true });
  await page.goto(`${site}/?${new URLSearchParams({ src, referrer })}`);
  return page.mainFrame().childFrames()[0];
}

/**
 * @param {Frame | Page} view
 * @param {string} text
 */
const heads = (view, text) => eventually(async () => assert.equal(await view.locator("h1").textContent(), text));

const appPort = await serve();

scenario("an app logs its user in within the product's frame, until its link is revoked", async (page) => {
  const { session, link } = await newLink({ port: appPort, lasting: true });
  const frame = await embed(page, link.url);
  await heads(frame, "nobody");
  await frame.click("button");
  await heads(frame, "user=ada");
  assert.match(await frame.evaluate("fetch('/api').then((answer) => answer.text())"), /user=ada/);
  await heads(await embed(page, link.origin, { referrer: "no-referrer" }), "user=ada");

  // The frame's cookies are no good in a window, where the link itself is.
  await page.goto(link.origin);
  await heads(page, "This page needs a new link");
  await page.goto(link.url);
  await heads(page, "nobody");

  const headers = { Authorization: `Bearer ${token}` };
  assert.equal((await fetch(`${gateway}/v1/sessions/${session}/links/${link.id}`, { method: "DELETE", headers })).status, 204);
  await heads(await embed(page, link.origin), "This page needs a new link");
}, /401/);

scenario("no other site frames it, though it has the link", async (page) => {
  const { link } = await newLink({ port: appPort });
  const site = product.replace("127.0.0.1", "localhost");
  await heads(await embed(page, link.url, { site }), "This page cannot be shown here");
  const blocked = await embed(page, link.url, { site, referrer: "no-referrer" });
  await eventually(async () => assert.match(blocked.url(), /^chrome-error:/));
}, /403|frame-ancestors/);

scenario("a port that nothing listens on says so, and shows its server once there is one", async (page) => {
  const { link } = await newLink({ port: Number(latePort), lasting: true });
  await page.goto(link.url);
  await heads(page, "Nothing is listening on this port yet");
  await checkAccessible(page);
  const frame = await embed(page, link.url);
  await heads(frame, "Nothing is listening on this port yet");
  await serve(Number(latePort));
  await heads(frame, "nobody");
}, /502/);

scenario("Vite reloads hot in a frame, before a doze and after it", async (page) => {
  // Vite takes any name under localhost, and no other.
  const { session, link } = await newLink({ port: Number(vitePort), lasting: true, localhost: gateway.startsWith("https:") });
  /** @param {string} text */
  const edit = (text) => send(session, "file.write", { path: "main.js", text: `document.querySelector("h1").textContent = "${text}"; import.meta.hot.accept();` });
  await send(session, "file.write", { path: "index.html", text: `<!doctype html><h1></h1><script type="module" src="/main.js"></script>` });
  await edit("first");
  await post(session, "exec", { command: [process.execPath, vite, "--port", vitePort, "--strictPort"], background: true, keepAwake: false });
  const server = async () => (await post(session, "process.list", {}, { wait: true })).data.processes.map((/** @type {{pid: number}} */ p) => p.pid);

  /** @param {string} text */
  async function reloadsHot(text) {
    await frame.evaluate("window.notReloaded = true");
    await edit(text);
    await heads(frame, text);
    assert.equal(await frame.evaluate("window.notReloaded"), true);
  }
  const connected = () => page.waitForEvent("console", (message) => message.text() === "[vite] connected.");
  let [frame] = await Promise.all([embed(page, link.url), connected()]);
  await heads(frame, "first");
  await reloadsHot("second");

  const before = await server();
  await page.goto("about:blank");
  await send(session, "session.suspend", { depth: "doze" });
  assert.equal((await call(`sessions/${session}`)).state, "dozing");
  [frame] = await Promise.all([embed(page, link.url), connected()]);
  await heads(frame, "second");
  await reloadsHot("third");

  // A page that stays open through a doze follows the next edit too.
  await send(session, "session.suspend", { depth: "doze" });
  await edit("fourth");
  await heads(frame, "fourth");
  assert.deepEqual([await server(), before.length], [before, 1]);
  await send(session, "session.close", { force: true });
}, /502|WebSocket/);
