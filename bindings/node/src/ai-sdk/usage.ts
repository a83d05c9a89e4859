import type { Usage } from "../types.js";

interface SdkUsage {
  inputTokens?: number;
  outputTokens?: number;
  inputTokenDetails: { cacheReadTokens?: number; cacheWriteTokens?: number };
  raw?: {
    cache_creation?: { ephemeral_1h_input_tokens?: number };
    cacheDetails?: { ttl: string; inputTokens: number }[];
  };
}

/** The usage as a model gives it to the SDK. */
export interface ModelUsage {
  inputTokens: { total?: number; cacheRead?: number; cacheWrite?: number };
  outputTokens: { total?: number };
  raw?: object;
}

/** The same as the SDK gives it to a host, if the provider has reported any. */
export function usageOfModel({ inputTokens, outputTokens, raw }: ModelUsage): object | undefined {
  const { total, cacheRead: cacheReadTokens, cacheWrite: cacheWriteTokens } = inputTokens;
  if (total === undefined) return undefined;
  const inputTokenDetails = { cacheReadTokens, cacheWriteTokens };
  return { inputTokens: total, outputTokens: outputTokens.total, inputTokenDetails, raw };
}

/** Anthropic's figure or Bedrock's. */
function longWrites(raw: SdkUsage["raw"]): number | undefined {
  const details = raw?.cacheDetails?.length ? raw.cacheDetails : undefined;
  if (!details) return raw?.cache_creation?.ephemeral_1h_input_tokens;
  return details.find(({ ttl }) => ttl === "1h")?.inputTokens ?? 0;
}

/**
 * Converts the AI SDK's usage, or a result that has it. The core would take it for Bedrock's, whose `inputTokens`
 * leaves out the cached ones.
 */
export function usageOfAiSdk(given: object): { [Key in keyof Usage]: number | undefined } | undefined {
  type Result = { usage?: SdkUsage; steps?: { usage: SdkUsage }[] };
  const { usage = given as SdkUsage, steps } = given as Result;
  if (!usage?.inputTokenDetails) return undefined;
  // Only the first step is the request that was assembled, and only a step has the provider's own figures.
  const { inputTokens, outputTokens = 0, inputTokenDetails, raw } = steps?.[0]?.usage ?? usage;
  const { cacheReadTokens = 0, cacheWriteTokens = 0 } = inputTokenDetails;
  if (inputTokens === undefined) return undefined;
  return {
    input: Math.max(0, inputTokens - cacheReadTokens - cacheWriteTokens),
    cache_read: cacheReadTokens,
    cache_write: cacheWriteTokens,
    // Where it is not known, the ledger goes by the marks.
    cache_write_long: longWrites(raw),
    output: outputTokens,
  };
}
