// Asks the local model one question through the AI SDK's loop, and prints its answer and the ledger's input tokens.
// Usage: LOCAL_MODEL_KEY=… node ai_sdk_agent.mjs BASE_URL

import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

// The packages are installed in the Node package's folder.
const { resolve } = createRequire(new URL("../../../bindings/node/", import.meta.url));
const installed = (name) => import(pathToFileURL(resolve(name)));
const { createOpenAI } = await installed("@ai-sdk/openai");
const { ToolLoopAgent } = await installed("ai");
const { load } = await installed("promptplan");
const { promptPlan } = await installed("promptplan/ai-sdk");

const prompts = await load(new URL("main.kdl", import.meta.url));
const local = createOpenAI({ baseURL: process.argv[2], apiKey: process.env.LOCAL_MODEL_KEY ?? "none" });
const agent = new ToolLoopAgent({
  model: local.chat("smollm2"),
  temperature: 0,
  maxOutputTokens: 32,
  ...promptPlan(prompts, "ask"),
});

const { text } = await agent.generate({ prompt: "What is the capital of France?" });
const { usage } = (await prompts.cacheReport()).total;
console.log(text);
console.log(`${usage.input} input tokens`);
