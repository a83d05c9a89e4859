/// <reference lib="esnext.disposable" preserve="true" />

import { usageOfAiSdk } from "./ai-sdk/usage.js";
import { decode } from "./decode.js";
import { encodeData, encodeValue } from "./encode.js";
import type { PromptplanError } from "./errors.js";
import { errorOf, type Failure } from "./failure.js";
import type { CacheReport, LedgerEntry } from "./ledger.js";
import { native, typed } from "./native.js";
import { checkOptions, requireString } from "./options.js";
import {
  type AnyPrompts,
  ASSEMBLE_RULES,
  type AssembleOptions,
  type DataAnd,
  RUN_RULES,
  Run,
  type RunOptions,
  type Shared,
} from "./run.js";
import { perform } from "./task.js";
import type { Attributes } from "./tracing.js";
import { type ConversationTurn, Turn } from "./turn.js";
import type { Answer, ConversationState } from "./types.js";

/** Which plan is in use. */
export interface Status {
  /** The plan's hash. */
  plan: string;
  /** 1 for the first plan, and one more for each that has replaced it. */
  generation: number;
  /** Why the files as they are now are not in use. */
  error: PromptplanError | null;
}

/** @internal */
export function statusOf(json: string): Status {
  const status: Omit<Status, "error"> & { error: Failure | null } = JSON.parse(json);
  return { ...status, error: status.error && errorOf(status.error) };
}

/** An SDK's response may hold much else, such as its HTTP headers, that is not data. */
function usageIn(given: object): unknown {
  const { usage, usageMetadata } = Object(given);
  return usageOfAiSdk(Object(given)) ?? usage ?? usageMetadata ?? given;
}

/** A loaded project, with its sources and their cache. */
export class Engine<Prompts = AnyPrompts> {
  readonly #shared: Shared;
  /** Settles once the records made so far are in the ledger. */
  #recorded: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(shared: Shared) {
    this.#shared = shared;
  }

  /** Starts a run. Its `signal` cancels all its calls. */
  run(options: RunOptions = {}): Run<Prompts> {
    return new Run(this.#shared, options);
  }

  /** Assembles a conversation's next request in a run of its own. */
  assemble<Name extends keyof Prompts & string>(
    prompt: Name,
    data: Prompts[Name],
    options: RunOptions & { state: ConversationState },
  ): Promise<ConversationTurn>;
  /** Assembles a prompt in a run of its own. */
  assemble<Name extends keyof Prompts & string>(
    prompt: Name,
    ...rest: DataAnd<Prompts[Name], RunOptions & AssembleOptions>
  ): Promise<Turn>;
  async assemble(prompt: string, data?: unknown, options: RunOptions & AssembleOptions = {}): Promise<Turn> {
    return await this.#once(options, (run, ofCall) => run.assemble(prompt, data as object, ofCall));
  }

  /** Gets a model's answer to a prompt, in a run of its own. */
  async send<Name extends keyof Prompts & string>(
    prompt: Name,
    ...[data, options = {}]: DataAnd<Prompts[Name], RunOptions & AssembleOptions>
  ): Promise<Answer> {
    return await this.#once(options, (run, ofCall) => run.send(prompt, data as object, ofCall));
  }

  /**
   * Drops the cached values of the sources that have `invalidate-on` this event and whose arguments match.
   * Later calls on this engine wait for it. Once it has resolved, it holds on every replica too.
   */
  async invalidate(event: string, args?: object): Promise<void> {
    const shared = this.#shared;
    const [name, text] = [requireString("the event", event), encodeData("an event's arguments", args)];
    shared.readClock();
    const invalidating = perform((done) => native.invalidate(shared.handle, name, text, done));
    this.#holdCallsFor(invalidating);
    await invalidating;
  }

  /**
   * Enters a request in the ledger, and gives what it cost and why it missed the cache, if it did. `usage` is a
   * provider's or the AI SDK's usage, or the whole response. Records are entered in the order of the calls.
   */
  async record(turn: Turn, usage: object): Promise<LedgerEntry> {
    const { handle, readClock, tracer } = this.#shared;
    const [assembly, text] = [Turn.assemblyOf(turn), encodeValue("usage", usageIn(usage))];
    readClock();
    const recording = this.#recorded.then(() =>
      perform((done) => native.record(handle, assembly, text, done)),
    );
    this.#recorded = recording.catch(() => {});
    // The usage corrects the estimate of the conversation's next request, which must not overtake it.
    if (turn.state && turn.budget?.counter === "estimate") this.#holdCallsFor(recording);
    return await tracer.span("record", async ({ describe }) => {
      const [entry, attributes] = decode<[LedgerEntry, Attributes]>((await recording).json);
      describe(() => attributes);
      return entry;
    });
  }

  /**
   * A signed copy of a state, or of a list of messages that holds stored blocks. Give it only what is your own: events
   * that you make, and what you stored unsigned.
   */
  sign<Stored extends object>(stored: Stored): Stored {
    return decode(typed(() => native.sign(this.#shared.handle, encodeValue("stored", stored))));
  }

  /** What the recorded requests cost. */
  async cacheReport(): Promise<CacheReport> {
    await this.#recorded;
    return decode((await perform((done) => native.cacheReport(this.#shared.handle, done))).json);
  }

  /** Loads the project again, and swaps the plan if it has changed. On an error, the last good plan stays. */
  async reload(): Promise<void> {
    await perform((done) => native.reload(this.#shared.handle, done));
  }

  status(): Status {
    return statusOf(typed(() => native.status(this.#shared.handle)));
  }

  /** The names of the prompts, sorted. */
  names(): string[] {
    return typed(() => native.names(this.#shared.handle));
  }

  /** Stops the watcher and frees the cache and the ledger, without waiting for the collector. Calls under way go on. */
  async close(): Promise<void> {
    await Promise.all([this.#shared.barrier, this.#recorded]);
    await perform((done) => native.close(this.#shared.handle, done));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #holdCallsFor(work: Promise<unknown>): void {
    this.#shared.barrier = Promise.allSettled([this.#shared.barrier, work]).then(() => {});
  }

  async #once<Result>(
    options: RunOptions & AssembleOptions,
    work: (run: Run, options: AssembleOptions) => Promise<Result>,
  ): Promise<Result> {
    checkOptions(options, { ...RUN_RULES, ...ASSEMBLE_RULES });
    const { state, model, ...ofRun } = options;
    const run = new Run(this.#shared, ofRun);
    try {
      return await work(run, { state, model });
    } finally {
      run.close();
    }
  }
}
