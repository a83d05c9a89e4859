// Our messages, out.

import { Buffer } from "node:buffer";
import { parseForJson } from "../decode.js";
import { TargetError } from "../errors.js";
import type { Media, Message, Part } from "../types.js";
import { warn } from "../warn.js";
import { carriedBy, carry, defined, type Fields, isFile, isObject } from "./carried.js";
import { longer, type Marks, marked } from "./marks.js";

type Of<Type> = Extract<Part, { type: Type }>;

/** A part in the SDK's shape, whose mark is not yet written. */
interface Written {
  fields: Fields;
  cache: string | undefined;
}

/** Writes the messages of one turn, in order. */
export class Writer {
  readonly #marks: Marks;
  /** The calls that have no result yet. The SDK wants both a call's id and its name on each. */
  #open: { id: string; name: string }[] = [];
  #calls = 0;
  #index = -1;

  constructor(marks: Marks) {
    this.#marks = marks;
  }

  message({ role, content, native }: Message): Fields[] {
    this.#index += 1;
    this.#warnOfFields(native);
    const more = content.map(carriedBy).find((carried) => carried?.message)?.message;
    const [written, messages] = [this.#parts(content, role), [] as Fields[]];
    for (const [index, { fields, cache }] of written.entries()) {
      // The SDK has one text to a system message, and results in messages of their own.
      if (role === "system") {
        if (fields.type !== "text") throw this.#refusal("takes only text in a system message");
        const own = { role, content: fields.text, ...(index === written.length - 1 && more) };
        messages.push(marked(own, cache, this.#marks));
        continue;
      }
      const speaker = role === "user" && fields.type === "tool-result" ? "tool" : role;
      if (messages.at(-1)?.role !== speaker) messages.push({ role: speaker, content: [], ...more });
      ((messages.at(-1) as Fields).content as Fields[]).push(marked(fields, cache, this.#marks));
    }
    return messages;
  }

  #refusal(predicate: string): TargetError {
    return new TargetError(`messages[${this.#index}]: the AI SDK ${predicate}`);
  }

  #warnOfFields(native: object | undefined): void {
    const fields = (native as { fields?: Fields } | undefined)?.fields ?? {};
    for (const [key, value] of Object.entries(fields)) {
      const isEmpty = !value || (Array.isArray(value) && value.length === 0);
      if (!isEmpty && !["type", "id", "status", "index"].includes(key)) {
        warn(`the AI SDK has no field \`${key}\`, so it is left out`);
      }
    }
  }

  #parts(parts: Part[], role: Message["role"], isInResult = false): Written[] {
    const written: Written[] = [];
    let next: Fields = {};
    let files: Fields[] = [];
    for (const part of parts) {
      const carried = carriedBy(part);
      const fields = carried
        ? carried.part && revived(carried.part)
        : this.#part(withFileFields(part, files), role, next, isInResult);
      const inner = part.type === "result" ? part.content.map(({ cache }) => cache) : [];
      const [cache, last] = [inner.reduce(longer, part.cache), written.at(-1)];
      if (fields) written.push({ fields, cache });
      else if (last) last.cache = longer(last.cache, cache);
      next = carried?.next ?? {};
      files = carried ? (carried.files ?? files) : [];
      this.#warnOfFields(part.native);
    }
    return written;
  }

  #part(part: Part, role: Message["role"], more: Fields, isInResult: boolean): Fields | undefined {
    switch (part.type) {
      case "text":
      case "rendered":
        return { type: "text", text: part.text, ...more };
      case "json":
        return { type: "text", text: JSON.stringify(part.value) };
      case "media":
        return file(part, more, isInResult);
      case "call":
        return { ...this.#call(part), ...more };
      case "result":
        return { ...more, ...this.#result(part, isObject(more.output) ? more.output : {}) };
      case "provider":
        return this.#foreign(part.value, role);
      default:
        throw this.#refusal(`has no \`${part.type}\` part`);
    }
  }

  #call({ id, name, arguments: given }: Of<"call">): Fields {
    this.#calls += 1;
    const call = { id: id ?? `call_${this.#calls}`, name };
    this.#open.push(call);
    try {
      const input = typeof given === "string" ? parseForJson(given.trim() || "{}") : (given ?? {});
      return { type: "tool-call", toolCallId: call.id, toolName: name, input };
    } catch {
      throw this.#refusal(`takes no call of \`${name}\` whose arguments are not JSON`);
    }
  }

  #result(result: Of<"result">, more: Fields): Fields {
    const call = this.#open.find(({ id, name }) => (result.id ? id === result.id : name === result.name));
    this.#open = this.#open.filter((open) => open !== call);
    const [toolCallId, toolName] = [call?.id ?? result.id, result.name ?? call?.name];
    return {
      type: "tool-result",
      toolCallId,
      toolName,
      output: { ...this.#output(result, more.type), ...more },
    };
  }

  #output({ content, is_error }: Of<"result">, stated: unknown): Fields {
    const [only, prefix] = [content.length === 1 ? content[0] : undefined, is_error ? "error-" : ""];
    if (only?.type === "json") return { type: `${prefix}json`, value: only.value };
    const parts = this.#parts(content, "tool", true).map(({ fields }) => fields);
    const texts = parts.filter(({ type }) => type === "text").map(({ text }) => text);
    if (stated === "execution-denied") return { ...defined({ reason: texts[0] }) };
    if (stated !== "content" && texts.length === parts.length && (parts.length <= 1 || is_error)) {
      return { type: `${prefix}text`, value: texts.join("\n") };
    }
    if (is_error) warn("the AI SDK cannot flag a result with media as an error, so only its content is sent");
    return { type: "content", value: parts };
  }

  /** The model can do without its own notes, but not without what it was asked about. */
  #foreign(part: Fields, role: Message["role"]): Fields | undefined {
    const reasoning = (text: unknown, anthropic: Fields) => ({
      type: "reasoning",
      text,
      providerOptions: { anthropic },
    });
    if (part.type === "thinking") return reasoning(part.thinking, { signature: part.signature });
    if (part.type === "redacted_thinking") return reasoning("", { redactedData: part.data });
    const kind = String(part.type ?? Object.keys(part)[0]);
    if (kind.startsWith("tool-") || kind === "image")
      throw this.#refusal("history must go through `fromAiSdk`");
    const predicate = `cannot take a provider's own \`${kind}\` part`;
    if (role !== "assistant") throw this.#refusal(predicate);
    warn(`the AI SDK ${predicate}, so it is left out`);
    return undefined;
  }
}

