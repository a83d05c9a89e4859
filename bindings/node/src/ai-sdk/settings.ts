// Claude's settings for thinking and clearing, between the fields of a body and the AI SDK's provider options.

import type { Api, ClearToolUses, Message } from "../types.js";
import { warn } from "../warn.js";
import { defined, type Fields, isObject, objectAt } from "./carried.js";
import type { Marks } from "./marks.js";
import type { FrameworkRequest } from "./request.js";

/** The settings of one call. `reasoning` is version 7's, which a provider turns into its own thinking. */
export interface CallSettings {
  providerOptions?: Fields | undefined;
  reasoning?: string | undefined;
}

const CLEARING = "clear_tool_uses_20250919";

const editsOf = (management: unknown) => (management as { edits?: Fields[] } | undefined)?.edits ?? [];
const hasEffort = (reasoning?: string) => ![undefined, "none", "provider-default"].includes(reasoning);
/** The provider reads only the first of the two that is given. */
const bedrockKey = (options: Fields) => (options.amazonBedrock ? "amazonBedrock" : "bedrock");

/** The call's own settings that the core takes into account, as fields of the API's body. */
export function ownParameters(api: Api | null, { providerOptions = {}, reasoning }: CallSettings): Fields {
  const off = reasoning === "none" ? { type: "disabled" } : undefined;
  if (api === "bedrock") {
    const own = objectAt(providerOptions, bedrockKey(providerOptions));
    const [fields, { type }] = [
      objectAt(own, "additionalModelRequestFields"),
      objectAt(own, "reasoningConfig"),
    ];
    const thinking = type ? { type } : (off ?? fields.thinking);
    return { additionalModelRequestFields: { ...fields, thinking } };
  }
  if (api?.startsWith("openai")) {
    return inSnakeCase({
      promptCacheOptions: objectAt(providerOptions, "openai").promptCacheOptions,
    }) as Fields;
  }
  if (api === "gemini") return {};
  const { thinking = off, cacheControl, contextManagement } = objectAt(providerOptions, "anthropic");
  return inSnakeCase({ thinking, cacheControl, contextManagement }) as Fields;
}

function inSnakeCase(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inSnakeCase);
  if (!isObject(value)) return value;
  const respell = (key: string) => key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [respell(key), inSnakeCase(item)]));
}

/** The call's provider options, with what the request asks its provider to drop or to clear. The host's own win. */
export function withParameters(
  request: FrameworkRequest,
  marks: Marks,
  call: CallSettings,
): Fields | undefined {
  const { parameters, messages } = request;
  const fields =
    request.api === "bedrock" ? objectAt(parameters, "additionalModelRequestFields") : parameters;
  const dropsThinking = objectAt(fields.thinking, "block_binding").prefix_mismatch_behavior === "drop_block";
  const clearing = editsOf(fields.context_management).find(({ type }) => type === CLEARING);
  if (!dropsThinking && !clearing) return call.providerOptions;

  const options = call.providerOptions ?? {};
  if (marks === "bedrock") {
    const key = bedrockKey(options);
    return { ...options, [key]: forBedrock(objectAt(options, key), fields, call.reasoning) };
  }
  if (clearing && marks === "openai") {
    warn("the AI SDK's OpenAI provider takes no `context_management`, so no result is cleared");
  }
  const own = objectAt(options, "anthropic");
  const thinking = dropsThinking ? droppingThinking(objectAt(own, "thinking"), call.reasoning) : undefined;
  const contextManagement = clearing && withClearing(own, clearing as unknown as ClearToolUses, messages);
  return { ...options, anthropic: { ...own, ...defined({ thinking, contextManagement }) } };
}

function warnOfStaleThinking(setting: string): void {
  warn(
    `with ${setting}, the AI SDK cannot ask for stale thinking to be dropped, so the provider may refuse it`,
  );
}

function droppingThinking(own: Fields, reasoning: string | undefined): Fields {
  if (own.type === "enabled") warnOfStaleThinking("thinking of the type `enabled`");
  // The provider would have asked for this, had it been left to turn `reasoning` into thinking.
  const display = hasEffort(reasoning) && !own.type && { display: "summarized" };
  return { type: "adaptive", ...display, blockBinding: { prefixMismatchBehavior: "drop_block" }, ...own };
}

function withClearing(own: Fields, edit: ClearToolUses, messages: Message[]): Fields | undefined {
  const edits = editsOf(own.contextManagement);
  if (own.compaction) {
    warn("the AI SDK takes no `context_management` beside `compaction`, so no result is cleared");
  } else if (edits.some(({ type }) => type === CLEARING)) {
    warn("the call's own `contextManagement` is sent in place of the `clear` rules");
  } else {
    return { edits: [...edits, respelled(edit, messages)] };
  }
  return undefined;
}

/** The API takes a list of the tools that lose their arguments, and the SDK takes only all or none. */
function respelled(edit: ClearToolUses, messages: Message[]): Fields {
  const { exclude_tools: excludeTools = [], clear_tool_inputs: losing = [], ...rest } = edit;
  if (!Array.isArray(losing)) return { ...rest, excludeTools, clearToolInputs: losing };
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

/** Its provider passes Claude's fields on, but writes `thinking` and `anthropic_beta` over them from its own options. */
function forBedrock(own: Fields, fields: Fields, reasoning: string | undefined): Fields {
  const ownFields = objectAt(own, "additionalModelRequestFields");
  const { type, budgetTokens, display, ...effort } = objectAt(own, "reasoningConfig");
  const { block_binding } = objectAt(fields, "thinking");
  if (block_binding && hasEffort(reasoning)) warnOfStaleThinking("`reasoning` on Bedrock");
  const stated = defined({ type, budget_tokens: budgetTokens, display });
  const thinking = block_binding && {
    type: "adaptive",
    block_binding,
    ...objectAt(ownFields, "thinking"),
    ...stated,
  };
  const ownEdits = editsOf(ownFields.context_management);
  const isNew = (edit: Fields) => edit.type === CLEARING && !ownEdits.some((it) => it.type === CLEARING);
  const edits = [...ownEdits, ...editsOf(fields.context_management).filter(isNew)];
  const betas = [own.anthropicBeta, ownFields.anthropic_beta, fields.anthropic_beta].flatMap(
    (it) => it ?? [],
  );
  const context_management = edits.length > 0 ? { edits } : undefined;
  return {
    ...own,
    ...defined({ reasoningConfig: thinking && effort }),
    anthropicBeta: [...new Set(betas)],
    additionalModelRequestFields: { ...ownFields, ...defined({ thinking, context_management }) },
  };
}
