// Our messages, out.

import { parseForJson } from "../decode.js";
import { TargetError } from "../errors.js";
import type { Message, Part } from "../types.js";
import { warn } from "../warn.js";
import { carriedBy, defined, type Fields, keptBy, objectAt } from "./carried.js";
import { type Dialect, revived, writeFile } from "./files.js";
import { longer, type MarkStyle, marked } from "./marks.js";

type Of<Type> = Extract<Part, { type: Type }>;

/** A part in the SDK's shape, whose mark is not yet written. */
interface Written {
  fields: Fields;
  cache: string | undefined;
}

/**
 * Writes the messages of one turn, in order. The fields that were kept from the SDK's object always come first, so
 * that they cannot replace a role or a guarded text.
 */
export class Writer {
  readonly #style: MarkStyle;
  readonly #dialect: Dialect;
  /** The calls that have no result yet. The SDK wants both a call's id and its name on each. */
  #open: { id: string; name: string }[] = [];
  #calls = 0;
  #index = -1;

  constructor(style: MarkStyle, dialect: Dialect) {
    this.#style = style;
    this.#dialect = dialect;
  }

  message(message: Message): Fields[] {
    const { role, content, native } = message;
    this.#index += 1;
    this.#warnOfFields(native);
    const more = marked(keptBy(message), undefined, this.#style);
    const [written, messages] = [this.#parts(content, role), [] as Fields[]];
    for (const [index, { fields, cache }] of written.entries()) {
      // The SDK has one text to a system message, and results in messages of their own.
      if (role === "system") {
        if (fields.type !== "text") throw this.#refusal("takes only text in a system message");
        const own = { ...(index === written.length - 1 && more), role, content: fields.text };
        messages.push(marked(own, cache, this.#style));
        continue;
      }
      const speaker = role === "user" && fields.type === "tool-result" ? "tool" : role;
      if (messages.at(-1)?.role !== speaker) messages.push({ ...more, role: speaker, content: [] });
      ((messages.at(-1) as Fields).content as Fields[]).push(marked(fields, cache, this.#style));
    }
    return messages;
  }

  #refusal(predicate: string): TargetError {
    return new TargetError(`messages[${this.#index}]: the AI SDK ${predicate}`);
  }

  #warnOfFields(native: object | undefined): void {
    for (const [key, value] of Object.entries(objectAt(native, "fields"))) {
      const isEmpty = !value || (Array.isArray(value) && value.length === 0);
      if (!isEmpty && !["type", "id", "status", "index"].includes(key)) {
        warn(`the AI SDK has no field \`${key}\`, so it is left out`);
      }
    }
  }

  #parts(parts: Part[], role: Message["role"], isInResult = false): Written[] {
    const written: Written[] = [];
    for (const part of parts) {
      const fields = this.#part(part, role, isInResult);
      const [cache, last] = [lifetimeOf(part), written.at(-1)];
      if (fields) written.push({ fields, cache });
      else if (last) last.cache = longer(last.cache, cache);
      this.#warnOfFields(part.native);
    }
    return written;
  }

  #part(part: Part, role: Message["role"], isInResult: boolean): Fields | undefined {
    const more = keptBy(part);
    switch (part.type) {
      case "text":
      case "rendered":
        return { ...more, type: "text", text: part.text };
      case "json":
        return { type: "text", text: JSON.stringify(part.value) };
      case "media":
        return writeFile(part, more, this.#dialect, isInResult);
      case "call":
        return { ...more, ...this.#call(part, more.input) };
      case "result":
        return { ...more, ...this.#result(part, objectAt(more, "output")) };
      case "provider": {
        const carried = carriedBy(part);
        return carried ? revived(carried.part) : this.#foreign(part.value, role, more);
      }
      default:
        throw this.#refusal(`has no \`${part.type}\` part`);
    }
  }

  #call({ id, name, arguments: given }: Of<"call">, unparsed: unknown): Fields {
    this.#calls += 1;
    const call = { id: id ?? `call_${this.#calls}`, name };
    this.#open.push(call);
    try {
      const input =
        typeof given === "string" ? parseForJson(given.trim() || "{}") : (given ?? unparsed ?? {});
      return { type: "tool-call", toolCallId: call.id, toolName: name, input };
    } catch {
      throw this.#refusal(`takes no call of \`${name}\` whose arguments are not JSON`);
    }
  }

  #result(result: Of<"result">, more: Fields): Fields {
    const call = this.#open.find(({ id, name }) => (result.id ? id === result.id : name === result.name));
    this.#open = this.#open.filter((open) => open !== call);
    const [toolCallId, toolName] = [call?.id ?? result.id, result.name ?? call?.name];
    const output = { ...marked(more, undefined, this.#style), ...this.#output(result, more.type) };
    return { type: "tool-result", toolCallId, toolName, output };
  }

  #output(result: Of<"result">, stated: unknown): Fields {
    const { content, is_error } = result;
    const [only, prefix] = [content.length === 1 ? content[0] : undefined, is_error ? "error-" : ""];
    if (only?.type === "json") return { type: `${prefix}json`, value: only.value };
    const parts = this.#parts(content, "tool", true).map(({ fields }) => fields);
    const texts = parts.filter(({ type }) => type === "text").map(({ text }) => text);
    if (stated === "execution-denied") return { type: stated, ...defined({ reason: texts[0] }) };
    if (stated !== "content" && texts.length === parts.length && (parts.length <= 1 || is_error)) {
      return { type: `${prefix}text`, value: texts.join("\n") };
    }
    if (is_error) warn("the AI SDK cannot flag a result with media as an error, so only its content is sent");
    // OpenAI's provider reads the marker of such a result only from its parts.
    const inner = this.#style.marks === "openai" ? lifetimeOf(result) : undefined;
    const value = parts.map((part) => marked(part, part === parts.at(-1) ? inner : undefined, this.#style));
    return { type: "content", value };
  }

  /** The model can do without its own notes, but not without what it was asked about. */
  #foreign(part: Fields, role: Message["role"], more: Fields): Fields | undefined {
    const reasoning = (text: unknown, anthropic: Fields) => ({
      providerOptions: { anthropic },
      ...more,
      type: "reasoning",
      text,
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

/** The mark after a part, or inside it. */
export function lifetimeOf(part: Part): string | undefined {
  const inner = part.type === "result" ? part.content.map(({ cache }) => cache) : [];
  return inner.reduce(longer, part.cache);
}
