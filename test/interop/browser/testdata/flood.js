import assert from "node:assert/strict";
import { open, scenario, send, shows } from "./rig.js";

scenario("of many megabytes of output, only the end is read and kept", async (page) => {
  const print = "yes 'a line of some length, as a build might print it' | head -c";
  await send("loud", "exec", { command: `${print} 24000000; echo; echo the end` });
  const network = await page.context().newCDPSession(page);
  await network.send("Network.enable");
  /** @type {Set<string>} */
  const reads = new Set();
  let received = 0;
  network.on("Network.requestWillBeSent", ({ requestId, request }) => request.url.includes("/loud/events") && reads.add(requestId));
  network.on("Network.dataReceived", ({ requestId, dataLength }) => reads.has(requestId) && (received += dataLength));

  await open(page, "session=loud&tab=output");
  await shows(page, "#output-note", /^Showing the latest output/);
  await shows(page, "#output pre", /\nthe end\n$/);
  assert.ok(received > 0 && received < 6_000_000, `read ${received} bytes`);

  await page.setViewportSize({ width: 1280, height: 700 });
  await send("loud", "exec", { command: `${print} 4000000; echo; echo the very end` });
  await shows(page, "#output pre:last-of-type", /\nthe very end\n$/);
  const panel = await page.locator("#output-panel").evaluate((panel) =>
    ({ length: panel.textContent?.length ?? 0, below: panel.scrollHeight - panel.scrollTop - panel.clientHeight }));
  assert.ok(panel.length < 210_000, `it holds ${panel.length} characters`);
  assert.ok(panel.below < 2, "it follows the end");

  await page.locator("#output-panel").evaluate((panel) => {
    panel.scrollTo(0, 0);
    panel.dispatchEvent(new Event("scroll")); // A script's scroll is announced a frame late, unlike a user's.
  });
  await send("loud", "exec", { command: "echo more" });
  await shows(page, "#output pre:last-of-type", "more\n");
  assert.equal(await page.locator("#output-panel").evaluate((panel) => panel.scrollTop), 0, "it leaves a reader where they scrolled to");
  await page.getByRole("tab", { name: "Events" }).click();
  await shows(page, "#events li:last-child .dot", "starting");
});
