/// <reference lib="esnext.disposable" preserve="true" />

import { decode } from "./decode.js";
import { encodeData, encodeValue } from "./encode.js";
import { Caller, type Host } from "./host.js";
import { mayHoldLoop } from "./loop.js";
import { type Done, type Handle, native, type Output, type Port, type Started, typed } from "./native.js";
import { checkOptions, requireString, SIGNAL, STATE, STRING, TIME, timeOf } from "./options.js";
import type { Attributes, Tracer } from "./tracing.js";
import { type ConversationTurn, Turn } from "./turn.js";
import type { Answer, ConversationState } from "./types.js";

/** By prompt, the type of its data. `promptplan types` writes a project's own as `Prompts`. */
export type AnyPrompts = Record<string, object>;

/** The data may be left out only if the prompt needs none. */
export type DataAnd<Data, Options> =
  Record<string, never> extends Data ? [data?: Data, options?: Options] : [data: Data, options?: Options];

export interface CallOptions {
  /** Cancels the call, and the fetches that nobody else waits for. */
  signal?: AbortSignal | undefined;
}

export interface AssembleOptions extends CallOptions {
  /** Makes the request extend the conversation's last one. Give the last turn's `state`, or `{}` at first. */
  state?: ConversationState | undefined;
  /** One of the project's models, in place of the prompt's own. */
  model?: string | undefined;
}

export interface RunOptions extends CallOptions {
  /** The time that templates see. Caches still expire by the engine's clock. */
  now?: Date | string | undefined;
  /** What the ledger calls the run. The default is random. */
  id?: string | undefined;
  /** The trace that the ledger keeps beside the run's requests. The default is the current OpenTelemetry span's. */
  traceId?: string | undefined;
}

/** @internal */
export const RUN_RULES = { now: TIME, signal: SIGNAL, id: STRING, traceId: STRING };

/** @internal */
export const ASSEMBLE_RULES = { signal: SIGNAL, state: STATE, model: STRING };

/** @internal What an engine shares with its runs. */
export interface Shared {
  handle: Handle<"engine">;
  host: Host;
  tracer: Tracer;
  /** Gives the addon the host's time. */
  readClock(): void;
  /** Kept alive here, as the addon holds it weakly. */
  onReload: unknown;
  /** Settles once the invalidations and records that later calls depend on have taken effect. */
  barrier: Promise<unknown>;
}

/**
 * One piece of work, such as a tool loop. It pins the plan, the clock and each source's value, so that all its
 * requests start with the same bytes.
 */
export class Run<Prompts = AnyPrompts> {
  readonly #shared: Shared;
  readonly #handle: Handle<"run">;
  readonly #signal: AbortSignal | undefined;

  /** @internal */
  constructor(shared: Shared, options: RunOptions) {
    checkOptions(options, RUN_RULES);
    const now = options.now === undefined ? undefined : timeOf("`now`", options.now);
    shared.readClock();
    this.#shared = shared;
    this.#handle = typed(() => native.startRun(shared.handle, now, options.id, options.traceId));
    this.#signal = options.signal;
  }

  /** What the ledger calls this run. */
  get id(): string {
    return native.runId(this.#handle);
  }

  /** Assembles a conversation's next request, which extends the one that `state` came with. */
  assemble<Name extends keyof Prompts & string>(
    prompt: Name,
    data: Prompts[Name],
    options: AssembleOptions & { state: ConversationState },
  ): Promise<ConversationTurn>;
  /** Fetches what the prompt needs and assembles it. `data` has its inputs, and may give a source's value. */
  assemble<Name extends keyof Prompts & string>(
    prompt: Name,
    ...rest: DataAnd<Prompts[Name], AssembleOptions>
  ): Promise<Turn>;
  async assemble(prompt: string, data?: unknown, options: AssembleOptions = {}): Promise<Turn> {
    checkOptions(options, ASSEMBLE_RULES);
    return await this.assembleStep(prompt, data, options);
  }

  /** @internal `step` is what an agent framework is about to send, if one is. */
  assembleStep(prompt: string, data: unknown, options: AssembleOptions, step?: object): Promise<Turn> {
    const { host, tracer } = this.#shared;
    const name = requireString("the prompt's name", prompt);
    return tracer.span(`assemble ${name}`, async ({ traceId, describe }) => {
      const text = encodeData("the data", data);
      const state = options.state && encodeValue("state", options.state);
      const encoded = { state, model: options.model, step: step && encodeValue("agent", step), traceId };
      const { json, handle } = await this.#call<"assembly">(options, (port, done) => {
        // An assembly waits for each count of the host's, which needs the event loop.
        const all = { ...encoded, mayHoldLoop: !host.tokenCounter && mayHoldLoop() };
        return native.assemble(this.#handle, name, text, all, port, done);
      });
      describe(() => JSON.parse(native.spanAttributes(handle, tracer.withText)));
      return new Turn(json, handle);
    });
  }

  /** @internal The input that takes a framework's messages, and what of the prompt its adapter `cannot` carry. */
  frameworkFit(
    prompt: string,
    framework: string,
    cannot: string[],
  ): { history: string | null; declares_effects: boolean; warnings: string[] } {
    return decode(typed(() => native.frameworkFit(this.#handle, prompt, framework, cannot)));
  }

  /** Assembles a prompt and gets its model's answer, from the host's function or else from the provider. */
  async send<Name extends keyof Prompts & string>(
    prompt: Name,
    ...[data, options = {}]: DataAnd<Prompts[Name], AssembleOptions>
  ): Promise<Answer> {
    checkOptions(options, ASSEMBLE_RULES);
    const { tracer } = this.#shared;
    const name = requireString("the prompt's name", prompt);
    // A call under way goes on, even if the run or the engine is closed between its two steps.
    const holding = this.#shared.barrier.then(() => typed(() => native.holdRun(this.#handle)));
    holding.catch(() => {});
    return await tracer.span(`send ${name}`, async () =>
      this.#answer(await this.assembleStep(name, data, options), await holding, options),
    );
  }

  /** A source's value as this run's prompts see it. `data` gives the inputs that its arguments read. */
  async value<Value = unknown>(source: string, data?: object, options: CallOptions = {}): Promise<Value> {
    checkOptions(options, { signal: SIGNAL });
    const [name, text] = [requireString("the source's name", source), encodeData("the data", data)];
    const read = await this.#call(options, (port, done) =>
      native.value(this.#handle, name, text, port, done),
    );
    return decode(read.json);
  }

  /** Frees the values that it holds, without waiting for the collector. Calls under way go on. */
  close(): void {
    void this.#shared.barrier.then(() => native.endRun(this.#handle));
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #answer(turn: Turn, held: Handle<"held">, options: CallOptions): Promise<Answer> {
    const assembly = Turn.assemblyOf(turn);
    return this.#shared.tracer.callSpan(JSON.parse(native.callAttributes(assembly)), async ({ describe }) => {
      const sent = await this.#call(options, (port, done) => native.send(held, assembly, port, done));
      const [answer, usage] = decode<[Answer, Attributes]>(sent.json);
      describe(() => usage);
      const { state, durable, version } = turn;
      return { ...answer, ...(state && { state }), durable, version };
    });
  }

  #call<Kind>(
    { signal }: CallOptions,
    start: (port: Port | undefined, done: Done<Kind>) => Started<Kind>,
  ): Promise<Output<Kind>> {
    const signals = [this.#signal, signal].filter((given) => given !== undefined);
    const caller = new Caller(this.#shared.host, signals);
    this.#shared.readClock();
    return this.#shared.barrier.then(() => caller.perform(start));
  }
}
