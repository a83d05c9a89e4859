// The Vercel AI SDK's shapes. Only this entry point needs the `ai` package.

import {
  jsonSchema,
  type ModelMessage,
  Output,
  type SystemModelMessage,
  type Tool,
  type ToolChoice,
  type ToolSet,
} from "ai";
import { checkOptions, OBJECT } from "../options.js";
import { Turn } from "../turn.js";
import type * as ours from "../types.js";
import { warn } from "../warn.js";
import { endAtApprovals, moveMarksOffApprovals } from "./approvals.js";
import { defined, type Fields, isObject } from "./carried.js";
import { withClearing } from "./clearing.js";
import type { Marks } from "./marks.js";
import { Writer } from "./messages.js";
import { bodyWithThinking, delegating, isThinking, remedyFor } from "./thinking.js";
import { toolChoiceOf, toolSet } from "./tools.js";

export { fromAiSdk } from "./history.js";

type ProviderOptions = NonNullable<SystemModelMessage["providerOptions"]>;

/** As in `us.anthropic.claude-sonnet-5-5`. */
const BEDROCK_ID = /\banthropic\./;

export interface AiSdkOptions {
  /**
   * By name, the host's side of each tool, such as its `execute`. The prompt decides which tools are on offer, and
   * its descriptions and schemas win. A tool that the project declares by name alone needs both here.
   */
  tools?: Record<string, Partial<Tool>> | undefined;
  /** Whose cache markers to write. The default is `anthropic`, which other providers ignore. */
  marks?: Marks | undefined;
  /** The call's own `providerOptions`. Give them here, as we may have to add to them. */
  providerOptions?: ProviderOptions;
}

/** Arguments for `generateText` and `streamText`, to which the host adds `model`. */
export interface AiSdkPrompt {
  instructions: SystemModelMessage[];
  /** The same, under the name that version 6 of the SDK reads. */
  system: SystemModelMessage[];
  messages: ModelMessage[];
  /** Whether the prompt has a system message after its first turn. */
  allowSystemInMessages: boolean;
  tools: ToolSet;
  toolChoice?: ToolChoice<ToolSet>;
  output?: Output.Output;
  providerOptions?: ProviderOptions;
}

/** A turn in the AI SDK's shape, with its cache marks and tools. */
export function toAiSdk(turn: Turn, options: AiSdkOptions = {}): AiSdkPrompt {
  if (!(turn instanceof Turn)) throw new TypeError("`toAiSdk` takes a turn, as `assemble` resolves to");
  checkOptions(options, {
    tools: OBJECT,
    providerOptions: OBJECT,
    marks: ["`anthropic` or `openai`", (value) => value === "anthropic" || value === "openai"],
  });
  const { tools = {}, marks = "anthropic" } = options;
  const [assembly, writer, body] = [turn.toJSON(), new Writer(marks), bodyWithThinking(turn)];
  const remedy = body && remedyFor(body);
  moveMarksOffApprovals(assembly.messages);
  const isKept = (part: ours.Part) => remedy !== "remove" || !isThinking(part);
  const kept = assembly.messages.map((message) => ({ ...message, content: message.content.filter(isKept) }));
  const all = endAtApprovals(kept).flatMap((message) => writer.message(message)) as ModelMessage[];
  let providerOptions = remedy === "delegate" ? delegating(options.providerOptions) : options.providerOptions;
  if (assembly.context_management) {
    providerOptions = withClearing(assembly.context_management.edits, kept, providerOptions);
    if (marks !== "anthropic" || BEDROCK_ID.test(body?.model ?? "")) {
      warn(
        "only the AI SDK's Anthropic provider takes `context_management`; with another, no result is cleared",
      );
    }
  }
  if (assembly.tool_changes) {
    warn(
      "the AI SDK cannot append a change of tools, so the prefix broke; give the model `cannot tool-changes`",
    );
  }
  const first = all.findIndex(({ role }) => role !== "system");
  const instructions = all.slice(0, first < 0 ? all.length : first) as SystemModelMessage[];
  const messages = all.slice(instructions.length);
  return {
    instructions,
    system: instructions,
    messages,
    allowSystemInMessages: messages.some(({ role }) => role === "system"),
    tools: toolSet(assembly.tools, new Map(Object.entries(tools)), marks),
    ...(assembly.tool_choice && { toolChoice: toolChoiceOf(assembly.tool_choice) }),
    ...(providerOptions && { providerOptions: providerOptions as ProviderOptions }),
    ...(assembly.output && { output: outputOf(assembly.output) }),
  };
}

/** Providers want an object at the root, so any other type is asked for as `{"value": …}`, as in our own bodies. */
function outputOf(schema: Fields): Output.Output {
  if (schema.type === "object") return Output.object({ schema: jsonSchema(schema) });
  const { $defs, ...value } = schema;
  const wrapped: Fields = {
    type: "object",
    properties: { value },
    required: ["value"],
    additionalProperties: false,
    ...defined({ $defs }),
  };
  const validate = (answer: unknown) =>
    isObject(answer) && "value" in answer
      ? { success: true as const, value: answer.value }
      : { success: false as const, error: new Error("the answer has no `value`") };
  return Output.object({ schema: jsonSchema(wrapped, { validate }) });
}
