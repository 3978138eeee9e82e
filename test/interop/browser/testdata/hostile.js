import assert from "node:assert/strict";
import { checkAccessible, open, post, scenario, send, shows, step } from "./rig.js";

const markup = "<img src=x onerror=alert(1)>";
const text = `${markup}\x1b[31m\u202egnp.exe`;
const spelled = `${markup}␛[31m‹U+202E›gnp.exe`;

/**
 * @param {import("playwright-core").Page} page
 * @param {string[]} selectors Where the text has to be, spelled out.
 */
async function checkStaysText(page, selectors) {
  for (const selector of selectors) await page.locator(selector).filter({ hasText: spelled }).first().waitFor({ state: "attached" });
  assert.equal(await page.locator("img[onerror]").count(), 0);
  // eslint-disable-next-line no-control-regex -- an escape is what it looks for
  assert.doesNotMatch((await page.locator("body").textContent()) ?? "", /[\x1b\u202e]/);
}

scenario("labels, output, ids and agents' events stay text", async (page) => {
  // A label cannot hold a control character, so it gets the likeness of one.
  await send("nasty", "session.open", { labels: { note: text.replace("\x1b", "␛") } });
  await send("nasty", "exec", { command: "cat; printf '\\377'", stdin: text }, `${markup}\u202e`);
  await send("nasty", `agent/${markup}\u202e`, { said: text, state: "closed" });
  await send("nasty", "exec", { command: "lullwake-runner emit com.example.said -", stdin: text });
  await open(page, "session=nasty&tab=events");
  await page.getByText(`agent/${markup}‹U+202E›`, { exact: true }).click();
  await shows(page, "#events pre", /"said": "<img src=x/);
  await checkStaysText(page, [".row", "#label option", "#labels button", "#events [open] summary", "summary:has-text('com.example.said')"]);
  await page.getByRole("tab", { name: "History" }).click();
  await shows(page, `${step("cat; printf")} .screen`, `${markup}‹U+202E›gnp.exe\ufffd`);
  await checkStaysText(page, []);
});

scenario("commands, the names and content of files, and a terminal's output stay text", async (page) => {
  await send("nasty", "file.write", { path: text, text });
  await post("nasty", "exec", { command: `sleep 600; : '${text}'`, background: true });
  await open(page, "session=nasty");
  await checkStaysText(page, [`${step("sleep 600")} code`]);
  await page.getByRole("tab", { name: "Processes" }).click();
  await checkStaysText(page, ["#processes code"]);
  await page.getByRole("tab", { name: "Files" }).click();
  await page.getByRole("button", { name: spelled, exact: true }).click();
  await checkStaysText(page, ["#files td", "#viewer-title", "#viewer-text"]);
  await page.keyboard.press("Escape");
  await page.getByRole("tab", { name: "Terminal" }).click();
  await page.locator("#terminal-open").click();
  await shows(page, "#terminal-status", "Connected");
  await page.keyboard.type("cat ./*.exe\n");
  await shows(page, ".xterm-rows", /<img src=x onerror=alert\(1\)>/);
  assert.equal(await page.locator("img[onerror]").count(), 0);
});

scenario("output that asks a terminal for endless work does not freeze the page", async (page) => {
  await send("nasty", "exec", { command: "printf 'x'; for c in b S T L M I Z; do printf '\\033[2000000000%s' $c; done; echo ' survived'" });
  await open(page, "session=nasty");
  await shows(page, `${step("survived")} .screen`, "x survived");
});

scenario("a failure is explained as text, and a refusal is shown", async (page) => {
  await open(page, "session=broken");
  await checkStaysText(page, ["#cause", "#facts dd", "#alarms li"]);
  await page.getByRole("button", { name: "Wake" }).click();
  await shows(page, "#answer", /^Could not wake: .*retired/);
  await checkAccessible(page);
});

scenario("a link's own text stays text, and reaches no other route", async (page) => {
  /** @type {string[]} */
  const urls = [];
  page.on("request", (request) => urls.push(request.url()));
  await open(page, new URLSearchParams({ session: `nasty/files/${text}`, label: text, state: "constructor" }).toString());
  await checkStaysText(page, ["#missing-text", "#label option"]);
  assert.deepEqual(urls.filter((url) => url.includes("nasty")), []);
});

scenario("the browser refuses to make markup of a string", async (page) => {
  await open(page);
  await assert.rejects(page.evaluate((html) => (document.body.innerHTML = html), markup), /TrustedHTML/);
}, /TrustedHTML/);
