import assert from "node:assert/strict";
import { test } from "node:test";
import { FEED, FILES, holdRequests, inspect, isCurrent, mock, open, serve, shows } from "./harness.js";

test("typing in one tab leaves another its diff", async (t) => {
  const { page, url, write } = await inspect(t, FILES);
  await shows(page, ".row", "You sum up a feed.");
  const other = await open(t, url);
  await other.click("#edit");
  for (let edit = 0; edit < 20; edit++) {
    await other.fill("#data", JSON.stringify({ task: `Edit ${edit}.`, posts: [] }));
    await shows(other, ".row", `Edit ${edit}.`);
  }
  write("main.kdl", FEED.replace("RECENT", "LATEST"));
  await page.click("#tab-changes");
  await shows(page, "#changes ins", "LATEST");
});

test("a diff that a restart has lost is not taken for no change", async (t) => {
  const { page, write, stop, folder, url } = await inspect(t, FILES);
  await page.click("#tab-changes");
  await isCurrent(page);
  await stop();
  write("persona.md", "You are back.");
  await serve(t, folder, { port: new URL(url).port });
  await shows(page, "#changes", "There is nothing to compare with");
});

test("a server that is silent is not up to date", async (t) => {
  const { page, write } = await inspect(t, FILES);
  await isCurrent(page);
  const release = await holdRequests(page, "**/api/*");
  await shows(page, "#status", "Waiting for the server");
  write("persona.md", "You rank a feed.");
  release();
  await shows(page, ".row", "You rank a feed.");
  await isCurrent(page);
});

test("a preview that is under way, or that failed, is not up to date", async (t) => {
  const { page, write } = await inspect(t, FILES);
  await isCurrent(page);
  const release = await holdRequests(page, "**/api/preview");
  write("fixtures/calm.json", "{");
  await shows(page, "#status", "Updating");
  assert.equal(await page.getAttribute("#prompt-view", "aria-busy"), "true");
  release();
  await shows(page, "#status", "The preview failed");
});

test("a source that hangs shows as running", async (t) => {
  let arrive;
  const arrived = new Promise((resolve) => {
    arrive = resolve;
  });
  const address = await mock(t, (_, response) => arrive(response));
  const kdl = `source n int timeout="5m" { http "${address}/n" }\nprompt p { user text="It is {{ n }}." }`;
  const { page } = await inspect(t, { "main.kdl": kdl });
  await isCurrent(page);
  await page.click("#run");
  const response = await arrived;
  await shows(page, "#status", "Running the sources");
  response.end("7");
  await shows(page, ".row", "It is 7.");
  await isCurrent(page);
});

test("a run of a plan that the files have left behind says so", async (t) => {
  const { page, write } = await inspect(t, FILES, { flags: ["--no-watch"] });
  await isCurrent(page);
  write("persona.md", "You rank a feed.");
  await shows(page, ".row", "You rank a feed.");
  await page.click("#run");
  await shows(page, ".row", "You sum up a feed.");
  await shows(page, "#status", "earlier plan");
});

test("a model is called once for each press, and for nothing else", async (t) => {
  let calls = 0;
  const address = await mock(t, (_, response) => {
    const message = { role: "assistant", content: `Answer ${++calls}.` };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ choices: [{ message, finish_reason: "stop" }] }));
  });
  const kdl = `model local api=openai-chat id=m base-url="${address}/v1"
input topic string trust=operator
source gist string timeout="5m" { ask summary }
prompt main { user tag=gist text="{{ gist }}" }
prompt summary model=local { user text="Sum up {{ topic }}." }`;
  // A late reload by the server would replace the result of a press.
  const files = { "main.kdl": kdl, "fixtures/a.json": { topic: "tea" } };
  const { page, write } = await inspect(t, files, { flags: ["--no-watch"] });
  await page.selectOption("#prompt", "main");
  await shows(page, ".problem", "a preview runs no driver");
  const release = await holdRequests(page, "**/api/preview");
  await page.dblclick("#run");
  release();
  await shows(page, ".row", "Answer 1.");

  await page.click("#edit");
  await page.fill("#data", '{"topic": "tea"}');
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.type(" and biscuits");
  await shows(page, ".problem", "a preview runs no driver");
  write("main.kdl", `${kdl}\nprompt third { user text="Hi." }`);
  await page.locator("option[value=third]").waitFor({ state: "attached" });
  await page.reload();
  await shows(page, ".problem", "a preview runs no driver");
  assert.equal(calls, 1);
  await page.click("#run");
  await shows(page, ".row", "Answer 2.");
});

test("a body is no longer said to be copied once the data breaks", async (t) => {
  const { page, write } = await inspect(t, FILES, { page: { permissions: ["clipboard-read", "clipboard-write"] } });
  await page.click("#tab-body");
  await isCurrent(page);
  await page.getByRole("button", { name: "Copy" }).click();
  await shows(page, "#body button", "Copied");
  write("fixtures/calm.json", "{");
  await shows(page, ".problem.error", "not JSON");
  assert.equal(await page.textContent("#body button"), "Copy");
});
