// Checks arguments, as JavaScript callers have no compiler to do it.

import { fileURLToPath } from "node:url";
import { types } from "node:util";
import { DataError } from "./errors.js";

/** What an option must be, in words, and the test for it. */
export type Rule = readonly [string, (value: unknown) => boolean];

const isText = (value: unknown): value is string => typeof value === "string" && value.isWellFormed();
const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !(Symbol.iterator in value);

export const BOOLEAN: Rule = ["a boolean", (value) => typeof value === "boolean"];
export const FUNCTION: Rule = ["a function", (value) => typeof value === "function"];
export const OBJECT: Rule = ["an object", isRecord];
/** A class keeps its methods where they cannot be listed, so they would go unseen. */
export const PLAIN: Rule = [
  "a plain object",
  (value) => isRecord(value) && !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype),
];
export const STATE: Rule = ["the last turn's `state`, or `{}` to start a conversation", isRecord];
export const PATH: Rule = ["a path or a `file:` URL", (value) => isText(value) || value instanceof URL];
export const TIME: Rule = ["a `Date` or a string", (value) => types.isDate(value) || isText(value)];
export const WHOLE: Rule = ["a whole number", (value) => Number.isSafeInteger(value) && Number(value) >= 0];
export const POSITIVE: Rule = ["a whole number above 0", (value) => WHOLE[1](value) && value !== 0];
export const SIGNAL: Rule = [
  "an `AbortSignal`",
  (value) => isRecord(value) && typeof value.aborted === "boolean" && "addEventListener" in value,
];
export const STRING: Rule = ["a string", isText];
export const STRINGS: Rule = [
  "a string, or a list of them",
  (value) => isText(value) || (Array.isArray(value) && value.length > 0 && value.every(isText)),
];

/** An option that is misspelt would otherwise be ignored. */
export function checkOptions<Options extends object>(
  options: Options,
  rules: Record<keyof Options, Rule>,
): void {
  if (!isRecord(options) || SIGNAL[1](options)) throw new TypeError("the options must be a plain object");
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name)) {
      const known = Object.keys(rules).map((known) => `\`${known}\``);
      throw new TypeError(`unknown option \`${name}\`; the options are ${known.join(", ")}`);
    }
    const [expected, holds] = rules[name as keyof Options];
    if (value !== undefined && !holds(value))
      throw new TypeError(`the option \`${name}\` must be ${expected}`);
  }
}

export function requireString(what: string, value: unknown): string {
  if (!isText(value)) throw new TypeError(`${what} must be a string`);
  return value;
}

/** Throws unless it is a path. Relative ones stay so, since diagnostics name files by way of them. */
export function pathOf(path: string | URL): string {
  if (!PATH[1](path)) throw new TypeError(`the project must be ${PATH[0]}`);
  return typeof path === "string" && !path.startsWith("file://") ? path : fileURLToPath(path);
}

export function timeOf(what: string, time: Date | number | string): string {
  if (typeof time === "string") return time;
  const date = typeof time === "number" ? new Date(time) : time;
  if (!types.isDate(date) || Number.isNaN(date.getTime())) throw new DataError(`${what} is not a valid time`);
  return date.toISOString();
}
