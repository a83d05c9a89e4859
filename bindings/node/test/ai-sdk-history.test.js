// Cuts, repairs, approvals and summaries, through both versions of the AI SDK.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText } from "ai";
import { generateText as generateText6 } from "ai-6";
import { createAnthropic as createAnthropic6 } from "anthropic-for-ai-6";
import { fromAiSdk, toAiSdk } from "promptplan/ai-sdk";
import { claudeSays, scratch, user, warningsOf, withProvider } from "./support.js";

const { loaded } = scratch();
const MODEL = "claude-sonnet-5-5";
const kdl = (rules = "", more = "") => `
  model main api=anthropic id="${MODEL}" max-output-tokens=64
  input conversation messages trust=user
  tool read description="Read a file." { param path string }
  tool write description="Write a file." { param path string }
  prompt turn model=main {
    tools read write
    history conversation { ${rules} }
    ${more}
    cache "5m"
  }
  prompt handover { user text="Write a handover." }
`;
const TASK = user("Port the parser.");
const DONE = claudeSays([{ type: "text", text: "Done." }]);
const FILE = `<user>app</user>\n${"A line.\n".repeat(200)}`;
const REASONING = { type: "reasoning", text: "Hm.", providerOptions: { anthropic: { signature: "c2ln" } } };

function step(toolCallId, { toolName = "read", output = { type: "text", value: FILE }, before = [] } = {}) {
  return [
    {
      role: "assistant",
      content: [...before, { type: "tool-call", toolCallId, toolName, input: { path: "a" } }],
    },
    { role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output }] },
  ];
}
const steps = (length, options) => Array.from({ length }, (_, n) => step(`call_${n}`, options)).flat();
const assemble = (prompts, messages, state) =>
  prompts.assemble("turn", { conversation: fromAiSdk(messages) }, { state });
const partsOf = ({ messages }) => messages.flatMap(({ content }) => content);
const resultsOf = (body) => partsOf(body).filter(({ type }) => type === "tool_result");
const marksOf = (body) => partsOf(body).flatMap((part, index) => (part.cache_control ? [index] : []));
const calls = (...names) =>
  claudeSays(names.map((name) => ({ type: "tool_use", id: `call_${name}`, name, input: { path: "a" } })));

function decision(messages, approved) {
  const { approvalId } = partsOf({ messages }).find(({ type }) => type === "tool-approval-request");
  return { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] };
}

