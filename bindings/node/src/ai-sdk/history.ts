// The AI SDK's messages, in.

import type { ModelMessage } from "ai";
import { DataError } from "../errors.js";
import type { Message, Part } from "../types.js";
import { callsAwaitingApproval, isApproval, joinResponses } from "./approvals.js";
import { carry, defined, type Fields, isObject, keeping, objectAt } from "./carried.js";
import { isOwnDurable } from "./durable.js";
import { readFile } from "./files.js";

/** The providers that serve Claude, whose thinking is signed. */
const SIGNERS = ["anthropic", "amazonBedrock", "bedrock"];

/**
 * Turns the AI SDK's messages into a history, which `toAiSdk` gives back with the guard and the marks applied.
 * A turn's `durable` messages may be among them. Approval responses join the tool message that follows them.
 */
export function fromAiSdk(messages: readonly (ModelMessage | Message)[]): Message[] {
  return readMessages(objects("messages", messages));
}

/** Takes a host's messages or a model's prompt. Leaves the checking of fields to the core. */
export function readMessages(messages: Fields[]): Message[] {
  const reader = new Reader(callsAwaitingApproval(messages));
  return joinResponses(messages.map((message, index) => reader.message(message, index)));
}

/** Whether a part is in promptplan's own shape, as those of a turn's `durable` messages are. */
export function isOurs({ type }: Fields): boolean {
  return type === "rendered" || type === "block" || type === "media";
}

class Reader {
  readonly #awaitingApproval: Set<Fields>;
  /** The ids of the calls that a provider runs. The core must see neither them nor their results as a host's. */
  readonly #providerCalls = new Set<unknown>();
  #index = 0;

  constructor(awaitingApproval: Set<Fields>) {
    this.#awaitingApproval = awaitingApproval;
  }

  message({ role, content, native, ...more }: Fields, index: number): Message {
    this.#index = index;
    const given = typeof content === "string" ? [{ type: "text", text: content }] : content;
    return keeping({ role, content: this.#parts(given, role, `messages[${index}].content`), native }, more);
  }

  #parts(given: unknown, role: unknown, place: string): Part[] {
    return objects(place, given).map((part, at) => this.#part(part, role, `${place}[${at}]`));
  }

  #part(part: Fields, role: unknown, place: string): Part {
    const { type, ...fields } = part;
    if (isOurs(part)) return this.#own(part);
    switch (type) {
      case "text": {
        const { text, ...more } = fields;
        return keeping({ type, text }, more);
      }
      case "reasoning":
        return reasoning(part);
      case "tool-call":
        return this.#call(part);
      case "tool-result":
        return role === "assistant" || this.#providerCalls.has(part.toolCallId)
          ? carry({ part, kind: "result" })
          : this.#result(fields, place);
      default:
        if (isApproval(part)) return carry({ part, kind: "note" });
        return readFile(part) ?? carry({ part }, type === "reasoning-file");
    }
  }

  /** An origin makes the core demand the signature of a stored part, which is sent unguarded. */
  #own(part: Fields): Part {
    if (part.type === "media" || isOwnDurable(part)) return part as Part;
    return { ...(part as Part), native: { ...objectAt(part, "native"), origin: this.#index } };
  }

  #call(part: Fields): Part {
    const { type: _, toolCallId: id, toolName: name, input, ...more } = part;
    if (part.providerExecuted) this.#providerCalls.add(id);
    else this.#providerCalls.delete(id);
    if (this.#awaitingApproval.has(part)) return carry({ part, awaitsApproval: true });
    if (part.providerExecuted) return carry({ part });
    // The SDK keeps input that did not parse as the model wrote it.
    const [args, kept] = isObject(input) ? [input, more] : [null, { ...more, input }];
    return keeping({ type: "call", id, name, arguments: args }, kept);
  }

  #result({ toolCallId: id, toolName: name, output, ...more }: Fields, place: string): Part {
    if (!isObject(output)) throw new DataError(`\`${place}.output\` must be an object`);
    const { type, value, reason, ...rest } = output;
    const made = (content: unknown[], isPlain: boolean) => {
      const is_error =
        type === "error-text" || type === "error-json" || type === "execution-denied" || undefined;
      const stated = isPlain ? defined(rest) : { ...rest, type };
      return keeping<Part>({ type: "result", id, name, content, is_error }, { ...more, output: stated });
    };
    switch (type) {
      case "text":
      case "error-text":
        return made([{ type: "text", text: value }], true);
      case "json":
      case "error-json":
        return made([{ type: "json", value: asSent(value ?? null) }], true);
      case "execution-denied":
        return made(reason === undefined ? [] : [{ type: "text", text: reason }], false);
      case "content": {
        const parts = this.#parts(value, "tool", `${place}.output.value`);
        return made(parts, parts.length > 1 || parts[0]?.type === "media");
      }
      default:
        throw new DataError(`\`${place}.output\` has the unknown type \`${String(type)}\``);
    }
  }
}

function objects(place: string, list: unknown): Fields[] {
  if (!Array.isArray(list) || !list.every(isObject))
    throw new DataError(`\`${place}\` must be a list of objects`);
  return list;
}

/** A provider would call `JSON.stringify` on a tool's value, which takes such things as `NaN` that the core does not. */
function asSent(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    // The core takes a `bigint`, and says where a cycle is.
    return value;
  }
}

/** Claude's thinking takes Anthropic's own shape, in which the core knows when it has gone stale. */
function reasoning(part: Fields): Part {
  const { type: _, text: thinking, ...more } = part;
  const signed = SIGNERS.map((provider) => objectAt(part.providerOptions, provider));
  const { signature, redactedData, redactedContent } = Object.assign({}, ...signed);
  const data = redactedData ?? redactedContent;
  if (!signature && !data) return carry({ part }, true);
  const value = signature ? { type: "thinking", thinking, signature } : { type: "redacted_thinking", data };
  return keeping({ type: "provider", thinking: true, value, native: { api: "anthropic" } }, more);
}
