import assert from "node:assert/strict";
import { test } from "node:test";
import { editorHolds, FEED, FILES, inspect, isCurrent, messages, open, serve, shows } from "./harness.js";

test("it shows the exact messages, and accounts for them", async (t) => {
  const { page } = await inspect(t, FILES);
  await shows(page, ".mark", "Cache mark, 1h");
  assert.deepEqual(await messages(page), [
    "You sum up a feed.\n\n[RECENT]\nA quiet day.\n&#91;RECENT] is forged",
    "Go.",
  ]);
  await shows(page, "[aria-label='Left out'] li", /urgent.*off.*posts \| length > 9 does not hold/);
  await shows(page, "[aria-label=Sources] li", /posts.*given.*kept for 5m/);
  await shows(page, "[aria-label=Size]", "67 of 1,000 bytes");

  await page.hover("#messages .escape");
  await shows(page, "#tooltip", /the data has "\[".*untrusted.*recent.*posts.*main\.kdl:5$/);
  await page.getByText("You sum up").hover();
  await shows(page, "#tooltip", /author.*persona.*persona\.md:1$/);

  await page.click("#tab-body");
  await shows(page, "#json", '"cache_control"');
  await page.getByLabel("Provider").selectOption("gemini");
  await shows(page, "#json", '"systemInstruction"');
});

test("a saved file shows with what changed, and a broken one over the last good result", async (t) => {
  const { page, write } = await inspect(t, FILES);
  await shows(page, ".row", "You sum up a feed.");
  write("persona.md", "You rank a feed.");
  await shows(page, ".row.changed", /persona.*changed.*You rank a feed\./);
  await page.click("#tab-changes");
  await shows(page, "#changes", "The first difference is at byte 4, in block persona; the cache mark 1h");
  assert.deepEqual(await page.locator("#changes :is(del, ins)").allTextContents(), ["sum up", "rank"]);
  await page.click("#tab-messages");

  write("main.kdl", FEED.replace("{{ task }}", "{{ taks }}"));
  await shows(page, ".problem.error", /does not compile.*main\.kdl:10:.*did you mean `task`/s);
  await shows(page, "#status", "Does not compile");
  await shows(page, ".row", "You rank a feed.");
  write("main.kdl", FEED);
  await page.locator(".problem").waitFor({ state: "detached" });

  write("fixtures/calm.json", { task: "Stop.", posts: [] });
  await shows(page, ".row.changed", "Stop.");
  write("fixtures/calm.json", "{");
  await shows(page, ".problem.error", /last good result.*fixtures\/calm\.json: it is not JSON/);
});

test("data can be edited, and what it lacks made up or fetched", async (t) => {
  const kdl = FEED.replace('ttl="5m"', 'ttl="5m" { file "posts.json" }');
  const { page } = await inspect(t, { ...FILES, "main.kdl": kdl, "posts.json": ["From the disk."] });
  await shows(page, ".row", "A quiet day.");
  await page.click("#edit");
  await editorHolds(page, "A quiet day.");
  await page.fill("#data", '{"task": "Typed."}');
  await shows(page, ".problem", "a preview runs no driver");
  await page.getByText("Run the sources").click();
  await shows(page, ".row", "From the disk.");
  await shows(page, "[aria-label=Sources] li", /took \d+m?s.*fetched/);
  await page.fill("#data", '{"task": "Again."}');
  await page.getByText("Run the sources").click();
  await shows(page, "[aria-label=Sources] li", /\d+m?s old.*cached/);

  await page.fill("#data", '{"task": "Again." }');
  await page.getByText("Make up what is missing").click();
  await shows(page, ".row", "example_posts");
  await shows(page, ".row", "Again.");
  await page.click("#reset");
  await shows(page, ".row", "A quiet day.");
});

