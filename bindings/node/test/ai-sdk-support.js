// Both versions of the AI SDK, and the provider on loopback that the adapters of all frameworks are tested with.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { after } from "node:test";
import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai7 from "ai";
import * as ai6 from "ai-6";
import { createAnthropic as createAnthropic6 } from "anthropic-for-ai-6";
import { createAmazonBedrock as createAmazonBedrock6 } from "bedrock-for-ai-6";
import { createOpenAI as createOpenAI6 } from "openai-for-ai-6";
import { REPOSITORY } from "./support.js";

globalThis.AI_SDK_LOG_WARNINGS = false;

export const FRAMEWORKS = join(REPOSITORY, "tests/frameworks");

function sdk(version, ai, anthropic, openAi, bedrock) {
  return {
    version,
    ai,
    anthropicTools: anthropic({ apiKey: "none" }).tools,
    contextKey: version === 7 ? "runtimeContext" : "experimental_context",
    instructionsKey: version === 7 ? "instructions" : "system",
    /** By the name that the scenario's project has for each. */
    models: (baseURL) => {
      const settings = { baseURL, apiKey: "none" };
      return {
        claude: anthropic(settings)("claude-sonnet-4-5"),
        bound: anthropic(settings)("claude-sonnet-5-5"),
        responses: openAi(settings).responses("gpt-5.6"),
        chat: openAi(settings).chat("gpt-5.2"),
        azure: openAi({ ...settings, name: "azure" }).responses("gpt-5.6"),
        bedrock: bedrock({ ...settings, region: "none" })("us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        boundOnBedrock: bedrock({ ...settings, region: "none" })("us.anthropic.claude-sonnet-5-5"),
      };
    },
  };
}

export const SDKS = [
  sdk(7, ai7, createAnthropic, createOpenAI, createAmazonBedrock),
  sdk(6, ai6, createAnthropic6, createOpenAI6, createAmazonBedrock6),
];

/** Runs the SDK's loop to its end. Gives the last text, the steps and all new messages. */
export async function runLoop({ ai }, settings, isStreamed = false) {
  const all = { maxRetries: 0, maxOutputTokens: 2048, stopWhen: ai.stepCountIs(10), ...settings };
  const errors = [];
  const result = isStreamed
    ? ai.streamText({ ...all, onError: ({ error }) => errors.push(error) })
    : await ai.generateText(all);
  await result.consumeStream?.();
  if (errors.length > 0) throw errors[0];
  // In version 7, `response` has only the last step's messages.
  const messages = (await result.responseMessages) ?? (await result.response).messages;
  return { text: await result.text, steps: await result.steps, messages };
}

/** A tool whose parameters are all strings. */
export function toolOf({ ai }, names, execute, more = {}) {
  const properties = Object.fromEntries(names.map((name) => [name, { type: "string" }]));
  const inputSchema = ai.jsonSchema({ type: "object", properties, required: names });
  return ai.tool({ description: "The agent's own words.", inputSchema, execute, ...more });
}

/** Starts `provider.py` for one test file. */
export async function startProvider() {
  const binary = process.env.PROMPTPLAN_BINARY ?? join(REPOSITORY, "target/debug/promptplan");
  const child = spawn("python3", ["-B", join(FRAMEWORKS, "provider.py"), binary], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  after(() => child.stdin.end());
  const url = String((await once(child.stdout, "data"))[0]).trim();
  const ask = async (path, options) => (await fetch(url + path, options)).json();
  const requests = () => ask("/requests");
  return {
    url,
    requests,
    bodies: async () => (await requests()).map(({ body }) => body),
    /** With no replies, the scenario's are given. */
    reset: (replies = []) => ask("/reset", { method: "POST", body: JSON.stringify(replies) }),
    faults: (model) => ask(`/faults/${model}`),
  };
}
