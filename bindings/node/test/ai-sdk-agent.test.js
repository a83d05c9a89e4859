// `promptPlan` in an agent that serves many users: states, traces and the ledger.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { promptPlan } from "promptplan/ai-sdk";
import { FRAMEWORKS, runLoop, SDKS, startProvider, toolOf } from "./ai-sdk-support.js";
import { claudeSays, execute, scratch, user, warningsOf, withProvider } from "./support.js";

const [{ loaded }, provider] = [scratch(), await startProvider()];
const KDL = `
  model main api=anthropic id="claude-sonnet-4-5" max-output-tokens=64
  input conversation messages trust=user
  input customer string trust=operator
  tool orders description="List the customer's orders."
  block customer tag=customer text="{{ customer }}"
  prompt turn model=main { tools orders; system { use customer }; history conversation; cache "5m" }
`;
const prompts = await loaded(KDL);
const ADA = { customer: "Ada" };
const DONE = { text: "Done." };
const ORDERS = { tool: "orders", arguments: {} };
const callsThenAnswers = ({ messages }) =>
  claudeSays(
    messages.length > 1
      ? [{ type: "text", ...DONE }]
      : [{ type: "tool_use", id: "a", name: "orders", input: {} }],
  );

/** A function that resolves for its callers only once there are `count` of them. */
function barrier(count) {
  const waiting = [];
  return () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) === count) for (const release of waiting) release("None.");
    });
}

for (const sdk of SDKS) {
  const { version, ai, contextKey } = sdk;
  const model = sdk.models(provider.url).claude;
  const toolsOf = (execute = async () => "None.") => ({ orders: toolOf(sdk, [], execute) });

  test(`version ${version} runs a loop, and leaves its state in the host's object`, async () => {
    await provider.reset([ORDERS, DONE]);
    const orders = ai.tool({ inputSchema: ai.jsonSchema({ type: "object" }), execute: async () => "None." });
    const state = {};
    const { text } = await ai.generateText({
      model,
      prompt: "What have I ordered?",
      stopWhen: ai.stepCountIs(10),
      ...promptPlan(prompts, "turn", { customer: "Ada" }, { tools: { orders }, state }),
    });
    const [, { tools, messages }] = await provider.bodies();
    assert.deepEqual(
      [text, tools[0].description, messages[2].content[0].content],
      ["Done.", "List the customer's orders.", "None."],
    );
    assert.match(JSON.stringify(state), /Ada/);
  });

  test(`version ${version} keeps the concurrent calls of one agent apart`, async () => {
    const chats = ["Ada", "Bob"].map((customer) => ({ customer, state: {}, prefixes: [] }));
    const bodies = await withProvider(new Array(4).fill(callsThenAnswers), async (url) => {
      const agent = new ai.ToolLoopAgent({
        model: sdk.models(url).claude,
        prepareCall: ({ options, ...call }) => ({ ...call, [contextKey]: options }),
        ...promptPlan(prompts, "turn", async ({ context }) => ({ customer: context.customer }), {
          tools: toolsOf(barrier(2)),
          state: ({ context }) => context.state,
          onTurn: (turn, { context }) => context.prefixes.push(turn.prefix.status),
        }),
      });
      const messages = [user("Hi.")];
      await Promise.all(chats.map((options) => agent.generate({ messages, options })));
    });
    const names = (value) => [...new Set(JSON.stringify(value).match(/Ada|Bob/g))].join();
    assert.deepEqual(bodies.map(names).sort(), ["Ada", "Ada", "Bob", "Bob"]);
    for (const { customer, state, prefixes } of chats) {
      assert.deepEqual([names(state), prefixes], [customer, ["started", "extended"]]);
    }
  });

  test(`version ${version} extends a conversation across streamed calls, by a stored state`, async () => {
    await provider.reset([DONE, DONE]);
    const agent = new ai.ToolLoopAgent({
      model,
      prepareCall: ({ options: { data, state }, ...call }) => ({
        ...call,
        ...promptPlan(prompts, "turn", data, { tools: toolsOf(), state }),
      }),
    });
    let [stored, messages] = ["{}", []];
    for (const customer of ["Ada", "Ada Lovelace"]) {
      const state = JSON.parse(stored);
      messages = [...messages, user("Hi.")];
      const result = await agent.stream({ messages, options: { data: { customer }, state } });
      messages.push({ role: "assistant", content: await result.text });
      stored = JSON.stringify(state);
    }
    const [first, second] = await provider.bodies();
    assert.deepEqual(second.system, first.system);
    assert.match(JSON.stringify(second.messages.at(-1)), /Ada Lovelace/);
  });

  test(`version ${version} keeps the old state if a request fails`, async () => {
    const state = {};
    await withProvider([], async (url) => {
      const plan = promptPlan(prompts, "turn", ADA, { tools: toolsOf(), state });
      await assert.rejects(runLoop(sdk, { model: sdk.models(url).claude, prompt: "Hi.", ...plan }), {
        statusCode: 400,
      });
    });
    assert.deepEqual(state, {});
  });

  test(`version ${version} refuses a state that two calls would share`, async () => {
    await provider.reset([DONE]);
    const fixed = {
      model,
      prompt: "Hi.",
      ...promptPlan(prompts, "turn", ADA, { tools: toolsOf(), state: {} }),
    };
    await runLoop(sdk, fixed);
    await assert.rejects(runLoop(sdk, fixed), /a `state` object serves one call/);

    await provider.reset([ORDERS, DONE]);
    const state = {};
    const tools = toolsOf(async () => (await runLoop(sdk, shared)).text);
    const shared = {
      model,
      prompt: "Hi.",
      ...promptPlan(prompts, "turn", ADA, { tools, state: () => state }),
    };
    await assert.rejects(runLoop(sdk, shared), /another call has started with the same `state`/);
  });

  test(`version ${version} records the writes that last an hour`, async () => {
    const own = await loaded(KDL);
    const cache_creation = { ephemeral_5m_input_tokens: 10, ephemeral_1h_input_tokens: 30 };
    const cacheDetails = [
      { ttl: "1h", inputTokens: 30 },
      { ttl: "5m", inputTokens: 10 },
    ];
    const replies = [
      claudeSays([{ type: "text", ...DONE }], {
        input_tokens: 1,
        output_tokens: 2,
        cache_creation_input_tokens: 40,
        cache_creation,
      }),
      {
        output: { message: { role: "assistant", content: [DONE] } },
        stopReason: "end_turn",
        usage: { inputTokens: 1, outputTokens: 2, totalTokens: 43, cacheWriteInputTokens: 40, cacheDetails },
      },
    ];
    await withProvider(replies, (url) =>
      warningsOf(async () => {
        for (const model of [sdk.models(url).claude, sdk.models(url).bedrock]) {
          await runLoop(sdk, { model, prompt: "Hi.", ...promptPlan(own, "turn", ADA, { tools: toolsOf() }) });
        }
      }),
    );
    const usage = { input: 2, cache_read: 0, cache_write: 80, cache_write_long: 60, output: 4 };
    assert.deepEqual((await own.cacheReport()).total.usage, usage);
  });
}

