// The shapes of results. Their keys are those of the command's JSON.

export type Api = "anthropic" | "openai-chat" | "openai-responses" | "gemini" | "bedrock";

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: Part[];
  /** How its provider wrote it. Store this with the rest; its layout is not part of the API. */
  native?: object;
}

/** An image or a document, with one of `url`, `data` (base64) and `text`. */
export interface Media {
  url?: string;
  data?: string;
  text?: string;
  media_type: string;
  name?: string;
}

export type Part = (
  | { type: "text"; text: string }
  | ({ type: "media" } & Media)
  | { type: "rendered"; name: string; text: string }
  | { type: "block"; name: string; args: Record<string, unknown> }
  | { type: "call"; id?: string; name: string; arguments: unknown }
  | { type: "result"; id?: string; name?: string; content: Part[]; is_error?: boolean }
  | { type: "json"; value: unknown }
  | { type: "provider"; value: Record<string, unknown>; thinking?: boolean }
) & {
  /** The lifetime of a cache mark after this part, such as `1h`. */
  cache?: string;
  /** How its provider wrote it. Store this with the rest; its layout is not part of the API. */
  native?: object;
};

/** A tool on offer. One that the host should have supplied and did not has only its name. */
export interface Tool {
  name: string;
  description?: string;
  schema?: Record<string, unknown>;
  cache?: string;
  /** Whether the provider is to hold calls to the schema, if the project or the data says. */
  strict?: boolean;
  /** Whether the model sees it only once a search has found it. */
  defer_loading?: boolean;
  /** By API, more fields of its definition. For a tool with no description and no schema, they are all of it. */
  provider?: Partial<Record<Api, Record<string, unknown>>>;
}

export type ToolChoice = "auto" | "none" | "required" | { tool: string };

/** A change to a conversation's tools that was appended to it, after this many messages. */
export interface ToolChange {
  name: string;
  change: "added" | "replaced" | "withdrawn";
  message: number;
}

export interface BlockReport {
  name: string;
  status: "shown" | "empty" | "off" | "shortened" | "clipped" | "dropped" | "failed";
  bytes: number;
}

/** One change to the text of a block, a tool or a history. */
export interface Edit {
  kind: "escaped" | "enclosed" | "clipped" | "cleared" | "dropped" | "summarized" | "repaired";
  block?: string;
  /** The tool whose definition was changed, or that the call is of. */
  tool?: string;
  /** The history, by its expression. */
  history?: string;
  /** The message's index in the history as it was given. */
  message?: number;
  /** The id by which the call can be recalled. */
  call?: string;
  /** How many escapes or enclosures there are, or how many messages or results it covers. */
  count: number;
  /** The size that a clipped or cleared text had. */
  bytes?: number;
  /** What happened, for people. */
  why?: string;
}

/** A call and its result, as the history has them. */
export interface RecalledCall {
  name: string;
  /** An object; or the text that the model wrote, for providers that send text; or null for none. */
  arguments: unknown;
  /** The result's text, which is empty if the call was interrupted. */
  text: string;
  /** The result's parts, images included. */
  content: Part[];
  /** Whether the tool failed or was interrupted. */
  is_error: boolean;
}

/** Anthropic's `context_management`. */
export interface ContextManagement {
  edits: ClearToolUses[];
}

/** Asks Anthropic to clear the results of all but the newest calls. */
export interface ClearToolUses {
  type: "clear_tool_uses_20250919";
  trigger: { type: "tool_uses"; value: number };
  keep: { type: "tool_uses"; value: number };
  exclude_tools: string[];
  /** The tools that lose their arguments too. */
  clear_tool_inputs: string[];
}

export interface SourceReport {
  name: string;
  status: "fetched" | "cached" | "stale" | "given" | "skipped" | "failed";
  /** Why it failed or is stale. */
  error?: string;
}

export interface BudgetReport {
  unit: "tokens" | "bytes";
  limit: number;
  used: number;
  counter?: string;
  estimated: boolean;
  dropped_messages: number;
}

/** What an append-only conversation keeps between requests. It is plain JSON, and `{}` is a new one. */
export type ConversationState = Record<string, unknown>;

/** How a request stands to the one before it in its conversation. */
export interface PrefixReport {
  status: "started" | "extended" | "broken";
  /** Why the prefix broke, and the same in words. */
  cause?:
    | "budget"
    | "tools"
    | "history"
    | "model"
    | "example"
    | "unanswered"
    | "delimiter"
    | "clearing"
    | "summary";
  reason?: string;
  /** The updates that it appends. */
  updates: { name: string; change: "added" | "replaced" | "withdrawn" }[];
}

/** A request in a provider's format. */
export interface Request<Body> {
  body: Body;
  /** The headers that it needs, beside the content type and the API key. */
  headers: Record<string, string>;
  /** What the provider could not take, and what was done about it. */
  warnings: string[];
  /** For each tool whose name the provider rejects, its own name by the one that the model calls it by. */
  tool_names: Record<string, string>;
}

/** The tokens that a call used. The whole prompt is `input + cache_read + cache_write`. */
export interface Usage {
  input: number;
  cache_read: number;
  cache_write: number;
  cache_write_long: number;
  output: number;
}

/** A model's answer. */
export interface Answer<Value = unknown> {
  text: string;
  /** The text as a checked value, if the prompt has an `output` and the model called no tool. */
  value: Value | null;
  /** The model's turn, as messages to add to a history. */
  messages: object[];
  usage: Usage | null;
  /** Whether the model had not finished, as at `max-output-tokens`, or the provider did not say that it had. */
  cut_short: boolean;
  /** The provider's word for why the model stopped. */
  finish_reason: string | null;
  warnings: string[];
  /** The conversation's next state, if one was given. */
  state?: ConversationState;
  /** The prompt's `durable` messages, to add to the history before `messages`. */
  durable: Message[];
  /** The version of the prompt that was sent. */
  version: string;
}

/** A stretch of a file. Lines and columns count from 1, and columns count Unicode scalar values. */
export interface Location {
  file: string;
  line: number;
  column: number;
  end_line: number;
  end_column: number;
}

/** One mistake in a project. */
export interface Diagnostic extends Location {
  severity: "error" | "warning";
  code: string;
  message: string;
  help: string | null;
  notes?: (Location & { message: string })[];
}
