import assert from "node:assert/strict";
import { test } from "node:test";
import { editorHolds, FEED, FILES, holdRequests, inspect, isCurrent, shows } from "./harness.js";

const TYPED = '{"task": "Typed.", "posts": []}';

async function type(page, text = TYPED) {
  await page.click("#edit");
  await page.fill("#data", text);
  await shows(page, ".row", "Typed.");
}

test("an edit outlasts another fixture, another prompt, a reload and Reset", async (t) => {
  const { page } = await inspect(t, FILES);
  await type(page);
  await page.fill("#now", "2001-02-03T00:00:00Z");
  const isKept = async () => {
    await editorHolds(page, TYPED);
    await shows(page, ".row", "Typed.");
    await shows(page, "#time", "2001-02-03");
  };
  await page.selectOption("#fixture", "sample");
  await editorHolds(page, "example_task");
  await page.selectOption("#fixture", "fixtures/calm.json");
  await isKept();
  await page.selectOption("#prompt", "title");
  await shows(page, ".row", "Name this: Go.");
  await page.selectOption("#prompt", "cycle");
  await isKept();
  await page.reload();
  await isKept();
  await page.click("#reset");
  await editorHolds(page, "A quiet day.");
  await page.getByText("Undo reset").click();
  await isKept();
});

test("leaving a page that has an edit asks first", async (t) => {
  const { page } = await inspect(t, FILES);
  await type(page);
  const asked = page.waitForEvent("dialog");
  await page.evaluate(() => setTimeout(() => location.assign("about:blank")));
  const dialog = await asked;
  assert.equal(dialog.type(), "beforeunload");
  await dialog.dismiss();
  await editorHolds(page, TYPED);
});

test("the edit of a test that is renamed can be carried over", async (t) => {
  const kdl = (name) => `${FEED}test "${name}" prompt=title { set task "Tested."; contains "Tested." }`;
  const { page, write } = await inspect(t, { ...FILES, "main.kdl": kdl("old") });
  await type(page, '{"task": "Typed."}');
  write("main.kdl", kdl("new"));
  await shows(page, "#notices", /You edited test old.*The edit is kept/);
  await editorHolds(page, "Tested.");
  await page.getByText("Use it here").click();
  await editorHolds(page, "Typed.");
  await shows(page, ".row", "Name this: Typed.");
  assert.equal(await page.inputValue("#fixture"), "test:new");
  assert.doesNotMatch(await page.textContent("#notices"), /You edited/);
});

test("an edit that the browser cannot store says so", async (t) => {
  const { page } = await inspect(t, FILES);
  await page.evaluate(() => {
    Storage.prototype.setItem = () => {
      throw new DOMException("", "QuotaExceededError");
    };
  });
  await type(page);
  await shows(page, "#notices", "a reload would lose them");
});

test("one fixture's text cannot be edited as another's while that loads", async (t) => {
  const { page } = await inspect(t, FILES);
  await type(page);
  const release = await holdRequests(page, "**/api/data");
  await page.selectOption("#fixture", "sample");
  assert.equal(await page.isEditable("#data"), false);
  release();
  await editorHolds(page, "example_task");
});

test("a fixture that is not JSON can be mended, by its line numbers", async (t) => {
  const broken = '{\n  "task": "Typed.",\n  "posts": [],\n}';
  const { page } = await inspect(t, { ...FILES, "fixtures/calm.json": broken });
  await shows(page, ".problem.error", /not JSON.*line \d/);
  await page.getByRole("button", { name: "Edit the data" }).click();
  await editorHolds(page, broken);
  assert.equal(await page.textContent("#line-numbers"), "1\n2\n3\n4");
  await page.fill("#data", broken.replace("[],", "[]"));
  await shows(page, ".row", "Typed.");
});

test("the time in use is shown, and an empty field means the fixture's", async (t) => {
  const kdl = `prompt p { user text="It is {{ today }}." }
test "then" prompt=p now="2001-02-03T04:05:06Z" { contains "2001" }`;
  const { page } = await inspect(t, { "main.kdl": kdl });
  await shows(page, "#time", "As of 2001-02-03T04:05:06Z");
  await page.click("#time");
  await shows(page, "#now:focus");
  await page.fill("#now", "2020-01-01T00:00:00Z");
  await shows(page, "#time", "2020-01-01");
  await page.fill("#now", "");
  await isCurrent(page);
  await shows(page, ".row", "It is 2001-02-03.");
  assert.equal(await page.getAttribute("#now", "placeholder"), "2001-02-03T04:05:06Z");
  assert.equal(await page.locator(".problem.error").count(), 0);
});
