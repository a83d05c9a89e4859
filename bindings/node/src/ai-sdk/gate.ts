// Judges each call before its tool runs, and tells the SDK through its own approvals.

import { SetupError } from "../errors.js";
import type { Review } from "../review.js";
import type { Turn } from "../turn.js";
import { isBeingResumed } from "./approvals.js";
import { type Fields, isObject, objectAt, withOptions } from "./carried.js";
import type { AgentLoop } from "./loop.js";

/** What the SDK tells each of a tool's functions. */
interface CallOptions extends Fields {
  toolCallId: string;
  messages: Fields[];
}

type ToolFunction = (input: unknown, options: CallOptions) => unknown;

const ALLOWED: Review = { verdict: "allow", reason: "" };

export class ToolGate {
  /** By an object in the messages that the SDK gives a tool, the loop that they are of. */
  readonly #loops = new WeakMap<object, AgentLoop>();
  readonly #own: Map<string, Fields>;
  readonly #declaresEffects: () => boolean;

  constructor(tools: Record<string, Fields>, declaresEffects: () => boolean) {
    this.#own = new Map(Object.entries(tools));
    this.#declaresEffects = declaresEffects;
  }

  /**
   * Ties a step's tool calls to its loop, and gives the messages to send. Version 6 hands tools the list that
   * `prepareStep` was `given`. Version 7 hands them a copy of what it returns, so the first message is made unique.
   */
  bind(loop: AgentLoop, given: object, [first, ...rest]: Fields[]): Fields[] {
    this.#loops.set(given, loop);
    if (!first) return [];
    const unique = { ...first };
    this.#loops.set(unique, loop);
    return [unique, ...rest];
  }

  /** The host's tools, of which none runs in the loop unless it is allowed. */
  tools(): Record<string, Fields> {
    return Object.fromEntries([...this.#own].map(([name, tool]) => [name, this.#gated(name, tool)]));
  }

  /** Version 7's `toolApproval`, which can give a reason. The stricter of the host's `own` answer and ours counts. */
  toolApproval(own: unknown): object {
    if (typeof own === "function") {
      return async (asked: { toolCall: Fields & { toolCallId: string }; messages: Fields[] }) => {
        const { toolName, input, toolCallId } = asked.toolCall;
        const review = this.#review(`${toolName}`, input, { toolCallId, messages: asked.messages });
        return await stricter(review, () => own(asked));
      };
    }
    const rules = new Map(Object.entries(own ?? {}));
    const approval = (name: string): ToolFunction => {
      const rule = rules.get(name);
      const hosts: ToolFunction = async (input, options) => {
        if (rule) return typeof rule === "function" ? rule(input, options) : rule;
        const { toolCallId, messages, toolContext: context } = options;
        const isAsked = await needsApproval(this.#own.get(name), input, { toolCallId, messages, context });
        return isAsked ? "user-approval" : undefined;
      };
      return (input, options) => stricter(this.#review(name, input, options), () => hosts(input, options));
    };
    return {
      ...(own as Fields),
      ...Object.fromEntries([...this.#own.keys()].map((name) => [name, approval(name)])),
    };
  }

  /** Throws if a tool that must be judged has reached the SDK by another way than `tools()`. */
  checkTools(turn: Turn, tools: Fields[]): void {
    for (const { type, name, providerOptions } of tools) {
      const isGated =
        type === "provider" ? this.#own.has(`${name}`) : objectAt(providerOptions, "promptplan").isGated;
      if (!isGated && needsReview(turn, name)) {
        throw new SetupError(
          `calls of tool \`${name}\` cannot be judged; give it to \`promptPlan\`, in its option \`tools\``,
        );
      }
    }
  }

  #gated(name: string, tool: Fields): Fields {
    const execute = tool.execute as ToolFunction | undefined;
    const gated: Record<string, ToolFunction> = {
      needsApproval: async (input, options) => {
        const { verdict } = this.#review(name, input, options);
        // Version 6 can deny a call only by failing it, and the host's own code runs a tool with no `execute`.
        if (verdict === "deny") return !execute;
        return verdict === "ask" || (await needsApproval(tool, input, options));
      },
    };
    if (execute) {
      gated.execute = (input, options) => {
        const isApproved = isBeingResumed(options.toolCallId, options.messages);
        const { verdict, reason } = isApproved ? ALLOWED : this.#review(name, input, options);
        if (verdict !== "allow") throw new Error(reason);
        return execute.call(tool, input, options);
      };
    }
    return withOptions({ ...tool, ...gated }, "promptplan", { isGated: true });
  }

  #review(name: string, input: unknown, { toolCallId, messages }: CallOptions): Review {
    // The SDK asks again before it runs an approved call, whose turn may have been another process's.
    if (isBeingResumed(toolCallId, messages)) {
      return this.#declaresEffects() ? { verdict: "ask", reason: "Its verdict is not known." } : ALLOWED;
    }
    const loop = this.#loops.get(messages) ?? this.#loops.get(messages[0] ?? messages);
    if (!loop?.turn) {
      throw new SetupError(
        "the `prepareStep` of `promptPlan` has been replaced; give yours to it as an option",
      );
    }
    const { turn, providerCalls, writtenInputs } = loop;
    if (providerCalls.has(toolCallId)) return ALLOWED;
    if (!needsReview(turn, name)) return ALLOWED;
    return turn.review(name, withoutOwnDefaults(turn, name, input, writtenInputs.get(toolCallId)));
  }
}

/** The input that will run, less the defaults that the host's own schema has added for params that are not on offer. */
function withoutOwnDefaults(turn: Turn, name: string, parsed: unknown, written: unknown): unknown {
  if (!isObject(parsed) || typeof written !== "string") return parsed;
  const offered = objectAt(turn.tools.find((tool) => tool.name === name)?.schema, "properties");
  const isDefault = (key: string) => !Object.hasOwn(offered, key) && !keysIn(written).includes(key);
  return Object.fromEntries(Object.entries(parsed).filter(([key]) => !isDefault(key)));
}

function keysIn(json: string): string[] {
  try {
    return Object.keys(JSON.parse(json));
  } catch {
    return [];
  }
}

/** A tool that is not on offer never runs, even in a project that declares no effect. */
function needsReview(turn: Turn, name: unknown): boolean {
  return turn.declaresEffects || turn.tools.every((tool) => tool.name !== name);
}

async function needsApproval(
  tool: Fields | undefined,
  input: unknown,
  options: CallOptions,
): Promise<boolean> {
  const own = tool?.needsApproval;
  return Boolean(typeof own === "function" ? await own.call(tool, input, options) : own);
}

async function stricter({ verdict, reason }: Review, hosts: () => unknown): Promise<unknown> {
  if (verdict === "deny") return { type: "denied", reason };
  const status = await hosts();
  const own = typeof status === "string" ? { type: status } : { ...(status as Fields) };
  if (verdict === "allow" || own.type === "denied") return status;
  const ownReason = own.type === "user-approval" && "reason" in own ? own.reason : undefined;
  return { type: "user-approval", reason: ownReason ? `${reason} ${ownReason}` : reason };
}
