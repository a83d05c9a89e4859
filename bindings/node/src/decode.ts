// Reads the addon's JSON. An integer past 2^53 comes as a string that starts with a lone surrogate.

const rawJson = (JSON as { rawJSON?: (text: string) => unknown }).rawJSON;

function parse(json: string, integer: (digits: string) => unknown): unknown {
  if (!json.includes('"\\ud800')) return JSON.parse(json);
  return JSON.parse(json, (_, value: unknown) =>
    typeof value === "string" && !value.isWellFormed() ? integer(value.slice(1)) : value,
  );
}

/** For the host to read: an integer past 2^53 is a `bigint`. */
export function decode<T>(json: string): T {
  return parse(json, BigInt) as T;
}

/** For `JSON.stringify`, which refuses a `bigint`. Without `JSON.rawJSON`, such an integer is rounded. */
export function decodeForJson<T>(json: string): T {
  return parse(json, rawJson ?? Number) as T;
}

/** The same for JSON that a model wrote, whose integers are plain numbers. */
export function parseForJson(json: string): unknown {
  return JSON.parse(json, (_, value: unknown, { source = "" }: { source?: string } = {}) => {
    const isRounded = /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
    return isRounded && rawJson ? rawJson(source) : value;
  });
}
