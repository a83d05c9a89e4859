// Recognises plain data, for which `JSON.stringify` writes what our own encoder would, in a fraction of the time.

/** Deeper data may be a cycle, which the encoder names. */
const DEEPEST = 64;
/** In characters. Even if each needs an escape of six, the JSON is within the encoder's limit. */
const ROOM = 16 * 1024 * 1024;
/** The characters that a value counts as, beside its text. */
const VALUE_SIZE = 8;

/** The JSON of a value that is made of objects, arrays, strings and ordinary numbers alone; otherwise nothing. */
export function plainJson(value: unknown): string | undefined {
  try {
    const json = roomAfter(value, ROOM, 0) >= 0 ? JSON.stringify(value) : undefined;
    // A lone surrogate is written as an escape, and one search for that is cheaper than a check of each string.
    return json?.includes("\\ud") ? undefined : json;
  } catch {
    // A getter threw, and the encoder will say which.
    return undefined;
  }
}

/** What is left of `room` once `value` is written. It is negative if the value is too large or is not plain. */
function roomAfter(value: unknown, room: number, depth: number): number {
  if (typeof value === "string") return room - VALUE_SIZE - value.length;
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? room - VALUE_SIZE : -1;
  if (value === null || value === undefined || typeof value === "boolean") return room - VALUE_SIZE;
  if (typeof value !== "object" || depth > DEEPEST) return -1;
  if ((value as { toJSON?: unknown }).toJSON !== undefined) return -1;
  const prototype = Object.getPrototypeOf(value);
  let left = room - VALUE_SIZE;
  if (Array.isArray(value)) {
    if (prototype !== Array.prototype) return -1;
    for (let at = 0; at < value.length && left >= 0; at++) left = roomAfter(value[at], left, depth + 1);
    return left;
  }
  if (prototype !== Object.prototype) return -1;
  for (const key in value) {
    if (left < 0) return -1;
    left = roomAfter((value as Record<string, unknown>)[key], left - key.length, depth + 1);
  }
  return left;
}
