// What the AI SDK's messages hold and ours cannot crosses an assembly in `provider` parts.

import type { Part } from "../types.js";

export type Fields = Record<string, unknown>;

export interface Carried {
  /** A whole part that we do not model. */
  part?: Fields;
  /** Whether that part is a call that the SDK has yet to run or to deny. */
  awaitsApproval?: boolean;
  /** More fields of the part that follows. They come first so that a cache mark falls on that part. */
  next?: Fields;
  /** More fields of each file in the result that follows. A clip keeps a result's files, and no part between them. */
  files?: Fields[];
  /** More fields of the message. */
  message?: Fields;
}

const TYPE = "ai-sdk";

export function carry(carried: Carried, thinking = false): Part {
  return { type: "provider", value: { type: TYPE, ...carried }, ...(thinking && { thinking }) };
}

export function carriedBy(part: Part): Carried | undefined {
  return part.type === "provider" && part.value.type === TYPE ? part.value : undefined;
}

export function isCarried(part: Part): boolean {
  return carriedBy(part) !== undefined || (part.type === "result" && part.content.some(isCarried));
}

/** Whether a part is an image or a binary document. */
export function isFile(part: Part): boolean {
  return part.type === "media" && part.text === undefined;
}

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The fields that have a value, if any has. */
export function defined(fields: Fields): Fields | undefined {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
