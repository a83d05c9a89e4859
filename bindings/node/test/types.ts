// Compiled, never run. Each expected error is a mistake that the generated types must catch.

import type Anthropic from "@anthropic-ai/sdk";
import {
  generateText,
  jsonSchema,
  type LanguageModel,
  type ModelMessage,
  streamText,
  ToolLoopAgent,
  tool,
} from "ai";
import { type ConversationState, type Engine, load } from "promptplan";
import { type AgentStep, fromAiSdk, promptPlan, toAiSdk } from "promptplan/ai-sdk";
import type { Prompts, Sources } from "../examples/prompts.js";

export async function untyped(client: Anthropic, model: LanguageModel, history: ModelMessage[]) {
  const prompts = await load("agent", {
    sources: { space: ({ account }, { signal }) => fetch(account, { signal }) },
  });
  const turn = await prompts.assemble("any", { conversation: fromAiSdk(history) });
  await prompts.assemble("other");
  const reply: Anthropic.Message = await client.messages.create(turn.body("anthropic"));
  await prompts.record(turn, reply);
  const read = { execute: async ({ address }: { address: string }) => address };
  const post = tool({ inputSchema: {} as never, execute: async (text: string) => text });
  await prompts.record(turn, await generateText({ model, ...toAiSdk(turn, { tools: { read, post } }) }));
  const cleared = turn.edits.filter(({ kind }) => kind === "cleared");
  cleared.map(({ call = "" }) => turn.recall(call)?.text.length);
  // @ts-expect-error: there may be no such call
  turn.recall("call_7").text;
  // @ts-expect-error: stored data has no methods
  turn.toJSON().recall("call_7");
  // @ts-expect-error: no such API
  turn.body("claude");
}

export async function typed(sources: Sources, owner: { account: string; agent: string }) {
  const prompts: Engine<Prompts> = await load<Prompts, Sources>("agent", { sources });
  const state: ConversationState = (await prompts.run().assemble("turn", owner, { state: {} })).state;
  await prompts.assemble("turn", { ...owner, conversation: [] }, { state, now: new Date() });
  await prompts.assemble("title");
  // @ts-expect-error: functions are missing
  await load<Prompts, Sources>("agent", { sources: { space: sources.space } });
  // @ts-expect-error: the wrong result
  await load<Prompts, Sources>("agent", { sources: { ...sources, embedded: () => 1 } });
  // @ts-expect-error: no such argument
  await load<Prompts, Sources>("agent", { sources: { ...sources, embedded: ({ url }) => url } });
  // @ts-expect-error: no such prompt
  await prompts.assemble("trun", owner);
  // @ts-expect-error: it needs data
  await prompts.assemble("turn");
  // @ts-expect-error: `agent` is missing
  await prompts.run().assemble("turn", { account: "a" });
  // @ts-expect-error: no such input
  await prompts.assemble("turn", { ...owner, converstaion: [] });
  // @ts-expect-error: not a string
  await prompts.send("turn", { ...owner, agent: 1 });
}

export async function inTheSdksLoop(prompts: Engine<Prompts>, model: LanguageModel) {
  const owner = { account: "a", agent: "b" };
  const inputSchema = jsonSchema<{ path: string }>({ type: "object" });
  const tools = { read: tool({ inputSchema, execute: async ({ path }) => path.length }) };
  const plan = promptPlan(prompts, "turn", owner, {
    tools,
    state: {},
    prepareStep: ({ stepNumber }) => (stepNumber > 3 ? { activeTools: ["read"] } : undefined),
    toolApproval: { read: ({ path }) => (path === "/" ? "denied" : undefined) },
  });
  const { staticToolResults } = await generateText({ model, prompt: "Hi.", ...plan });
  staticToolResults.map(({ output }): number => output);
  streamText({ model, prompt: "Hi.", ...promptPlan(prompts, "title") });

  type Chat = { account: string; state: ConversationState };
  const data = async ({ context }: AgentStep<Chat>) => ({ ...owner, account: context.account });
  new ToolLoopAgent({
    model,
    ...promptPlan(prompts, "turn", data, { tools, state: ({ context }) => context.state }),
  });
  // @ts-expect-error: no such prompt
  promptPlan(prompts, "trun", owner);
  // @ts-expect-error: `agent` is missing
  promptPlan(prompts, "turn", () => ({ account: "a" }));
  // @ts-expect-error: no such tool
  promptPlan(prompts, "turn", owner, { tools, toolApproval: { write: "denied" } });
}

export function withoutTheHistory(
  prompts: Engine<{ turn: { conversation: readonly object[]; tags: string[] } }>,
) {
  promptPlan(prompts, "turn", { tags: [] });
  // @ts-expect-error: only the history may be left out
  promptPlan(prompts, "turn", {});
}
