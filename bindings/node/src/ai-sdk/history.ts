// The AI SDK's messages, in.

import { types } from "node:util";
import type { ModelMessage } from "ai";
import { base64 } from "../encode.js";
import { DataError } from "../errors.js";
import type { Media, Message, Part } from "../types.js";
import { callsAwaitingApproval, joinResponses } from "./approvals.js";
import { carriedBy, carry, defined, type Fields, isFile, isObject } from "./carried.js";

/**
 * Turns the AI SDK's messages into a history, which `toAiSdk` gives back with the guard and the marks applied.
 * A turn's `durable` messages may be among them. Approval responses join the tool message that follows them.
 */
export function fromAiSdk(messages: readonly (ModelMessage | Message)[]): Message[] {
  const checked = objects("messages", messages);
  const awaited = callsAwaitingApproval(checked);
  const history = checked.map(({ role, content, native, ...rest }, index) => {
    const given = typeof content === "string" ? [{ type: "text", text: content }] : content;
    const [message, place] = [defined(rest), `messages[${index}].content`];
    const parts = objects(place, given).flatMap((part, at) =>
      awaited.has(part) ? [carry({ part, awaitsApproval: true })] : partsOf(part, role, `${place}[${at}]`),
    );
    return {
      role,
      content: message ? [carry({ message }), ...parts] : parts,
      ...defined({ native }),
    } as Message;
  });
  return joinResponses(history);
}

function objects(place: string, list: unknown): Fields[] {
  if (!Array.isArray(list) || !list.every(isObject))
    throw new DataError(`\`${place}\` must be a list of objects`);
  return list;
}

/** Leaves the checking of fields to the core, which does it for every shape. */
function modelled(part: Fields, more: Fields): Part[] {
  const next = defined(more);
  return [...(next ? [carry({ next })] : []), defined(part) as Part];
}

function partsOf(part: Fields, role: unknown, place: string): Part[] {
  const { type, ...fields } = part;
  if (type === "rendered" || type === "block" || type === "media") return [part as Part];
  if (type === "text") {
    const { text, ...more } = fields;
    return modelled({ type, text }, more);
  }
  if (type === "reasoning") return [reasoning(part)];
  if (type === "tool-call" && !fields.providerExecuted) return call(fields);
  if (type === "tool-result" && role !== "assistant") return result(fields, place);
  return media(part) ?? [carry({ part }, type === "reasoning-file")];
}

/** Claude's thinking takes Anthropic's own shape, in which the core knows when it has gone stale. */
function reasoning(part: Fields): Part {
  const { anthropic, ...others } = isObject(part.providerOptions) ? part.providerOptions : {};
  const { signature, redactedData, ...more } = isObject(anthropic) ? anthropic : {};
  if (defined(others) || defined(more) || !(signature || redactedData)) return carry({ part }, true);
  const thinking: Fields = signature
    ? { type: "thinking", thinking: part.text, signature }
    : { type: "redacted_thinking", data: redactedData };
  return thinking as Part;
}

function call({ toolCallId: id, toolName: name, input, ...more }: Fields): Part[] {
  // The SDK keeps input that did not parse as the model wrote it.
  const [args, kept] = isObject(input) ? [input, more] : [null, { ...more, input }];
  return modelled({ type: "call", id, name, arguments: args }, kept);
}

function result({ toolCallId: id, toolName: name, output, ...more }: Fields, place: string): Part[] {
  if (!isObject(output)) throw new DataError(`\`${place}.output\` must be an object`);
  const { type, value, reason, ...rest } = output;
  const made = (content: unknown[], isPlain: boolean, files: Fields[] = []) => {
    const is_error =
      type === "error-text" || type === "error-json" || type === "execution-denied" || undefined;
    const stated = isPlain ? defined(rest) : { ...rest, type };
    const parts = modelled({ type: "result", id, name, content, is_error }, { ...more, output: stated });
    return files.some(defined) ? [carry({ files }), ...parts] : parts;
  };
  switch (type) {
    case "text":
    case "error-text":
      return made([{ type: "text", text: value }], true);
    case "json":
    case "error-json":
      return made([{ type: "json", value: value ?? null }], true);
    case "execution-denied":
      return made(reason === undefined ? [] : [{ type: "text", text: reason }], false);
    case "content": {
      const inside = `${place}.output.value`;
      const groups = objects(inside, value).map((part, at) => partsOf(part, "tool", `${inside}[${at}]`));
      const hasFile = (group: Part[]) => group.some(isFile);
      const files = groups.filter(hasFile).map(([first]) => (first && carriedBy(first)?.next) ?? {});
      const parts = groups.flatMap((group) => (hasFile(group) ? group.filter(isFile) : group));
      return made(parts, parts.length > 1 || parts[0]?.type === "media", files);
    }
    default:
      throw new DataError(`\`${place}.output\` has the unknown type \`${String(type)}\``);
  }
}

/** Nothing, unless it is an image or a file whose content or URL is given. */
function media({ type, data, image, url, mediaType, filename: name, ...more }: Fields): Part[] | undefined {
  const [, kind, spelling] = /^(image|file)(-data|-url)?$/.exec(String(type)) ?? [];
  const source = kind && sourceOf(data ?? image ?? url);
  if (!source) return undefined;
  const stated = mediaType ?? (kind === "image" ? "image" : undefined);
  const media_type = typeof stated === "string" && !stated.includes("/") ? `${stated}/*` : stated;
  // Version 6 of the SDK takes no other spelling in a result.
  return modelled({ type: "media", ...source, media_type, name }, spelling ? { ...more, type } : more);
}

function sourceOf(given: unknown): Omit<Media, "media_type"> | undefined {
  if (given instanceof URL) return { url: given.href };
  if (typeof given === "string") return given.includes(":") ? { url: given } : { data: given };
  if (ArrayBuffer.isView(given) || types.isAnyArrayBuffer(given)) return { data: base64(given) };
  if (!isObject(given)) return undefined;
  if (given.type === "text") return { text: given.text as string };
  return given.type === "data" || given.type === "url" ? sourceOf(given[given.type]) : undefined;
}