test("the prompt's spans are in the call's trace, which the ledger keeps", async () => {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
  );
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  try {
    for (const sdk of SDKS) {
      for (const isStreamed of [false, true]) {
        exporter.reset();
        await provider.reset([ORDERS, DONE]);
        const own = await loaded(KDL);
        const plan = promptPlan(own, "turn", ADA, {
          tools: { orders: toolOf(sdk, [], async () => "None.") },
        });
        const settings = { model: sdk.models(provider.url).claude, prompt: "Hi.", ...plan };
        // Version 6 emits spans itself. Version 7 leaves that to an integration, so the host's span stands in.
        if (sdk.version === 6) {
          await runLoop(sdk, { ...settings, experimental_telemetry: { isEnabled: true } }, isStreamed);
        } else {
          const inSpan = (span) => runLoop(sdk, settings, isStreamed).finally(() => span.end());
          await trace.getTracer("host").startActiveSpan("request", inSpan);
        }
        const spans = exporter.getFinishedSpans();
        const [{ trace_id }] = (await own.cacheReport()).runs;
        assert.deepEqual([...new Set(spans.map((span) => span.spanContext().traceId))], [trace_id]);
        assert.ok(spans.some(({ name }) => name === "request" || name.startsWith("ai.")));
        const assemblies = spans.filter(({ name }) => name === "assemble turn");
        assert.deepEqual(
          assemblies.map(({ attributes }) => attributes["gen_ai.prompt.name"]),
          ["turn", "turn"],
        );
      }
    }
  } finally {
    trace.disable();
    context.disable();
  }
});

test("the program for the local model prints its answer and its tokens", async () => {
  await provider.reset([{ text: "Paris." }]);
  const program = join(FRAMEWORKS, "local/ai_sdk_agent.mjs");
  const env = { ...process.env, LOCAL_MODEL_KEY: "none" };
  const { stdout, stderr } = await execute(process.execPath, [program, provider.url], { env });
  assert.match(stdout, /^Paris\.\n[1-9]\d* input tokens\n$/, stderr);
  assert.equal((await provider.bodies())[0].messages[0].content, "Answer in one short sentence.");
});
