// The adapter for the AI SDK's own loop.

import type { generateText, LanguageModel, ModelMessage, PrepareStepFunction, ToolSet } from "ai";
import { Engine } from "../engine.js";
import { SetupError } from "../errors.js";
import { checkOptions, FUNCTION, OBJECT, PLAIN, type Rule, requireString, TIME } from "../options.js";
import type { Turn } from "../turn.js";
import type { ConversationState } from "../types.js";
import { warn } from "../warn.js";
import type { Fields } from "./carried.js";
import { disguised } from "./disguises.js";
import { ToolGate } from "./gate.js";
import { AgentLoop } from "./loop.js";
import { intercepted, type ModelCall, resolveModel } from "./model.js";
import { StepConverter } from "./step.js";

/** The step that the SDK is about to take. */
export interface AgentStep<Context = unknown> {
  /** The call's `runtimeContext`, or its `experimental_context` in version 6. */
  context: Context;
  /** Counts from 0 in each call. */
  stepNumber: number;
  messages: ModelMessage[];
}

type ForStep<Value, Context> = Value | ((step: AgentStep<Context>) => Value | PromiseLike<Value>);

/** Version 6 has no such setting. */
type ToolApproval<Tools extends ToolSet> = Parameters<typeof generateText<Tools>>[0] extends infer Settings
  ? Settings["toolApproval" & keyof Settings]
  : never;

/** The SDK supplies the history, so an input that takes messages may be left out. */
type StepData<Data> = {
  [Key in keyof Data as object[] extends Data[Key] ? never : Key]: Data[Key];
} & Partial<Data>;

export interface PromptPlanOptions<Tools extends ToolSet = ToolSet, Context = unknown> {
  /** The agent's tools. The prompt governs those that the project declares, and the others are offered after them. */
  tools?: Tools | undefined;
  /**
   * The conversation's state, `{}` at first, which is replaced in place at each step. An object serves one call. For
   * an agent that takes many, give a function, which is called at the first step of each.
   */
  state?: ForStep<ConversationState, Context> | undefined;
  /** Takes each turn before its request is sent. */
  onTurn?: ((turn: Turn, step: AgentStep<Context>) => unknown) | undefined;
  /** The time that templates see. The default is that at which each call starts. */
  now?: Date | string | undefined;
  /** The host's own, which runs before ours. */
  prepareStep?: PrepareStepFunction<NoInfer<Tools>> | undefined;
  /** The host's own, in version 7. It can make a verdict stricter, and never milder. */
  toolApproval?: ToolApproval<NoInfer<Tools>>;
}

/** Settings for `generateText`, `streamText` and `ToolLoopAgent`. */
export interface PromptPlan<Tools extends ToolSet = ToolSet> {
  tools: Tools;
  prepareStep: (step: object) => Promise<{ model: LanguageModel; messages: ModelMessage[] }>;
  toolApproval: Record<never, never>;
}

/** What the SDK gives `prepareStep`, and what that may change. */
interface SdkStep extends Fields {
  steps: object;
  stepNumber: number;
  messages: Fields[];
}

const either = ([one, isOne]: Rule, [other, isOther]: Rule): Rule => [
  `${one} or ${other}`,
  (value) => isOne(value) || isOther(value),
];

const RULES = {
  tools: OBJECT,
  state: either(PLAIN, FUNCTION),
  onTurn: FUNCTION,
  now: TIME,
  prepareStep: FUNCTION,
  toolApproval: either(OBJECT, FUNCTION),
};

/**
 * Assembles `prompt` at each step of the SDK's own loop, with the loop's messages as its history. Spread the result
 * into the call or the agent's settings. The name and the data may each be a function of the step.
 */
export function promptPlan<
  Prompts,
  Name extends keyof Prompts & string,
  Tools extends ToolSet = Record<never, never>,
  Context = unknown,
>(
  prompts: Engine<Prompts>,
  prompt: ForStep<Name, Context>,
  data?: ForStep<StepData<Prompts[NoInfer<Name>]>, Context>,
  options?: PromptPlanOptions<Tools, Context>,
): PromptPlan<NoInfer<Tools>>;
export function promptPlan(
  prompts: Engine,
  prompt: ForStep<string, unknown>,
  data?: unknown,
  options: PromptPlanOptions = {},
): object {
  if (!(prompts instanceof Engine))
    throw new TypeError("`promptPlan` takes an engine, as `load` resolves to");
  checkOptions(options, RULES);
  return new Adapter(prompts, prompt, data, options).settings();
}

