import assert from "node:assert/strict";
import { test } from "node:test";
import { FEED, FILES, inspect, isCurrent, open, shows } from "./harness.js";

test("an address opens the same view afresh", async (t) => {
  const { page } = await inspect(t, FILES);
  await page.click("#tab-body");
  await page.getByLabel("Provider").selectOption("gemini");
  await shows(await open(t, page.url()), "#json", '"systemInstruction"');

  await page.click("#show-cost");
  await page.locator("#cost-view select").selectOption("1h");
  const other = await open(t, page.url());
  await shows(other, ".empty", "No request in that time");
  assert.equal(await other.inputValue("#cost-view select"), "1h");
});

test("Back and Forward retrace the author's steps", async (t) => {
  const { page } = await inspect(t, FILES);
  await page.selectOption("#prompt", "title");
  await page.click("#tab-body");
  await page.getByLabel("Provider").selectOption("gemini");
  await page.click("#show-cost");
  const steps = [
    ["#json", '"contents"'],
    ["#json", '"max_tokens"'],
    [".row", "Name this: Go."],
    [".row", "You sum up a feed."],
  ];
  for (const [selector, text] of steps) {
    await page.goBack();
    await shows(page, selector, text);
  }
  await page.goForward();
  await shows(page, ".row", "Name this: Go.");
});

test("a link to what was renamed says so, until that is back or the notice is dismissed", async (t) => {
  const { page, url, write } = await inspect(t, FILES);
  await page.goto(`${url}#prompt=old`);
  await shows(page, "#notices", "The project has no prompt old");
  write("more.kdl", 'prompt old { user text="Here again." }');
  await shows(page, ".row", "Here again.");
  assert.equal(await page.textContent("#notices"), "");

  const other = await open(t, `${url}#prompt=cycle&data=test:gone`);
  await shows(other, "#notices", "The project has no test gone");
  await other.getByText("Dismiss").click();
  assert.equal(await other.textContent("#notices"), "");
  assert.match(other.url(), /calm\.json/);
});

test("leaving a test's prompt is no cause for a notice", async (t) => {
  const kdl = `${FEED}test "named" prompt=title { set task "Tested."; contains "Tested." }`;
  const { page } = await inspect(t, { ...FILES, "main.kdl": kdl });
  await shows(page, ".row", "Name this: Tested.");
  await page.selectOption("#prompt", "cycle");
  await isCurrent(page);
  assert.equal(await page.textContent("#notices"), "");
});
