// A turn's `context_management`, as an option of the AI SDK's Anthropic provider.

import type { ClearToolUses, Message } from "../types.js";
import { warn } from "../warn.js";
import { type Fields, isObject } from "./carried.js";

/** Adds the edits to the call's own options. As in our own bodies, the host's edit of the same type wins. */
export function withClearing(edits: ClearToolUses[], messages: Message[], options: Fields = {}): Fields {
  const anthropic = isObject(options.anthropic) ? options.anthropic : {};
  if (anthropic.compaction) {
    warn("the AI SDK takes no `context_management` beside `compaction`, so no result is cleared");
    return options;
  }
  const own = (anthropic.contextManagement as { edits?: Fields[] } | undefined)?.edits ?? [];
  const added = edits.filter((edit) => !own.some(({ type }) => type === edit.type));
  if (added.length < edits.length) {
    warn("the call's own `contextManagement` is sent in place of the `clear` rules");
  }
  const contextManagement = { edits: [...own, ...added.map((edit) => respelled(edit, messages))] };
  return { ...options, anthropic: { ...anthropic, contextManagement } };
}

/** The API takes a list of the tools that lose their arguments, and the SDK takes only all or none. */
function respelled(edit: ClearToolUses, messages: Message[]): Fields {
  const { exclude_tools: excludeTools, clear_tool_inputs: losing, ...rest } = edit;
  const keepsArguments = (name: string) => !losing.includes(name) && !excludeTools.includes(name);
  const isMixed =
    losing.length > 0 &&
    messages.some(({ content }) => content.some((part) => part.type === "call" && keepsArguments(part.name)));
  if (isMixed) {
    warn(
      "the AI SDK cannot clear only some tools' arguments, so all are sent and the budget counts too few; " +
        "give `arguments=#true` to every `clear` or to none",
    );
  }
  return { ...rest, excludeTools, clearToolInputs: losing.length > 0 && !isMixed };
}
