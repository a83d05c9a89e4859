import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inspect, shows } from "./harness.js";

const KDL = `
model main api=anthropic id=priced cache-minimum=1 { price input=10 output=0 cache-read=1 cache-write=20 }
input mood string trust=operator
input place string trust=operator
block mood text="{{ mood }}"
block rules file="rules.md"
block place text="{{ place }}"
prompt p model=main {
    system { use mood rules; cache "5m"; use place; cache "5m" }
    user text="Go."
}`;

/** Assembles a request, and records that `read` of its 10,000 tokens came from the cache. */
async function record({ page, url }, body, read) {
  const post = async (path, data) => assert.ok((await page.request.post(new URL(path, url).href, { data })).ok());
  const cached = { cache_read_input_tokens: read, cache_creation_input_tokens: 10_000 - read };
  await post("/v1/prompts/p/assemble", body);
  await post("/v1/usage", { request: body.request, usage: { input_tokens: 0, output_tokens: 0, ...cached } });
}

test("the cost view shows the bill, the runs and the blocks that cost most", async (t) => {
  const flags = ["--trace-url", "https://traces.example/t/{trace_id}"];
  const { page, url } = await inspect(t, { "main.kdl": KDL, "rules.md": "Be kind. ".repeat(400) }, { flags });
  await page.click("#show-cost");
  await shows(page, ".empty", "No usage is recorded yet");

  const turns = [
    ["calm", "here", 0],
    ["calm", "there", 9000],
    ["cross", "there", 0],
    ["cross", "there", 10_000],
  ];
  for (const [turn, [mood, place, read]] of turns.entries()) {
    const [request, data] = [`r${turn}`, { mood, place: `${place} `.repeat(100) }];
    await record({ page, url }, { data, request, run: `<b>${turn}</b>`, trace_id: `trace-${turn}` }, read);
  }

  // 21,000 tokens are written at $20 a million and 19,000 read at $1, where all 40,000 would have cost $10.
  await shows(
    page,
    ".tiles",
    /The bill\$0\.44.*4 requests in 4 runs.*Without the cache\$0\.40.*Lost to the cache\$0\.039/,
  );
  assert.deepEqual(await page.locator("[aria-label='Blocks that broke the prefix'] td b").allTextContents(), [
    "mood",
    "place",
  ]);
  await page.locator(".column").last().focus();
  await shows(page, "#tooltip", /With the cache\$.*Without it\$/);

  const run = page.locator("[aria-label=Runs] tr", { hasText: "<b>2</b>" });
  assert.equal(await run.getByRole("link").getAttribute("href"), "https://traces.example/t/trace-2");
  await run.getByRole("button").press("Enter");
  await shows(page, ".request", /Miss: .*mood/);
});

const FILES = { "main.kdl": KDL, "rules.md": "Be kind. ".repeat(400) };
const DATA = { mood: "calm", place: "here" };

test("each version of a prompt has its own bill", async (t) => {
  const inspector = await inspect(t, FILES);
  const { page, url, write } = inspector;
  const assemble = () => page.request.post(new URL("/v1/prompts/p/assemble", url).href, { data: { data: DATA } });
  await record(inspector, { data: DATA, request: "a" }, 0);
  await record(inspector, { data: DATA, request: "b" }, 10_000);
  write("rules.md", "Be firm. ".repeat(400));
  while (!(await (await assemble()).text()).includes("Be firm.")) await page.waitForTimeout(100);
  await record(inspector, { data: DATA, request: "c" }, 0);

  await page.click("#show-cost");
  const rows = page.locator("[aria-label='Prompt versions'] tbody tr");
  await rows.nth(1).waitFor();
  const figures = await rows.evaluateAll((rows) =>
    rows.map((row) => [...row.querySelectorAll(".number")].map((cell) => cell.textContent).join(" ")),
  );
  assert.deepEqual(figures.sort(), ["1 10,000 0% $0.20 $0.10", "2 20,000 50% $0.21 $0.20"]);
  assert.equal(new Set(await rows.locator("code").allTextContents()).size, 2);
});

test("a miss marks only the words that changed", async (t) => {
  const inspector = await inspect(t, FILES, { flags: ["--ledger-text"] });
  const { page } = inspector;
  const mood = (word) => `You feel ${word} today, ${"and so on, ".repeat(20)}`;
  await record(inspector, { data: { ...DATA, mood: mood("calm") }, request: "a", run: "r" }, 0);
  await record(inspector, { data: { ...DATA, mood: mood("cheerful") }, request: "b", run: "r" }, 0);
  await page.click("#show-cost");
  await page.click(".opener");
  await shows(page, ".request", "You feel calmcheerful today, and so on");
  assert.deepEqual(await page.locator(".request :is(del, ins)").allTextContents(), ["calm", "cheerful"]);
});

test("every cause of a miss that the API has is put in words", async (t) => {
  const { Cause } = JSON.parse(readFileSync("schema/openapi.json", "utf8")).components.schemas;
  const names = Cause.oneOf.map((cause) => cause.const);
  assert.ok(names.includes("budget"));
  const inspector = await inspect(t, FILES);
  const { page } = inspector;
  await record(inspector, { data: DATA, request: "a" }, 0);
  const ledger = await (await page.request.get(new URL("/v1/cache", inspector.url).href)).json();
  const causes = names.map((cause) => ({ cause, misses: 1, tokens: 1, cost: 1 }));
  await page.route("**/v1/cache?*", (route) => route.fulfill({ json: { ...ledger, causes } }));
  await page.click("#show-cost");
  const cells = page.locator("[aria-label='Why reads fell short'] td:first-child");
  await cells.nth(names.length - 1).waitFor();
  for (const text of await cells.allTextContents()) assert.match(text, /^[A-Z]\w* \w/);
});