test("a sentence of a long text has its own line", async (t) => {
  const rules = Array.from({ length: 120 }, (_, index) => (index % 10 === 4 ? "Again." : `Rule ${index + 1}.`));
  const kdl = `input items list<string> trust=operator
block persona file="persona.md"
block list template="list.j2"
prompt p {
    system { use persona list }
    user text="""
        First.
        Second.
        """
}`;
  const { page } = await inspect(t, {
    "main.kdl": kdl,
    "persona.md": `\n\n${rules.join("\n")}\n`,
    "list.j2": "{% for item in items %}\nOpen.\nShut.\n{% endfor %}",
    "fixtures/two.json": { items: ["a", "b"] },
  });
  const places = [
    ["Rule 77.", 0, /persona\.md:79$/],
    ["Again.", 2, /persona\.md:27$/],
    ["Shut.", 1, /list\.j2:3$/],
    ["Second.", 0, /main\.kdl:8$/],
  ];
  await isCurrent(page);
  for (const [text, index, place] of places) {
    await page.locator(".stretch", { hasText: text }).nth(index).focus();
    await shows(page, "#tooltip", place);
  }
});

test("a computed source is not said to be fetched", async (t) => {
  const kdl = `input n int
source twice int { value "n * 2" }
source thrice int ttl="1h" { value "n * 3" }
prompt p { user text="{{ twice }} {{ thrice }}" }`;
  const { page } = await inspect(t, { "main.kdl": kdl });
  await shows(page, ".row", "2 3");
  assert.deepEqual(await page.locator("[aria-label=Sources] .chip").allTextContents(), ["computed", "computed"]);
});

test("private text is marked beside its trust", async (t) => {
  const kdl = `input notes string trust=user private=#true
input topic string trust=user
block notes text="{{ notes }}"
block topic text="{{ topic }}"
prompt p { user { use notes topic } }`;
  const { page } = await inspect(t, { "main.kdl": kdl });
  const chips = (text) => page.locator(".row", { hasText: text }).locator(".chip").allTextContents();
  await page.getByText("example_notes").hover();
  await shows(page, "#tooltip", /Trustuser\s*Secrecyprivate/);
  assert.deepEqual([await chips("example_notes"), await chips("example_topic")], [["user", "private"], ["user"]]);
  await page.getByText("example_topic").hover();
  await shows(page, "#tooltip", /Trustuser\s*Blocktopic/);
});

test("a project with no prompt says so, and then shows its first", async (t) => {
  const { page, write } = await inspect(t, { "main.kdl": "input who string trust=user" });
  await shows(page, ".empty", "The project has no prompt");
  write("more.kdl", 'prompt hello { user text="Hello, {{ who }}." }');
  await shows(page, ".row", "Hello, example_who.");
});

test("it notices that the server has stopped, and that it is back", async (t) => {
  const { page, write, stop, folder, url } = await inspect(t, FILES);
  await shows(page, ".row", "You sum up a feed.");
  await stop();
  await shows(page, "#status", "Offline");
  write("persona.md", "You are back.");
  await serve(t, folder, { port: new URL(url).port });
  await shows(page, ".row", "You are back.");
});

test("a large prompt is folded, and unfolds to its exact text", async (t) => {
  const talk = Array.from({ length: 2000 }, (_, n) => ({ role: n % 2 ? "assistant" : "user", content: `turn ${n}` }));
  const long = `a${"😀".repeat(20_000)}`;
  const { page } = await inspect(t, {
    "main.kdl":
      'input talk messages\ninput long string trust=user\nprompt p { system text="{{ long }}"; history talk }',
    "fixtures/large.json": { talk, long },
  });
  await shows(page, ".message", "turn 1999");
  const before = await page.locator(".message").count();
  assert.ok(before < 50, `${before} messages`);
  await page.getByText(/messages left/).click();
  assert.equal(await page.locator(".message").count(), before + 200);
  await page.getByText(/characters left/).click();
  assert.equal((await messages(page))[0], long);
});

for (const agent of ["social-agent", "workspace-agent"]) {
  test(`the ${agent} opens on a test, and fits a phone`, async (t) => {
    const { url } = await serve(t, `prompts/${agent}`);
    const page = await open(t, url, { viewport: { width: 360, height: 700 } });
    await shows(page, "[aria-label=Size]", "tokens");
    assert.match(await page.inputValue("#fixture"), /^test:/);
    assert.equal(await page.locator(".problem.error").count(), 0);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  });
}
