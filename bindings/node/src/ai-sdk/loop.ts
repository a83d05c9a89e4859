// One call of `generateText` or `streamText`, which is one run of ours.

import type { Engine } from "../engine.js";
import { SetupError } from "../errors.js";
import { describe } from "../failure.js";
import type { Run } from "../run.js";
import type { Turn } from "../turn.js";
import type { ConversationState } from "../types.js";
import { warn } from "../warn.js";
import type { Fields } from "./carried.js";
import type { Exchange } from "./model.js";
import { frameworkRequestOf } from "./request.js";
import type { StepConverter } from "./step.js";
import { type ModelUsage, usageOfModel } from "./usage.js";

const SHARED_STATE = "another call has started with the same `state`; a conversation's calls must take turns";

/**
 * By state, the token of the last call that started with it. The SDK does not tell us when a call has ended, so the
 * newer of two takes the state over, and the older fails if it goes on.
 */
const owners = new WeakMap<ConversationState, symbol>();

export class AgentLoop {
  /** The turn whose request was sent last. */
  turn: Turn | undefined;
  /** The ids of the calls in its answer that the provider has run itself. */
  readonly providerCalls = new Set<unknown>();
  /** By id, the JSON text that the model wrote for each call in its answer. */
  readonly writtenInputs = new Map<unknown, unknown>();

  readonly #prompts: Engine;
  readonly #run: Run;
  readonly #state: ConversationState;
  readonly #token = Symbol();

  /** `state` is replaced in place once each request has been accepted. */
  constructor(prompts: Engine, state: ConversationState, now: Date | string | undefined) {
    this.#prompts = prompts;
    this.#run = prompts.run({ now });
    this.#state = state;
    owners.set(state, this.#token);
  }

  async assemble(
    prompt: string,
    data: unknown,
    step: object,
    signal: AbortSignal | undefined,
  ): Promise<Turn> {
    if (!this.#ownsState()) throw new SetupError(SHARED_STATE);
    const turn = await this.#run.assembleStep(prompt, data, { state: this.#state, signal }, step);
    for (const warning of turn.warnings) warn(`prompt \`${prompt}\`: ${warning}`);
    return turn;
  }

  exchange(turn: Turn, converter: StepConverter): Exchange {
    const call = converter.call(frameworkRequestOf(turn));
    this.turn = turn;
    this.providerCalls.clear();
    this.writtenInputs.clear();
    return {
      call,
      onAccepted: () => this.#keep(turn.state),
      onPart: ({ type, providerExecuted, toolCallId, input }: Fields) => {
        if (type === "tool-call") this.writtenInputs.set(toolCallId, input);
        if (type === "tool-call" && providerExecuted) this.providerCalls.add(toolCallId);
      },
      onUsage: (usage) => this.#record(turn, usage),
    };
  }

  #ownsState(): boolean {
    return owners.get(this.#state) === this.#token;
  }

  #keep(next: ConversationState | undefined): void {
    if (!this.#ownsState()) {
      warn(`${SHARED_STATE}, so this one's is not kept`);
      return;
    }
    for (const key of Object.keys(this.#state)) delete this.#state[key];
    Object.assign(this.#state, next);
  }

  /** The answer has been paid for, so a failure here must not lose it. */
  async #record(turn: Turn, given: ModelUsage): Promise<void> {
    try {
      const usage = usageOfModel(given);
      if (usage) await this.#prompts.record(turn, usage);
      else warn("a request is not recorded: its provider reported no usage");
    } catch (error) {
      warn(`a request is not recorded: ${describe(error)}`);
    }
  }
}
