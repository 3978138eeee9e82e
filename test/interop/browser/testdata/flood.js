import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { eventually, gateway, open, post, scenario, send, shows, step, token } from "./rig.js";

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

  await open(page, "session=loud");
  await shows(page, ".hint", /^Only the end is shown/);
  await shows(page, ".screen", /\nthe end$/);
  assert.ok(received > 0 && received < 1_000_000, `read ${received} bytes`);

  // Some is there before the page asks, and more comes while it watches.
  await post("loud", "exec", { command: `${print} 2000000; echo; echo waiting; read go; ${print} 4000000; echo; echo the very end`, stdinOpen: true }, { id: "live" });
  const live = step("the very end");
  await shows(page, `${live} .screen`, /\nwaiting$/);
  await page.reload();
  await shows(page, `${live} .screen`, /\nwaiting$/);
  await send("loud", "process.input", { id: "live", text: "\n" });
  await shows(page, `${live} .screen`, /\nthe very end$/);
  const screen = await page.locator(`${live} .screen`).evaluate((screen) =>
    ({ length: screen.textContent?.length ?? 0, below: screen.scrollHeight - screen.scrollTop - screen.clientHeight }));
  assert.ok(screen.length < 210_000, `it holds ${screen.length} characters`);
  assert.ok(screen.below < 2, "it follows the end");

  const [download] = await Promise.all([page.waitForEvent("download"), page.locator(live).getByRole("button", { name: "Download all" }).click()]);
  assert.equal((await readFile(await download.path())).length, 6_000_000 + "\nwaiting\n\nthe very end\n".length);
});

scenario("the end of running work is shown when its last event is the one too many", async (page) => {
  // The page reads 512 KiB from the start.
  await post("loud", "exec", { command: `yes 'a line' | head -c ${512 << 10}; echo ' brim'; read go`, stdinOpen: true }, { id: "brim" });
  await eventually(async () => {
    const stored = await fetch(`${gateway}/v1/sessions/loud/events?id=brim&source=test&kind=output&follow=false`, { headers: { Authorization: `Bearer ${token}` } });
    assert.ok((await stored.text()).includes(" brim\\n"));
  });
  await open(page, "session=loud");
  await shows(page, `${step("brim")} .hint`, /^Only the end is shown\.$/);
  await shows(page, `${step("brim")} .screen`, / brim$/);
  await send("loud", "process.input", { id: "brim", text: "\n" });
});

scenario("a terminal that is flooded gets to the end of it, and takes Ctrl-C", async (page) => {
  await open(page, "session=loud&tab=terminal");
  await page.locator("#terminal-open").click();
  await shows(page, "#terminal-status", "Connected");
  await page.keyboard.type("yes | head -c 12000000; echo over$((1+1)); sleep 600\n");
  await shows(page, ".xterm-rows", /over2/);
  await page.keyboard.press("Control+c");
  await shows(page, ".xterm-rows", /\^C/);
});
