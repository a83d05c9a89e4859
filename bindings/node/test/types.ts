// Compiled, never run. Each expected error is a mistake that the generated types must catch.

import type Anthropic from "@anthropic-ai/sdk";
import { generateText, type LanguageModel, type ModelMessage, tool } from "ai";
import { type ConversationState, type Engine, load } from "promptplan";
import { fromAiSdk, toAiSdk } from "promptplan/ai-sdk";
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
