import { rememberDurable } from "./ai-sdk/durable.js";
import { decode, decodeForJson } from "./decode.js";
import { type Handle, native, typed } from "./native.js";
import { requireString } from "./options.js";
import { argumentsText, type Review } from "./review.js";
import type {
  Api,
  BlockReport,
  BudgetReport,
  ContextManagement,
  ConversationState,
  Edit,
  Message,
  PrefixReport,
  RecalledCall,
  Request,
  SourceReport,
  Tool,
  ToolChange,
  ToolChoice,
} from "./types.js";
import { warn } from "./warn.js";

// biome-ignore lint/suspicious/noExplicitAny: only the provider's SDK has the type of its body
type AnyBody = any;

/** An assembled prompt, and an account of what went into it. Changing its fields changes no request. */
export class Turn {
  declare readonly messages: Message[];
  declare readonly tools: Tool[];
  /** Whether the model must call a tool, if the prompt says. */
  declare readonly tool_choice?: ToolChoice;
  /** In a conversation, the changes to its first tools, which a request appends. `tools` has their outcome. */
  declare readonly tool_changes?: ToolChange[];
  /** The messages marked `durable`, for the host to add to its stored history. */
  declare readonly durable: Message[];
  /** The lowest trust level whose text is in the prompt. */
  declare readonly trust: string;
  /** By block, the receipts of the bodies that went in whole. */
  declare readonly receipts: Record<string, unknown[]>;
  /** What went wrong without failing the assembly, with each cut and repair. */
  declare readonly warnings: string[];
  declare readonly blocks: BlockReport[];
  /** Each escape, enclosure and repair, and each cut in a history. */
  declare readonly edits: Edit[];
  declare readonly sources: SourceReport[];
  declare readonly budget?: BudgetReport;
  /** The JSON Schema of the answer, if the prompt asks for a typed one. */
  declare readonly output?: Record<string, unknown>;
  /** Set if Anthropic is to clear old results. `request` and `toAiSdk` pass it on. */
  declare readonly context_management?: ContextManagement;
  /** The hash of the plan that it came from. */
  declare readonly plan: string;
  /** A hash of the prompt's own text and settings, for traces and comparisons. */
  declare readonly version: string;
  /** The name of the declared model that it is for. */
  declare readonly model?: string;
  /** The state for the conversation's next request, if this one was given a state. */
  declare readonly state?: ConversationState;
  /** How this request stands to the conversation's last, if it was given a state. */
  declare readonly prefix?: PrefixReport;

  readonly #json: string;
  readonly #assembly: Handle<"assembly">;

  /** @internal */
  constructor(json: string, assembly: Handle<"assembly">) {
    this.#json = json;
    this.#assembly = assembly;
    Object.assign(this, decode(json));
    rememberDurable(this.durable);
  }

  /** The body, headers and warnings for a provider. It throws where the provider is known to refuse. */
  request<Body = AnyBody>(api: Api): Request<Body> {
    const json = typed(() => native.request(this.#assembly, requireString("the API", api)));
    const request = decodeForJson<Omit<Request<Body>, "headers"> & { headers: [string, string][] }>(json);
    return { ...request, headers: Object.fromEntries(request.headers) };
  }

  /** @internal */
  static assemblyOf(turn: Turn): Handle<"assembly"> {
    if (!(turn instanceof Turn)) throw new TypeError("expected a turn, as `assemble` resolves to");
    return turn.#assembly;
  }

  /** The body alone. The request's warnings, and any header that an SDK would not add, become process warnings. */
  body<Body = AnyBody>(api: Api): Body {
    const { body, headers, warnings } = this.request<Body>(api);
    for (const warning of warnings) warn(warning);
    for (const name of Object.keys(headers)) {
      if (name !== "anthropic-version") warn(`this body needs the header \`${name}\`; use \`turn.request\``);
    }
    return body;
  }

  /** The call with this id and its result, whole, as the history was given. A stand-in for cut text shows the id. */
  recall(id: string): RecalledCall | undefined {
    const json = typed(() => native.recall(this.#assembly, requireString("the call's id", id)));
    return decode<RecalledCall | null>(json) ?? undefined;
  }

  /** Whether any tool of the project states its `effect`. */
  get declaresEffects(): boolean {
    return native.declaresEffects(this.#assembly);
  }

  /**
   * Judges a call that the model made in answer to this turn.
   * `args` is an object or the model's JSON text. Malformed ones are denied, and never throw.
   */
  review(name: string, args: unknown): Review {
    // A model writes the name, so a lone surrogate in it is no error.
    const tool = requireString("the tool's name", typeof name === "string" ? name.toWellFormed() : name);
    return decode<Review>(typed(() => native.review(this.#assembly, tool, argumentsText(args))));
  }

  /** What `promptplan render --format json` prints. */
  toJSON(): Omit<Turn, "request" | "body" | "recall" | "review" | "declaresEffects" | "toJSON"> {
    return decodeForJson(this.#json);
  }
}

/** A turn that was given a state. */
export type ConversationTurn = Turn & { readonly state: ConversationState; readonly prefix: PrefixReport };
