// Apps behind links. Local sandboxes share loopback, so this process can be their server.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after } from "node:test";
import { call, scenario, send } from "./rig.js";

/** Serves a page that any origin may call, and returns its port. */
async function serve() {
  const server = createServer((request, response) => {
    response.setHeader("Content-Type", "text/html");
    if (request.url !== "/private") {
      response.setHeader("Access-Control-Allow-Origin", request.headers.origin ?? "*");
      response.setHeader("Access-Control-Allow-Credentials", "true");
    }
    response.end(`${request.method} ${request.headers.authorization}`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  after(() => server.close().closeAllConnections());
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

const [pagePort, apiPort] = [await serve(), await serve()];

scenario(
  "a page calls another port of its session, and another session's page cannot",
  async (page) => {
    /**
     * @param {string} session
     * @param {number} port
     * @returns {Promise<string>} The origin.
     */
    async function visit(session, port) {
      await send(session, "session.wake");
      const link = await call(`sessions/${session}/links`, { port });
      await page.goto(link.url);
      return link.origin;
    }
    /** @param {string} url */
    const put = (url) =>
      page.evaluate(
        (url) => fetch(url, { method: "PUT", credentials: "include", headers: { Authorization: "Bearer own" } }).then((r) => r.text(), String),
        url,
      );

    const api = await visit("mine", apiPort);
    await visit("mine", pagePort);
    assert.equal(await put(api), "PUT Bearer own");
    assert.match(await put(`${api}/private`), /Failed to fetch/);
    await visit("other", pagePort);
    assert.match(await put(api), /Failed to fetch/);
  },
  /CORS policy|ERR_FAILED/,
);
