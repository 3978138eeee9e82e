import assert from "node:assert/strict";
import { open, scenario, shows } from "./rig.js";

scenario("10,000 sessions are all counted, and only those in view are drawn", async (page) => {
  await open(page, "session=s7000");
  await shows(page, "#groups", "All10,000Running0Idle0Waking0Dozing0Asleep0Failed10Closed9,990");
  // Their hours as failed or closed are no saving.
  await shows(page, "#saved", "1,250d");
  await shows(page, "#saved-share", "75% of 1,666d 16h");
  assert.ok(await page.locator("#row-s7000").evaluate((row) => row.getBoundingClientRect().bottom < innerHeight), "the link's session is in view");
  await page.getByRole("listbox").press("Home");
  await shows(page, ".row[aria-posinset='1'] > :first-child", "s0999");

  await page.getByRole("listbox").evaluate((list) => list.scrollTo(0, list.scrollHeight / 2));
  await page.locator("#row-s5000").click();
  await shows(page, "#name", "s5000");
  await page.keyboard.press("End");
  await page.keyboard.press("Enter");
  await shows(page, "#name", "s9998");
  assert.ok((await page.getByRole("listbox").getByRole("option").count()) < 40);

  await page.getByRole("combobox").selectOption("shard=1");
  await shows(page, "#shown", "500 of 10,000 sessions");
  await page.getByRole("searchbox").fill("s42");
  await shows(page, "#shown", "5 of 10,000 sessions");
});