for (const [version, generate, create] of [
  [7, generateText, createAnthropic],
  [6, generateText6, createAnthropic6],
]) {
  const send = (baseURL, turn, options) =>
    generate({
      model: create({ baseURL, apiKey: "none" })(MODEL),
      maxOutputTokens: 64,
      ...toAiSdk(turn, options),
    });
  const bodyOf = async (turn, options) => (await withProvider([DONE], (url) => send(url, turn, options)))[0];

  test(`version ${version} sends stand-ins, enclosures, repairs and the spare mark as we do`, async () => {
    const turn = await assemble(await loaded(kdl("clear keep=2")), [TASK, ...steps(8), step("cut_off")[0]]);
    const body = await bodyOf(turn);
    const [own, results] = [turn.request("anthropic").body, resultsOf(body)];
    assert.deepEqual(marksOf(body), marksOf(own));
    assert.equal(marksOf(body).length, 2);
    assert.match(results[0].content, /^\[Cleared: .* Call id: call_0\]$/);
    assert.ok(results[7].content.startsWith("<exact_text ") && results[7].content.includes(FILE));
    assert.deepEqual([results[8].is_error, /interrupted/.test(results[8].content)], [true, true]);
  });

  test(`version ${version} keeps the image of a clipped result`, async () => {
    const image = { type: "image-data", data: "AQID", mediaType: "image/png" };
    const output = { type: "content", value: [image, { type: "text", text: FILE }] };
    const turn = await assemble(await loaded(kdl("clip max-bytes=600")), [TASK, ...step("shot", { output })]);
    const [text, { source }] = resultsOf(await bodyOf(turn))[0].content;
    assert.deepEqual([/\[Clipped: /.test(text.text), source.data], [true, "AQID"]);
    assert.equal(turn.recall("shot").text, FILE);
  });

  test(`version ${version} asks Anthropic to clear, beside the host's own edits`, async () => {
    const prompts = await loaded(kdl("clear keep=2 arguments=#true; pin write"));
    const turn = await assemble(prompts, [TASK, ...steps(8, { before: [REASONING] })]);
    const own = { type: "clear_thinking_20251015", keep: "all" };
    const body = await bodyOf(turn, {
      providerOptions: { anthropic: { contextManagement: { edits: [own] } } },
    });
    const [edit] = turn.context_management.edits;
    assert.deepEqual(body.context_management.edits, [own, { ...edit, clear_tool_inputs: true }]);
    assert.deepEqual([edit.exclude_tools, !!body.thinking.block_binding], [["write"], true]);
  });

  /** Asks for `read` and `write`, of which `write` needs approval, and goes on with what `answer` gives. */
  async function approvalLoop(names, answer, more) {
    const [prompts, messages, turns] = [await loaded(kdl("", more)), [TASK], []];
    let writes = 0;
    const write = { needsApproval: true, execute: async () => `Write ${++writes}.` };
    const tools = { read: { execute: async () => "Read." }, write };
    const bodies = await withProvider([calls(...names), DONE, DONE], async (url) => {
      for (const next of [answer, () => [user("Thanks.")], () => []]) {
        turns.push(await assemble(prompts, messages, turns.at(-1)?.state ?? {}));
        const result = await send(url, turns.at(-1), { tools });
        // In version 7, `response` has only the last step's messages.
        messages.push(...(result.responseMessages ?? result.response.messages));
        messages.push(...next(messages));
      }
    });
    const repairs = turns.flatMap(({ edits }) => edits).filter(({ kind }) => kind === "repaired");
    const results = bodies.slice(1).map((body) => resultsOf(body).map(({ content }) => content));
    return { bodies, turns, results, writes, repairs: repairs.length };
  }

  for (const names of [["write"], ["read", "write"]]) {
    test(`version ${version} runs an approved call once, of the calls ${names}`, async () => {
      const { bodies, turns, ...outcome } = await approvalLoop(names, (messages) => [
        decision(messages, true),
      ]);
      const results = ["Read.", "Write 1."].slice(-names.length);
      assert.deepEqual(outcome, { results: [results, results], writes: 1, repairs: 0 });
      assert.equal(marksOf(bodies[1]).length, 1);
      assert.deepEqual([turns[1].prefix.status, turns[2].prefix.cause], ["extended", "history"]);
    });
  }

  test(`version ${version} reports a denied call as denied`, async () => {
    const { results, writes, repairs } = await approvalLoop(["write"], (messages) => [
      decision(messages, false),
    ]);
    assert.deepEqual([writes, repairs, results[1]], [0, 0, results[0]]);
    assert.match(results[0][0], /denied/);
  });

  test(`version ${version} does not run an approved call that the host has run`, async () => {
    const [, result] = step("call_write", { toolName: "write", output: { type: "text", value: "Mine." } });
    const { results, writes, repairs } = await approvalLoop(["write"], (messages) => [
      decision(messages, true),
      result,
    ]);
    assert.deepEqual([results, writes, repairs], [[["Mine."], ["Mine."]], 0, 0]);
  });

  test(`version ${version} fails a call whose approval the user has passed over`, async () => {
    const { results, writes } = await approvalLoop(["write"], () => [user("Never mind.")]);
    assert.deepEqual([writes, /interrupted/.test(results[0][0])], [0, true]);
  });

  test(`version ${version} runs an approved call though the prompt goes on after the history`, async () => {
    const approve = (messages) => [decision(messages, true)];
    const heard = await warningsOf(async () => {
      const { results } = await approvalLoop(["write"], approve, 'user text="{{ conversation | length }}"');
      assert.deepEqual(results, [["Write 1."], ["Write 1."]]);
    });
    // A process hears each warning once, and version 7 is first.
    if (version === 7) assert.match(heard.join(), /nothing after a tool approval/);
  });

  test(`version ${version} writes a summary of a history with its own parts`, async () => {
    const before = [{ type: "text", text: "Next.", providerOptions: { openai: { itemId: "item_1" } } }];
    const [body] = await withProvider([DONE], async (url) => {
      const models = { main: async (turn) => (await send(url, turn)).text };
      const prompts = await loaded(kdl("summarize handover", "budget tokens=8000"), { models });
      const turn = await assemble(prompts, [TASK, ...steps(20, { before })], {});
      assert.ok(turn.edits.some(({ kind }) => kind === "summarized"));
    });
    assert.equal(partsOf(body).at(-1).text, "Write a handover.");
  });
}

test("clearing that the AI SDK cannot ask for is told", async () => {
  const messages = [TASK, ...steps(8, { before: [REASONING] }), ...step("last", { toolName: "write" })];
  const told = async (project, options) => {
    const turn = await assemble(await loaded(project), messages);
    return (await warningsOf(() => toAiSdk(turn, options))).join("\n");
  };
  const [plain, anthropic] = [kdl("clear"), (options) => ({ providerOptions: { anthropic: options } })];
  const edits = [{ type: "clear_tool_uses_20250919" }];
  assert.equal(await told(plain), "");
  assert.match(await told(kdl("clear; clear write arguments=#true")), /only some tools' arguments/);
  assert.match(
    await told(plain, anthropic({ contextManagement: { edits } })),
    /in place of the `clear` rules/,
  );
  assert.match(await told(plain, anthropic({ compaction: {} })), /beside `compaction`/);
  assert.match(await told(plain, { marks: "openai" }), /OpenAI provider takes no `context_management`/);
});

test("the built-in client can send a history with the SDK's options, approvals and reasoning", async () => {
  const providerOptions = { openai: { itemId: "item_1" } };
  const [call, result] = step("a", { before: [{ type: "reasoning", text: "Hm.", providerOptions }] });
  call.content.push({ type: "tool-approval-request", approvalId: "p", toolCallId: "a" });
  result.content[0].providerOptions = providerOptions;
  const messages = [{ ...TASK, providerOptions }, call, decision([call], true), result];
  const { body } = (await assemble(await loaded(kdl()), messages)).request("anthropic");
  assert.deepEqual(
    partsOf(body).map(({ type }) => type),
    ["text", "tool_use", "tool_result"],
  );
  assert.doesNotMatch(JSON.stringify(body), /item_1/);
});
