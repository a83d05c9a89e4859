// A turn as the core has fitted it for a framework. `src/runtime/framework.rs` has the contract.

import { decodeForJson } from "../decode.js";
import { native, typed } from "../native.js";
import { Turn } from "../turn.js";
import type { Api, Message, Part, Tool, ToolChoice } from "../types.js";
import { warn } from "../warn.js";
import type { Fields } from "./carried.js";
import type { Dialect } from "./files.js";
import { type MarkStyle, marked } from "./marks.js";
import { Writer } from "./messages.js";

export interface FrameworkRequest {
  api: Api | null;
  mark_format: Api | null;
  system: Part[];
  messages: Message[];
  tools: Tool[];
  tool_choice: ToolChoice | null;
  parameters: Fields;
  warnings: string[];
}

export function frameworkRequestOf(turn: Turn): FrameworkRequest {
  const request = decodeForJson<FrameworkRequest>(
    typed(() => native.frameworkRequest(Turn.assemblyOf(turn))),
  );
  for (const warning of request.warnings) warn(warning);
  return request;
}

/** The request's leading system messages, after the agent's own `instructions`, and its other messages. */
export function writeMessages(
  request: FrameworkRequest,
  style: MarkStyle,
  dialect: Dialect,
  instructions: Fields[] = [],
) {
  const writer = new Writer(style, dialect);
  const ours = request.system.length > 0 ? writer.message({ role: "system", content: request.system }) : [];
  const system = [...instructions.map((message) => marked(message, undefined, style)), ...ours];
  return {
    system: request.api === "openai-chat" ? joined(system) : system,
    messages: request.messages.flatMap((message) => writer.message(message)),
  };
}

/** Many chat templates refuse or drop all but the first system message. One with options, such as a mark, ends there. */
function joined(system: Fields[]): Fields[] {
  const messages: Fields[] = [];
  for (const message of system) {
    const last = messages.at(-1)?.providerOptions ? undefined : messages.pop();
    const separator = `${message.content}`.startsWith("\n") ? "" : "\n\n";
    messages.push(last ? { ...message, content: `${last.content}${separator}${message.content}` } : message);
  }
  return messages;
}

/** For a provider of the SDK's that would refuse a later system message, or move it to the front. */
export function demoteLaterSystem({ messages }: FrameworkRequest): void {
  for (const message of messages.filter(({ role }) => role === "system")) {
    message.role = "user";
    warn(
      "the AI SDK cannot send this model a system message after the first turn, so it is sent as the user's; " +
        "give the model `cannot later-system`",
    );
  }
}
