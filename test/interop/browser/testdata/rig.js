// What the scenarios share: a browser, the gateway's API, and ways to wait and check.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */

export const { GATEWAY: gateway = "", TOKEN: token = "" } = process.env;
/** Only a failing test uses it up. */
const patience = Number(process.env.PATIENCE_MS ?? 90_000);

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync", ...JSON.parse(process.env.CHROMIUM_ARGS ?? "[]")],
});
after(() => browser.close());

/**
 * Defines a test with a fresh page. Any error on the page's console fails it, as does a policy
 * violation, which Chromium reports there.
 * @param {string} name
 * @param {(page: Page) => Promise<void>} play
 * @param {RegExp} [expected] The errors that the scenario provokes.
 */
export function scenario(name, play, expected) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
    context.setDefaultTimeout(patience);
    const page = await context.newPage();
    /** @type {string[]} */
    const errors = [];
    page.on("console", (message) => message.type() === "error" && !expected?.test(message.text()) && errors.push(message.text()));
    page.on("pageerror", (error) => errors.push(String(error.stack)));
    page.on("request", (request) => request.url().includes(token) && errors.push(`the token is in ${request.url()}`));
    try {
      await play(page);
    } finally {
      await context.close();
      assert.deepEqual(errors, []);
    }
  });
}

/**
 * Opens the dashboard by a link with the token, and waits until it is live.
 * @param {Page} page
 * @param {string} route
 */
export async function open(page, route = "", origin = gateway) {
  await page.goto(`${origin}/#token=${token}&${route}`);
  await shows(page, "#connection", "Live");
}

/**
 * Reads from the API, or with a body posts to it.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(path, body, type = "application/json") {
  const response = await fetch(`${gateway}/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": type },
    body: JSON.stringify(body),
  });
  assert.ok(response.ok, `${path}: ${response.status} ${await response.clone().text()}`);
  return response.json();
}

/**
 * Sends an event, and returns its result, or with no wait its receipt.
 * @param {string} session
 * @param {string} type Lullwake's own if it has no slash.
 * @param {unknown} data
 */
export function post(session, type, data, { id = String(randomUUID()), wait = false } = {}) {
  const event = { specversion: "1.0", id, source: "test", type: type.includes("/") ? type : `dev.lullwake.${type}`, data };
  return call(`sessions/${session}/events${wait ? `?wait=${patience}ms` : ""}`, event, "application/cloudevents+json");
}

/**
 * Sends an event and waits until it is answered ok.
 * @param {string} session
 * @param {string} type
 * @param {unknown} data
 * @param {string} [id]
 */
export async function send(session, type, data = {}, id) {
  const result = await post(session, type, data, { id, wait: true });
  assert.equal(result.data?.outcome, "ok", JSON.stringify(result));
}

/** @param {() => Promise<void>} check Repeated until it passes. */
export async function eventually(check) {
  for (const deadline = Date.now() + patience; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/**
 * Waits until the one visible element that a selector finds has a text.
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} wanted
 */
export function shows(page, selector, wanted) {
  return eventually(async () => {
    const text = (await page.locator(selector).filter({ visible: true }).textContent()) ?? "";
    if (typeof wanted === "string") assert.equal(text, wanted);
    else assert.match(text, wanted);
  });
}

/**
 * @param {Page} page
 * @param {string[]} names
 */
export function lists(page, names) {
  return eventually(async () => assert.deepEqual(await page.locator(".row > :first-child").allTextContents(), names));
}

/**
 * Returns the selector of the item of the history whose line has a text.
 * @param {string} text
 */
export const step = (text) => `.step:has(summary code:has-text(${JSON.stringify(text)}))`;

/**
 * @param {Page} page
 * @param {...string} keys
 */
export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/**
 * Presses Tab until the focus is on what a selector finds, where it has to show.
 * @param {Page} page
 * @param {string} selector
 */
export async function tabTo(page, selector) {
  const target = page.locator(selector);
  for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
    assert.ok(presses < 60, `Tab does not reach ${selector}`);
    await press(page, "Tab");
  }
  assert.equal(await target.evaluate((element) => getComputedStyle(element).outlineStyle), "solid");
}

/**
 * Checks roles, names and contrast, in light and in dark.
 * @param {Page} page
 */
export async function checkAccessible(page) {
  await page.evaluate(axe.source);
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    /** @type {axe.Result[]} */
    const violations = await page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] }).then((found) => found.violations)");
    assert.deepEqual(violations.flatMap(({ id, nodes }) => nodes.map((node) => `${colorScheme} ${id} ${node.target}: ${node.failureSummary}`)), []);
  }
}