/** Serves any number of calls at once. All that belongs to one is in its `AgentLoop`. */
class Adapter {
  readonly #prompts: Engine;
  readonly #prompt: ForStep<string, unknown>;
  readonly #data: unknown;
  readonly #options: PromptPlanOptions;
  readonly #gate: ToolGate;
  /** By its list of steps, which the SDK keeps for the whole of a call. */
  readonly #loops = new WeakMap<object, AgentLoop>();
  readonly #checked = new Set<string>();
  #hasUsedState = false;

  constructor(prompts: Engine, prompt: ForStep<string, unknown>, data: unknown, options: PromptPlanOptions) {
    this.#prompts = prompts;
    this.#prompt = prompt;
    this.#data = data;
    this.#options = options;
    this.#gate = new ToolGate(options.tools ?? {}, () => this.#declaresEffects());
    if (typeof prompt !== "function") this.#check(prompt);
  }

  settings(): object {
    const { tools, toolApproval } = this.#options;
    return {
      ...(tools && { tools: this.#gate.tools() }),
      ...((tools || toolApproval) && { toolApproval: this.#gate.toolApproval(toolApproval) }),
      prepareStep: (step: SdkStep) => this.#prepareStep(step),
    };
  }

  async #prepareStep(given: SdkStep): Promise<object> {
    // Only version 7 gives `initialMessages`.
    if (this.#options.toolApproval && !given.initialMessages) {
      throw new SetupError("version 6 of the AI SDK has no `toolApproval`; give the tools `needsApproval`");
    }
    const own: Partial<SdkStep> = (await this.#options.prepareStep?.(given as never)) ?? {};
    const [model, messages] = [resolveModel(own.model ?? given.model), own.messages ?? given.messages];
    const context =
      own.runtimeContext ?? own.experimental_context ?? given.runtimeContext ?? given.experimental_context;
    const step = { context, stepNumber: given.stepNumber, messages: messages as ModelMessage[] };
    const loop = this.#loops.get(given.steps) ?? (await this.#start(step));
    this.#loops.set(given.steps, loop);
    const [prompt, data] = [
      this.#check(await valueFor(this.#prompt, step)),
      await valueFor(this.#data, step),
    ];

    const start = async (call: ModelCall) => {
      const converter = new StepConverter(model, call, messages);
      const turn = await loop.assemble(prompt, data, converter.step(), call.abortSignal);
      this.#gate.checkTools(turn, call.tools ?? []);
      await this.#options.onTurn?.(turn, step);
      return loop.exchange(turn, converter);
    };
    const bound = this.#gate.bind(loop, given.messages, disguised(messages));
    return { ...own, model: intercepted(model, start), messages: bound };
  }

  async #start(step: AgentStep): Promise<AgentLoop> {
    const { state = () => ({}), now } = this.#options;
    if (typeof state !== "function" && this.#hasUsedState) {
      throw new SetupError(
        "a `state` object serves one call, as the next may be another user's; give a function that finds each call's state",
      );
    }
    this.#hasUsedState = true;
    const own = await valueFor(state, step);
    if (!PLAIN[1](own)) throw new TypeError("the function `state` must give a plain object, `{}` at first");
    return new AgentLoop(this.#prompts, own as ConversationState, now);
  }

  /** Tells, once, what the SDK cannot carry of a prompt. */
  #check(given: unknown): string {
    const prompt = requireString("the prompt's name", given);
    if (this.#checked.has(prompt)) return prompt;
    const { history, warnings } = this.#fit(prompt);
    if (history === null) {
      throw new SetupError(
        `prompt \`${prompt}\` has no place for the agent's messages; declare \`input conversation messages trust=user\`, and add \`history conversation\` to it`,
      );
    }
    for (const warning of warnings) warn(`prompt \`${prompt}\`: ${warning}`);
    this.#checked.add(prompt);
    return prompt;
  }

  /** Any prompt tells it of the whole project, which may have been reloaded since set-up. */
  #declaresEffects(): boolean {
    const [prompt] = this.#prompts.names();
    return prompt !== undefined && this.#fit(prompt).declares_effects;
  }

  #fit(prompt: string) {
    const run = this.#prompts.run();
    try {
      return run.frameworkFit(prompt, "the AI SDK", ["provider", "durable"]);
    } finally {
      run.close();
    }
  }
}

async function valueFor(given: unknown, step: AgentStep): Promise<unknown> {
  return typeof given === "function" ? await given(step) : given;
}
