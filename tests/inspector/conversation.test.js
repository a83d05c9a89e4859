import assert from "node:assert/strict";
import { test } from "node:test";
import { FILES, inspect, messages, shows } from "./harness.js";

const AGENT = `
input chat messages trust=user
input project string trust=operator
model m api=anthropic id="claude-sonnet-4-5" max-output-tokens=99
tool read description="Read a file." { param path string }
prompt agent model=m {
    tools read
    budget tokens=2500
    system text="You work on {{ project }}."
    history chat { clear keep=2; summarize handover }
    cache "5m"
}
prompt handover { user text="Write a handover." }
`;

/** A task and its steps, which end with a result. */
function task(steps) {
  const step = (_, number) => [
    {
      role: "assistant",
      content: [
        { type: "text", text: "word ".repeat(60) },
        { type: "tool_use", id: `call_${number}`, name: "read", input: { path: "a" } },
      ],
    },
    {
      role: "user",
      content: [
        { type: "tool_result", tool_use_id: `call_${number}`, content: `file ${number} ${"line ".repeat(200)}` },
      ],
    },
  ];
  return [{ role: "user", content: "Fix it." }, ...Array.from({ length: steps }, step).flat()];
}

const files = (chat) => ({ "main.kdl": AGENT, "fixtures/task.json": { project: "shop", chat } });

test("a history's requests are charted, and a click previews one", async (t) => {
  const { page } = await inspect(t, files(task(30)));
  await shows(page, "#conversation h2", "31 requests taken to be 10s apart");
  await shows(page, "#conversation li", "budget of 2,500 tokens");
  assert.equal(await page.locator("#conversation .column").count(), 31);

  const clearing = page.locator(".column[data-event=clearing]").first();
  await clearing.hover();
  await shows(page, "#tooltip", "tokens before");
  await page.locator(".column[data-event=summary]").first().click();
  await shows(page, "[aria-label=Edits] .chip", "summarized");
  await clearing.click();
  await page.locator("[aria-label=Edits] .chip", { hasText: "summarized" }).waitFor({ state: "detached" });
  await shows(page, ".row", "[Cleared: 1007 bytes from read. Call id: call_0]");

  await page.getByRole("button", { name: "Whole history" }).click();
  await shows(page, ".row", "file 29");
  assert.equal(await page.locator(".chosen").count(), 0);
});

test("the keyboard chooses a request", async (t) => {
  const { page } = await inspect(t, files(task(30)));
  const press = async (keys, text) => {
    for (const key of keys.split(" ")) await page.keyboard.press(key);
    await shows(page, ".caption", text);
  };
  await shows(page, ".caption", "The whole history");
  await press("] ] ] [", "Request 2:");
  await press("}", "cleared");
  await page.getByRole("slider").focus();
  await press("End ArrowLeft", "Request 30:");
  await press("Home", "Request 1:");
  await page.locator(".message").nth(3).waitFor({ state: "detached" });
  assert.deepEqual(await messages(page), ["You work on shop.", "Fix it."]);
  assert.equal(await page.getByRole("slider").getAttribute("aria-valuenow"), "1");

  await page.getByRole("button", { name: "Run sources" }).click();
  await shows(page, ".caption", "The whole history");
});

test("the address holds the chosen request, whose own time is shown", async (t) => {
  const lines = task(2).map((message, minute) => JSON.stringify({ at: `2026-07-25T14:0${minute}:00Z`, message }));
  const { page } = await inspect(t, { "main.kdl": AGENT, "fixtures/task.jsonl": lines.join("\n") });
  await page.locator("#conversation .column").nth(1).click();
  await shows(page, "#time", "2026-07-25T14:0");
  await page.reload();
  await shows(page, ".caption", "Request 2:");
  await shows(page, "#time", "2026-07-25T14:0");
});

test("the chart follows the files, and a choice that is gone is dropped", async (t) => {
  const { page, write } = await inspect(t, files(task(30)));
  await page.locator("#conversation .column").nth(20).click();
  write("main.kdl", AGENT.replace("clear keep=2;", ""));
  await page.locator(".column[data-event=clearing]").first().waitFor({ state: "detached" });
  await shows(page, ".caption", "Request 21:");
  write("fixtures/task.json", { project: "shop", chat: task(2) });
  await shows(page, "#conversation h2", "3 requests");
  await shows(page, ".caption", "There is no request 21. The whole history");
  await page.locator(".problem.error").waitFor({ state: "detached" });
});

test("a transcript is a fixture, and its failures are marked and stay text", async (t) => {
  const stray = { role: "user", content: [{ type: "tool_result", tool_use_id: "<img src=x>", content: "?" }] };
  const lines = [...task(2), stray].map((message, minute) => ({ at: `2026-07-25T14:0${minute}:00Z`, message }));
  const transcript = lines.map((line) => JSON.stringify(line)).join("\n");
  const { page, write } = await inspect(t, { "main.kdl": AGENT, "fixtures/task.jsonl": transcript });
  await shows(page, "#conversation h2", "3 requests at their recorded times");
  await page.locator(".column[data-event=failure]").hover();
  await shows(page, "#tooltip", "<img src=x>");
  assert.equal(await page.locator("main img, #tooltip img").count(), 0);
  await page.locator("#conversation .column").first().click();
  await shows(page, ".row", "You work on example_project.");

  write("fixtures/task.jsonl", `${transcript}\n{`);
  await shows(page, "#conversation", "line 7 is not JSON");
});

test("a prompt with no history has no chart", async (t) => {
  const { page } = await inspect(t, FILES);
  await shows(page, ".row", "You sum up a feed.");
  await page.locator("#conversation").waitFor({ state: "hidden" });
});
