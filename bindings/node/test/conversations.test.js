import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText } from "ai";
import { load } from "promptplan";
import { fromAiSdk, toAiSdk } from "promptplan/ai-sdk";
import { claudeSays, command, scratch, user, withProvider } from "./support.js";

const { project, loaded } = scratch();
const MODEL = "claude-opus-5-5";
const kdl = (params = "") => `
  model main api=anthropic id="${MODEL}" max-output-tokens=64 { ${params} }
  input conversation messages trust=user default="[]"
  input mood string trust=operator
  block rules text="${"Be brief. ".repeat(1500)}"
  block mood tag=mood text="{{ mood }}"
  prompt turn model=main { system { use rules mood; cache "1h" }; history conversation; cache "5m" }
`;
const FIRST = { mood: "calm", conversation: [user("Hi.")] };
const LATER = {
  mood: "cross",
  conversation: [user("Hi."), { role: "assistant", content: "Yes?" }, user("Well?")],
};
const usage = (read, written) => ({
  input_tokens: 5,
  output_tokens: 7,
  cache_read_input_tokens: read,
  cache_creation_input_tokens: written,
  cache_creation: { ephemeral_1h_input_tokens: written },
});

test("a stored state makes a new engine's request extend the last", async () => {
  const first = await (await loaded(kdl())).assemble("turn", FIRST, { state: {} });
  const state = JSON.parse(JSON.stringify(first.state));
  assert.deepEqual([first.prefix.status, state], ["started", first.state]);
  const later = await (await loaded(kdl())).run().assemble("turn", LATER, { state });
  assert.deepEqual(later.prefix, { status: "extended", updates: [{ name: "mood", change: "replaced" }] });
  assert.deepEqual(later.body("anthropic").system, first.body("anthropic").system);
  assert.match(JSON.stringify(later.messages.at(-1)), /cross/);
});

test("a damaged state is refused", async () => {
  const prompts = await loaded(kdl());
  const { state } = await prompts.assemble("turn", FIRST, { state: {} });
  const damaged = JSON.parse(JSON.stringify(state).replace("calm", "wild"));
  await assert.rejects(prompts.assemble("turn", LATER, { state: damaged }), {
    name: "DataError",
    message: /damaged/,
  });
  await assert.rejects(prompts.assemble("turn", LATER, { state: null }), /or `{}` to start a conversation/);
});

test("the ledger takes records in order, names the cause of a miss, and is kept in its file", async () => {
  const folder = project(kdl());
  const ledger = join(folder, "ledger.db");
  let now = Date.now();
  const options = { ledger, traceUrl: "https://traces.example/{trace_id}", clock: () => now };
  const prompts = await load(folder, options);
  const run = prompts.run({ id: "run-1", traceId: "abc" });
  prompts.record(await run.assemble("turn", FIRST), usage(0, 4000));
  now += 1000;
  const entry = await prompts.record(await run.assemble("turn", LATER), claudeSays([], usage(0, 4010)));
  assert.deepEqual([entry.run, entry.miss.cause, entry.miss.block], [run.id, "block", "mood"]);
  await prompts.close();
  const { total, runs } = await (await load(folder, options)).cacheReport();
  assert.deepEqual([total.requests, total.usage.cache_write], [2, 8010]);
  assert.deepEqual([runs[0].id, runs[0].trace_url], ["run-1", "https://traces.example/abc"]);
  assert.match(await command(["ledger", ledger]), /mood/);
});

test("bad usage is an error, and later records go on", async () => {
  const prompts = await loaded(kdl());
  const turn = await prompts.assemble("turn", FIRST);
  for (const bad of [undefined, {}, { input_tokens: -1 }]) {
    await assert.rejects(prompts.record(turn, bad), { name: "DataError", message: /usage/ });
  }
  await assert.rejects(prompts.record(turn.toJSON(), usage(0, 1)), { name: "TypeError" });
  prompts.record(turn, { usageMetadata: { promptTokenCount: 1 }, headers: new Headers() });
  assert.equal((await prompts.cacheReport()).total.requests, 1);
});

const claude = (baseURL) => createAnthropic({ baseURL, apiKey: "none" })(MODEL);
const said = (tokens) => claudeSays([{ type: "text", text: "Yes?" }], tokens);

test("the AI SDK's usage counts as the provider's own does", async () => {
  const prompts = await loaded(kdl());
  const turn = await prompts.assemble("turn", FIRST);
  const expected = (await prompts.record(turn, usage(3000, 1000))).usage;
  await withProvider([said(usage(3000, 1000))], async (url) => {
    const result = await generateText({ model: claude(url), ...toAiSdk(turn) });
    for (const given of [result, result.steps[0], result.steps[0].usage]) {
      assert.deepEqual((await prompts.record(turn, given)).usage, expected);
    }
  });
});

test("where the AI SDK does not say how long a write lasts, the marks do", async () => {
  const prompts = await loaded(kdl().replace('cache "5m"', 'cache "1h"'));
  const given = { inputTokens: 4005, inputTokenDetails: { cacheWriteTokens: 4000 } };
  const entry = await prompts.record(await prompts.assemble("turn", FIRST), given);
  assert.equal(entry.usage.cache_write_long, 4000);
});

test("through the AI SDK, updates are appended and stale thinking is dealt with", async () => {
  const reasoning = { type: "reasoning", text: "Hm.", providerOptions: { anthropic: { signature: "c2ln" } } };
  const reply = { role: "assistant", content: [reasoning, { type: "text", text: "Yes?" }] };
  const later = { mood: "cross", conversation: fromAiSdk([user("Hi."), reply, user("Well?")]) };
  const [prompts, unthinking] = [await loaded(kdl()), await loaded(kdl("params { thinking type=disabled }"))];
  const first = await prompts.assemble(
    "turn",
    { ...FIRST, conversation: fromAiSdk([user("Hi.")]) },
    { state: {} },
  );
  const turns = [
    await prompts.assemble("turn", later, { state: first.state }),
    await prompts.assemble("turn", later),
    await unthinking.assemble("turn", later),
  ];
  const providerOptions = { anthropic: { effort: "low" } };
  const bodies = await withProvider(
    turns.map(() => said()),
    async (url) => {
      for (const turn of turns)
        await generateText({ model: claude(url), ...toAiSdk(turn, { providerOptions }) });
    },
  );
  for (const [index, body] of bodies.entries()) {
    const own = turns[index].request("anthropic").body;
    assert.deepEqual(
      [body.messages, body.thinking?.block_binding],
      [own.messages, own.thinking?.block_binding],
    );
    assert.equal(body.output_config.effort, "low");
  }
  const thoughts = bodies.map(({ messages, thinking }) => [
    messages[1].content.length,
    !!thinking?.block_binding,
  ]);
  assert.deepEqual(thoughts, [
    [2, false],
    [2, true],
    [1, false],
  ]);
});
