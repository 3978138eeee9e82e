import assert from "node:assert/strict";
import { checkAccessible, eventually, gateway, open, post, press, scenario, send, shows, step, tabTo, token } from "./rig.js";

scenario("each command has its text, sender, output, exit code and time", async (page) => {
  await send("done", "file.write", { path: "notes.txt", text: "a" });
  await post("done", "exec", { command: "exit 3" }, { id: "three", wait: true });
  await send("done", "exec", { command: "printf '\\346\\227'; sleep 1; printf '\\245'" }, "split");
  await send("done", "exec", { command: "printf '10%%\\r100%%\\n\\033[31mred\\033[0m <b>\\nold\\n\\033[1A\\033[2Knew\\n'" });
  await open(page, "session=done");

  await shows(page, `${step("exit 3")} summary`, /^\d\d:\d\d:\d\dRunexit 3token:\S+exit 3[\d.]+m?s$/);
  await shows(page, `${step("notes.txt")} summary`, /Writenotes.txttoken:\S+ok/);
  await shows(page, `${step("sleep 1")} .screen`, "日");
  const stored = await fetch(`${gateway}/v1/sessions/done/events?id=split&source=test&kind=output&follow=false`, { headers: { Authorization: `Bearer ${token}` } });
  assert.deepEqual((await stored.text()).match(/"(text|base64)":"[^"]*"/g), ['"text":"日"']);
  await shows(page, `${step("100%")} .screen`, "100%\nred <b>\nnew");
  assert.equal(await page.locator(".screen").getByText("red", { exact: true }).evaluate((span) => getComputedStyle(span).color), "rgb(255, 143, 150)");

  await tabTo(page, `${step("exit 3")} summary`);
  await press(page, "Enter");
  await shows(page, `${step("exit 3")} .hint`, "No output.");
  await shows(page, `${step("exit 3")} .about`, /^id three · source test · by http/);
  await checkAccessible(page);
});

scenario("what is queued says behind what, and can be cancelled", async (page) => {
  await open(page, "session=done");
  await post("done", "exec", { command: "sleep 600" });
  await post("done", "file.remove", { path: "notes.txt" });
  await post("done", "exec", { command: "echo at last" });
  await shows(page, `${step("sleep 600")} .verdict`, "running");
  await shows(page, ".step:nth-last-child(2) .pending span", "Queued behind “sleep 600”");
  await shows(page, `${step("echo at last")} .pending span`, "Queued behind “notes.txt”");
  await checkAccessible(page);
  await page.locator(step("sleep 600")).getByRole("button", { name: "Cancel" }).click();
  await shows(page, `${step("sleep 600")} .verdict`, "cancelled");
  await shows(page, `${step("echo at last")} .screen`, "at last");
});

scenario("a selection and a place scrolled back to both stay while more arrives", async (page) => {
  await post("busy", "exec", { command: "seq 100; while read n; do seq $n; echo done $n; done", stdinOpen: true }, { id: "printer" });
  await open(page, "session=busy");
  const screen = page.locator(".screen");
  const top = () => screen.evaluate((screen) => screen.scrollTop);
  const selected = () => page.evaluate(() => getSelection()?.toString().trim());
  /** @param {number} lines */
  const print = async (lines) => {
    await send("busy", "process.input", { id: "printer", text: `${lines}\n` });
    await shows(page, ".screen", new RegExp(`done ${lines}$`));
  };
  await shows(page, ".screen", /\n100$/);

  await screen.getByText("98", { exact: true }).selectText();
  const selectedAt = await top();
  await print(30);
  assert.deepEqual([await selected(), await top()], ["98", selectedAt]);

  await page.evaluate(() => getSelection()?.removeAllRanges());
  await screen.evaluate((screen) => screen.scrollTo(0, 120));
  await print(31);
  assert.equal(await top(), 120);

  // So much that the start would have to go.
  await screen.getByText("99", { exact: true }).selectText();
  const heldAt = await top();
  await send("busy", "process.input", { id: "printer", text: "5000\n", close: true });
  await shows(page, `${step("seq 100")} .verdict`, "exit 0");
  assert.deepEqual([await selected(), await top()], ["99", heldAt]);

  await page.evaluate(() => getSelection()?.removeAllRanges());
  await screen.evaluate((screen) => screen.scrollTo(0, screen.scrollHeight));
  await shows(page, ".screen", /\n5000\ndone 5000$/);
});

scenario("a long history is read page by page, and leaves a reader where they are", async (page) => {
  for (let i = 1; i <= 60; i++) await post("long", "file.mkdir", { path: `folder-${i}.d` }, { wait: i === 60 });
  await open(page, "session=long");
  const steps = page.locator(".step");
  await eventually(async () => assert.equal(await steps.count(), 50));
  await page.getByRole("button", { name: "Show earlier work" }).click();
  await shows(page, ".step:first-child code", "folder-1.d");
  await page.locator("#history-scroll").evaluate((list) => list.scrollTo(0, 200));
  await send("long", "exec", { command: "echo news" });
  await shows(page, `${step("echo news")} .screen`, "news");
  assert.deepEqual([await steps.count(), await page.locator("#history-scroll").evaluate((list) => list.scrollTop)], [61, 200]);
  await page.getByRole("button", { name: "Latest" }).click();
  await page.locator("#latest").waitFor({ state: "hidden" });
  assert.ok(await page.locator(".screen").evaluate((screen) => screen.getBoundingClientRect().bottom < innerHeight));
});

scenario("a purge leaves nothing of the history on the page, and says what was kept", async (page) => {
  await send("private", "exec", { command: "echo confidential | tee confidential" });
  await open(page, "session=private&tab=files");
  await page.getByRole("button", { name: "confidential", exact: true }).click();
  await shows(page, "#viewer-text", "confidential\n");
  await press(page, "Escape");
  await page.getByRole("tab", { name: "History" }).click();
  await shows(page, ".screen", "confidential");
  await send("private", "session.close");
  await page.getByRole("button", { name: "Purge…" }).click();
  await page.getByRole("button", { name: "Purge session" }).click();
  await shows(page, ".step:last-child .said", /^Kept /);
  assert.doesNotMatch((await page.locator("body").textContent()) ?? "", /confidential/);
});
