// What the AI SDK's messages hold and ours cannot, in the two forms that `src/runtime/framework.rs` has for it.

import type { Message, Part } from "../types.js";

export type Fields = Record<string, unknown>;

export interface Carried {
  /** A whole part that we do not model. */
  part: Fields;
  kind?: "result" | "note";
  /** Whether that part is a call that the SDK has yet to run or to deny. */
  awaitsApproval?: boolean;
}

export function carry(carried: Carried, thinking = false): Part {
  return { type: "provider", value: { type: "framework", ...carried }, ...(thinking && { thinking }) };
}

export function carriedBy(part: Part): Carried | undefined {
  const isCarried = part.type === "provider" && part.value.type === "framework" && isObject(part.value.part);
  return isCarried ? (part.value as unknown as Carried) : undefined;
}

/** A message or a part of ours, with the other fields of the SDK's. */
export function keeping<Ours extends Message | Part>(ours: Fields, more: Fields): Ours {
  const framework = defined(more);
  return defined(framework ? { ...ours, native: { ...(ours.native as Fields), framework } } : ours) as never;
}

export function keptBy({ native }: Message | Part): Fields {
  return objectAt(native, "framework");
}

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The object under a key, or an empty one. */
export function objectAt(holder: unknown, key: string): Fields {
  return isObject(holder) && isObject(holder[key]) ? holder[key] : {};
}

/** The fields that have a value, if any has. */
export function defined(fields: Fields): Fields | undefined {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** A copy with more of one provider's options. */
export function withOptions(fields: Fields, provider: string, more: Fields): Fields {
  const options = objectAt(fields, "providerOptions");
  return {
    ...fields,
    providerOptions: { ...options, [provider]: { ...objectAt(options, provider), ...more } },
  };
}

/** The parts of one type in some of the SDK's messages. */
export function partsOfType(type: string, messages: readonly Fields[]): Fields[] {
  const parts = messages.flatMap(({ content }): unknown[] => (Array.isArray(content) ? content : []));
  return parts.filter(isObject).filter((part) => part.type === type);
}
