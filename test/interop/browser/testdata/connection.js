import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { call, checkAccessible, gateway, lists, open, post, scenario, send, shows, step, token } from "./rig.js";

/** @import { AddressInfo, Socket } from "node:net" */

/** Starts a way to the gateway that can be cut, loudly or in silence. */
async function startProxy() {
  const { hostname, port } = new URL(gateway);
  /** @type {Set<Socket>} */
  const sockets = new Set();
  let up = true;
  const server = createServer((near) => {
    if (!up) return void near.destroy();
    const far = connect(Number(port), hostname);
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from.unref());
      from.on("error", () => {}).on("close", () => to.destroy()).pipe(to);
    }
  }).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  /** @param {(socket: Socket) => void} end */
  const down = (end) => {
    up = false;
    sockets.forEach(end);
  };
  return {
    origin: `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`,
    cut: () => down((socket) => socket.destroy()),
    silence: () => down((socket) => socket.unpipe()),
    mend: () => (up = true),
  };
}

scenario("it asks for a token, says when one is refused, and forgets it on signing out", async (page) => {
  await page.goto(gateway);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await shows(page, "#sign-in-problem", /^The gateway refused the token: /);
  await checkAccessible(page);
  await page.keyboard.insertText("wröng");
  await page.keyboard.press("Enter");
  await shows(page, "#sign-in-problem", /^That is not a token/);
  await page.getByLabel("Token").fill(` ${token} `);
  await page.keyboard.press("Enter");
  await shows(page, "#tenant", "connection");
  await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name: "Sign out" }).click()]);
  await page.getByLabel("Token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length), 0);
}, /status of 401/);

scenario("a dropped connection is shown as such, and what was missed is caught up", async (page) => {
  const proxy = await startProxy();
  await post("first", "exec", { command: "echo before; read line; echo during", stdinOpen: true }, { id: "cut" });
  await open(page, "session=first", proxy.origin);
  await shows(page, ".screen", "before");

  proxy.cut();
  await shows(page, "#outage", /^Not live: .* This is how things stood at /);
  await shows(page, "#connection", "Reconnecting…");
  assert.equal(await page.getByRole("button", { name: "Suspend" }).isDisabled(), true);
  await send("first", "process.input", { id: "cut", text: "\n" });
  await Promise.all([send("first", "session.suspend"), send("second", "session.open")]);

  proxy.mend();
  await shows(page, "#connection", "Live");
  await lists(page, ["second", "first"]);
  await shows(page, ".screen", "before\nduring");
  await send("first", "exec", { command: "echo after" });
  await shows(page, `${step("echo after")} .screen`, "after");
}, /net::ERR_|WebSocket connection/);

scenario("more windows than a browser has connections all stay live", async (page) => {
  const windows = [page];
  while (windows.length < 7) windows.push(await page.context().newPage());
  for (const window of windows) await open(window, "session=first");
  await send("first", "exec", { command: "echo to all" });
  for (const window of windows) await shows(window, `${step("echo to all")} .screen`, "to all");
});

scenario("behind a proxy that passes no WebSocket, it is live all the same", async (page) => {
  await page.routeWebSocket(/./, (socket) => socket.close());
  await open(page, "session=first");
  await send("first", "exec", { command: "echo plainly" });
  await shows(page, `${step("echo plainly")} .screen`, "plainly");
});

scenario("a connection that falls silent is noticed, and a wrong clock does no harm", async (page) => {
  const proxy = await startProxy();
  await page.clock.install({ time: Date.now() + 3 * 86_400_000 });
  await open(page, "", proxy.origin);
  await shows(page, "#row-second > :last-child", /^for \d+[ms]/);
  proxy.silence();
  await page.clock.fastForward(41_000);
  await shows(page, "#outage", /^Not live: the gateway does not answer/);
}, /net::ERR_|WebSocket connection/);

scenario("a token for one session shows that session, until it expires", async (page) => {
  const narrow = await call("tokens", { session: "second", ttl: "1h" });
  await page.goto(`${gateway}/#token=${narrow.token}&session=first`);
  await shows(page, "#name", "second");
  assert.equal(await page.getByRole("listbox").isVisible(), false);
  await page.getByRole("button", { name: "Suspend" }).click();
  await shows(page, "#state", "suspended");

  const brief = await call("tokens", { session: "second", ttl: "2s" });
  await page.goto(`${gateway}/#token=${brief.token}`);
  await shows(page, "#sign-in-problem", /^The gateway refused the token: .*expired/);
  assert.equal(new URL(page.url()).hash, "");
}, /status of 401|net::ERR_|WebSocket connection/);
