// A turn as arguments of the AI SDK, for a host that runs the loop itself.

import {
  jsonSchema,
  type ModelMessage,
  type Output,
  type SystemModelMessage,
  type Tool,
  type ToolChoice,
  type ToolSet,
} from "ai";
import { native } from "../native.js";
import { checkOptions, OBJECT, type Rule } from "../options.js";
import { Turn } from "../turn.js";
import { warn } from "../warn.js";
import { endAtApprovals, moveMarksOffApprovals } from "./approvals.js";
import type { Fields } from "./carried.js";
import { type MarkStyle, type Marks, marksOf } from "./marks.js";
import { outputOf } from "./output.js";
import { demoteLaterSystem, type FrameworkRequest, frameworkRequestOf, writeMessages } from "./request.js";
import { withParameters } from "./settings.js";
import { writeTools } from "./tools.js";

type ProviderOptions = NonNullable<SystemModelMessage["providerOptions"]>;

const MARKS: Rule = [
  "`anthropic`, `openai` or `bedrock`",
  (value) => value === "anthropic" || value === "openai" || value === "bedrock",
];

export interface AiSdkOptions {
  /**
   * By name, the host's side of each tool, such as its `execute`. The prompt decides which tools are on offer, and
   * its descriptions and schemas win. A tool that the project declares by name alone needs both here.
   */
  tools?: Record<string, Partial<Tool>> | undefined;
  /** Whose cache markers to write. The default is that of the declared model, or else `anthropic`. */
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
  checkOptions(options, { tools: OBJECT, providerOptions: OBJECT, marks: MARKS });
  const request = frameworkRequestOf(turn);
  const { api, tool_choice: choice } = request;
  const style = { api, marks: options.marks ?? marksOf(request.mark_format) };
  if (style.marks === "bedrock" || api === "gemini") demoteLaterSystem(request);
  moveMarksOffApprovals(request.messages);
  request.messages = endAtApprovals(request.messages);
  if (turn.tool_changes) {
    warn(
      "the AI SDK cannot append a change of tools, so the prefix broke; give the model `cannot tool-changes`",
    );
  }
  const { system, messages } = writeMessages(request, style, "messages");
  const providerOptions = withParameters(request, style.marks, options);
  return {
    instructions: system as SystemModelMessage[],
    system: system as SystemModelMessage[],
    messages: messages as ModelMessage[],
    allowSystemInMessages: messages.some(({ role }) => role === "system"),
    tools: toolSet(turn, request, new Map(Object.entries(options.tools ?? {})), style),
    ...(choice && {
      toolChoice: typeof choice === "string" ? choice : { type: "tool", toolName: choice.tool },
    }),
    ...(providerOptions && { providerOptions: providerOptions as ProviderOptions }),
    ...(turn.output && { output: outputOf(turn.toJSON().output as Fields) }),
  };
}

function toolSet(
  turn: Turn,
  { tools }: FrameworkRequest,
  own: Map<string, Fields>,
  style: MarkStyle,
): ToolSet {
  for (const name of own.keys()) {
    if (!tools.some((tool) => tool.name === name) && !native.declaresTool(Turn.assemblyOf(turn), name)) {
      warn(
        `tool \`${name}\` is left out: the project does not declare it; add \`tool ${name}\`, and put it in the prompt's \`tools\``,
      );
    }
  }
  return Object.fromEntries(writeTools(tools, own, jsonSchema, style)) as ToolSet;
}
