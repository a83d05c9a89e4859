// Converts what the SDK gives a model into a step for the core, and the core's request back.

import { SetupError } from "../errors.js";
import type { Api, Tool } from "../types.js";
import { defined, type Fields, isObject, objectAt } from "./carried.js";
import { undisguised } from "./disguises.js";
import { readMessages } from "./history.js";
import { type MarkStyle, marksOf } from "./marks.js";
import { lifetimeOf } from "./messages.js";
import type { Model, ModelCall } from "./model.js";
import { demoteLaterSystem, type FrameworkRequest, writeMessages } from "./request.js";
import { ownParameters, withParameters } from "./settings.js";
import { writeTools } from "./tools.js";

/** By the name of a model's provider, its API. For any other, such as a gateway, the declared model's counts. */
const APIS: [RegExp, Api][] = [
  [/^amazon-bedrock$/, "bedrock"],
  [/\.messages$/, "anthropic"],
  [/^google\./, "gemini"],
  [/\.responses$/, "openai-responses"],
  [/\.chat$/, "openai-chat"],
];

/** The options that make a provider add messages from its own store. */
const SERVER_HISTORIES = ["previousResponseId", "conversation", "previousInteractionId"];

export class StepConverter {
  readonly #model: Model;
  readonly #call: ModelCall;
  readonly #api: Api | null;
  /** The agent's own instructions, which lead the prompt. */
  readonly #instructions: Fields[];

  /** `messages` are the step's. A system message among them may be a client's, so it is no instruction. */
  constructor(model: Model, call: ModelCall, messages: Fields[]) {
    refuseServerHistory(call.providerOptions ?? {});
    this.#model = model;
    this.#call = call;
    this.#api = APIS.find(([name]) => name.test(model.provider))?.[1] ?? null;
    this.#instructions = call.prompt.slice(0, leadingSystem(call.prompt) - leadingSystem(messages));
  }

  step(): object {
    const [api, { prompt, tools = [] }] = [this.#api, this.#call];
    return {
      api,
      model_id: this.#model.modelId,
      parameters: ownParameters(api, this.#call),
      later_system: api === "anthropic" || api === "openai-responses" || api === "openai-chat",
      instructions: this.#instructions.map(({ content }) => content),
      messages: readMessages(undisguised(prompt.slice(this.#instructions.length))),
      tools: tools.map(readTool),
    };
  }

  call(request: FrameworkRequest): ModelCall {
    const [call, style] = [this.#call, this.#style(request)];
    const instructions = this.#instructions;
    // With no system message at the front, Anthropic's provider would move a later one there.
    if (request.api === "anthropic" && instructions.length + request.system.length === 0) {
      demoteLaterSystem(request);
    }
    const { system, messages } = writeMessages(
      request,
      style,
      this.#model.specificationVersion,
      instructions,
    );
    const own = new Map(call.tools?.map((tool) => [tool.name as string, tool]));
    const tools = writeTools(request.tools, own, (schema) => schema, style).map(([, tool]) => tool);
    return {
      ...call,
      prompt: [...system, ...messages],
      tools: tools.length > 0 ? tools : undefined,
      toolChoice: tools.length > 0 ? this.#toolChoice(request) : undefined,
      providerOptions: withParameters(request, style.marks, call),
    };
  }

  #style({ api, mark_format, system, messages, tools }: FrameworkRequest): MarkStyle {
    const isAzure = api === "openai-responses" && this.#model.provider.includes("azure");
    const parts = [...system, ...messages.flatMap(({ content }) => content)];
    const isExclusive = tools.some(({ cache }) => cache) || parts.some(lifetimeOf);
    return { api, marks: marksOf(mark_format), isExclusive, ...(isAzure && { openAiKey: "azure" }) };
  }

  /** The SDK enforces a choice that the host has made, so that one stands. */
  #toolChoice({ tool_choice: choice }: FrameworkRequest): Fields | undefined {
    const own = this.#call.toolChoice;
    if (!choice || (own && own.type !== "auto")) return own;
    return typeof choice === "string" ? { type: choice } : { type: "tool", toolName: choice.tool };
  }
}

function leadingSystem(messages: Fields[]): number {
  const first = messages.findIndex(({ role }) => role !== "system");
  return first < 0 ? messages.length : first;
}

function readTool({ name, description, inputSchema: schema, strict, providerOptions }: Fields): Tool {
  const isDeferred = ["anthropic", "openai"].some((key) => objectAt(providerOptions, key).deferLoading);
  return defined({ name, description, schema, strict, defer_loading: isDeferred }) as unknown as Tool;
}

function refuseServerHistory(providerOptions: Fields): void {
  for (const [provider, options] of Object.entries(providerOptions)) {
    const thread = objectAt(options, "thread").type === "continue" ? "thread" : undefined;
    const key = SERVER_HISTORIES.find((key) => isObject(options) && options[key]) ?? thread;
    if (key) {
      throw new SetupError(
        `\`providerOptions.${provider}.${key}\` keeps the history on the provider's server, where it cannot be guarded; give the messages instead`,
      );
    }
  }
}