/** Puts the fields that were carried outside a result back before each of its files. */
function withFileFields(part: Part, files: Fields[]): Part {
  if (part.type !== "result" || files.length === 0) return part;
  const left = [...files];
  const restored = (inner: Part) => (isFile(inner) ? [carry({ next: left.shift() ?? {} }), inner] : [inner]);
  return { ...part, content: part.content.flatMap(restored) };
}

/** Where it can, this uses the spelling that versions 6 and 7 of the SDK share. */
function file(media: Media, more: Fields, isInResult: boolean): Fields {
  const { url, text, media_type: mediaType, name: filename } = media;
  const data = text === undefined ? media.data : Buffer.from(text).toString("base64");
  const common = { type: "file", ...defined({ mediaType, filename }), ...more };
  if (more.type)
    return {
      ...common,
      ...defined({ url, data }),
      type: `${more.type}`.replace(/url|data/, url ? "url" : "data"),
    };
  if (url !== undefined)
    return { ...common, data: isInResult ? { type: "url", url: urlOf(url) } : urlOf(url) };
  if (isInResult) return { ...common, data: { type: "data", data } };
  return {
    ...common,
    data: text === undefined || mediaType === "text/plain" ? data : { type: "text", text },
  };
}

function urlOf(text: string): URL {
  if (!URL.canParse(text)) throw new TargetError("the AI SDK takes no media whose URL is invalid");
  return new URL(text);
}

/** A URL crossed the assembly as text. */
function revived(part: Fields): Fields {
  const { data } = part;
  return isObject(data) && typeof data.url === "string"
    ? { ...part, data: { ...data, url: urlOf(data.url) } }
    : part;
}
