// Carries out a model's `stale-thinking=drop`, which the core writes only into a provider's own body.

import { TargetError } from "../errors.js";
import { Turn } from "../turn.js";
import type { Part } from "../types.js";
import { type Fields, isObject } from "./carried.js";

/** The provider is asked to drop the blocks that no longer match, or we leave all of them out. */
export type Remedy = "delegate" | "remove" | undefined;

interface Body {
  model: string;
  thinking?: { block_binding?: { prefix_mismatch_behavior?: string } };
  messages: { content: string | Fields[] }[];
}

const isSigned = ({ type }: Fields) => type === "thinking" || type === "redacted_thinking";

export function isThinking(part: Part): boolean {
  return part.type === "provider" && isSigned(part.value);
}

/** Our own body for Anthropic, if the turn has signed thinking. It shows what the model's declaration asks for. */
export function bodyWithThinking(turn: Turn): Body | undefined {
  if (!turn.messages.some(({ content }) => content.some(isThinking))) return undefined;
  try {
    return Turn.requestOf<Body>(turn, "anthropic", { withCurrentTools: true }).body;
  } catch (error) {
    // With no model declared there is no such body, and no setting to carry out.
    if (error instanceof TargetError) return undefined;
    throw error;
  }
}

export function remedyFor({ thinking, messages }: Body): Remedy {
  if (thinking?.block_binding?.prefix_mismatch_behavior === "drop_block") return "delegate";
  return messages.some(({ content }) => Array.isArray(content) && content.some(isSigned))
    ? undefined
    : "remove";
}

export function delegating(options: Fields = {}): Fields {
  const anthropic = isObject(options.anthropic) ? options.anthropic : {};
  const blockBinding = { prefixMismatchBehavior: "drop_block" };
  const thinking = { type: "adaptive", blockBinding, ...(anthropic.thinking as Fields) };
  return { ...options, anthropic: { ...anthropic, thinking } };
}
