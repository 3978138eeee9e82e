// A page of another origin, with the TypeScript SDK and a token for one session.

import assert from "node:assert/strict";
import { call, gateway, scenario } from "./rig.js";

const { SITE: site = "", SHARING_GATEWAY: sharing = "" } = process.env;
const imports = { lullwake: "/dist/index.js", "#platform": "/dist/web.js", "modern-tar": "/node_modules/modern-tar/dist/web/index.js" };

/** @param {import("playwright-core").Page} page */
async function load(page) {
  await page.goto(site);
  await page.addScriptTag({ type: "importmap", content: JSON.stringify({ imports }) });
  return { name: "lullwake", token: (await call("tokens", { session: "page" })).token };
}

scenario("a named origin runs commands and moves files", async (page) => {
  const seen = await page.evaluate(async ({ name, token, url }) => {
    const box = new (await import(name)).Lullwake({ url, token }).session("page");
    await box.files.write("a", new Blob(["ż"]).stream());
    await box.files.writeMany({ b: Uint8Array.of(255) });
    const cat = await box.start("cat a b -", { stdinOpen: true });
    await Promise.all([cat.write("!"), cat.closeStdin()]);
    const refusal = await box.files.read("missing").catch(String);
    return [[...(await cat.wait()).stdoutBytes], await box.files.read("a"), refusal.split(":")[0]];
  }, { ...(await load(page)), url: sharing });
  assert.deepEqual(seen, [[0xc5, 0xbc, 255, 33], "ż", "NotFoundError"]);
}, /404/);

scenario("a named origin opens a terminal", async (page) => {
  const { token } = await load(page);
  const protocols = ["lullwake.v1", `lullwake.bearer.${Buffer.from(token).toString("base64url")}`];
  const last = await page.evaluate(({ url, protocols }) => new Promise((resolve) => {
    const socket = new WebSocket(url, protocols);
    let text = "";
    socket.onopen = () => socket.send(new TextEncoder().encode("exit 7\n"));
    socket.onmessage = ({ data }) => typeof data === "string" && (text = data);
    socket.onclose = () => resolve(text);
  }), { url: `${sharing.replace("http", "ws")}/v1/sessions/page/terminal`, protocols });
  assert.equal(last, '{"type":"exit","exitCode":7}');
}, /404/);

scenario("a gateway that does not name the origin is out of its reach", async (page) => {
  const refusal = await page.evaluate(async ({ name, token, url }) => {
    return new (await import(name)).Lullwake({ url, token, retryFor: 0 }).session("page").run("true").catch(String);
  }, { ...(await load(page)), url: gateway });
  assert.match(refusal, /^UnavailableError/);
}, /404|CORS|ERR_FAILED/);
