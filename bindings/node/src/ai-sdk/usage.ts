import type { Usage } from "../types.js";

interface SdkUsage {
  inputTokens?: number;
  outputTokens?: number;
  inputTokenDetails: { cacheReadTokens?: number; cacheWriteTokens?: number };
  raw?: { cache_creation?: { ephemeral_1h_input_tokens?: number } };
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
    cache_write_long: raw?.cache_creation?.ephemeral_1h_input_tokens,
    output: outputTokens,
  };
}
