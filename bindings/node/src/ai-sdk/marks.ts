// Cache marks, as the AI SDK's provider options.

import type { Api } from "../types.js";
import { warn } from "../warn.js";
import { type Fields, objectAt, withOptions } from "./carried.js";

/** Whose markers to write. Other providers ignore Anthropic's, but OpenAI's older models refuse OpenAI's. */
export type Marks = "anthropic" | "openai" | "bedrock";

const SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86400 };
/** As near to 5 minutes as to an hour, by ratio. */
const MIDWAY = Math.sqrt(300 * 3600);
/** The markers of which a request may have only four, with the longer lifetimes first. */
const LIMITED_MARKERS = [
  ["anthropic", "cacheControl"],
  ["anthropic", "cache_control"],
  ["amazonBedrock", "cachePoint"],
  ["bedrock", "cachePoint"],
] as const;

function seconds(lifetime: string | undefined): number {
  return lifetime ? Number.parseInt(lifetime, 10) * (SECONDS[lifetime.slice(-1)] ?? 1) : -1;
}

/** Marks that meet become the longer one. */
export function longer(one: string | undefined, other: string | undefined): string | undefined {
  return seconds(one) < seconds(other) ? other : one;
}

export function marksOf(format: Api | null): Marks {
  if (format === "bedrock") return format;
  return format?.startsWith("openai") ? "openai" : "anthropic";
}

export interface MarkStyle {
  marks: Marks;
  api: Api | null;
  /** The key of OpenAI's options, which Azure's Responses provider reads under its own name. */
  openAiKey?: string;
  /** Whether the host's own markers give way to ours. */
  isExclusive?: boolean;
}

export function marked(given: Fields, lifetime: string | undefined, style: MarkStyle): Fields {
  const fields = style.isExclusive ? withoutMarkers(given) : given;
  if (lifetime === undefined) return fields;
  const isLong = seconds(lifetime) > MIDWAY;
  switch (style.marks) {
    case "anthropic":
      return withOptions(fields, "anthropic", {
        cacheControl: { type: "ephemeral", ttl: isLong ? "1h" : "5m" },
      });
    case "bedrock":
      // Some of its models refuse `ttl`, even at its default.
      return withOptions(fields, "bedrock", {
        cachePoint: { type: "default", ...(lifetime === "1h" && { ttl: "1h" }) },
      });
    case "openai": {
      const ttl = style.api === "openai-responses" && { ttl: lifetime };
      return withOptions(fields, style.openAiKey ?? "openai", {
        promptCacheBreakpoint: { mode: "explicit", ...ttl },
      });
    }
  }
}

function withoutMarkers(fields: Fields): Fields {
  const own = LIMITED_MARKERS.filter(([provider, key]) => objectAt(fields.providerOptions, provider)[key]);
  if (own.length > 0) warn("the agent's own cache markers are left out, as the prompt has a `cache` mark");
  return own.reduce((left, [provider, key]) => withOptions(left, provider, { [key]: undefined }), fields);
}
