// Calls the host's functions for the addon.

import { AsyncLocalStorage } from "node:async_hooks";
import { decode } from "./decode.js";
import { encodeValue } from "./encode.js";
import { SetupError } from "./errors.js";
import { describe, forget, remember } from "./failure.js";
import {
  type Done,
  type Handle,
  native,
  type Output,
  type Port,
  type Question,
  type Started,
} from "./native.js";
import { perform } from "./task.js";
import { Turn } from "./turn.js";

export interface Context {
  /** Aborts once nobody waits for the result: its callers gave up, or it passed its `timeout`. */
  signal: AbortSignal;
}

/** Gets a source's value from its arguments. */
// biome-ignore lint/suspicious/noExplicitAny: the project has the types, and `promptplan types` writes them
export type SourceFunction = (args: any, context: Context) => unknown;

/** Calls a model, and returns its answer's text. If the turn has an `output`, that is JSON, or the value itself. */
export type ModelFunction = (turn: Turn, context: Context) => unknown;

export type TokenCounter = (text: string) => number;

export interface Host {
  sources: Map<string, SourceFunction>;
  models: Map<string, ModelFunction>;
  tokenCounter: TokenCounter | undefined;
}

/** How long a failed call waits for its fetches to be withdrawn. One that others share never is. */
const WITHDRAWAL_MS = 50;

// Captured at import, since a test's fake timers would never fire.
const { setTimeout, clearTimeout } = globalThis;

/** One call, on whose behalf and in whose asynchronous context the host's functions run. */
export class Caller {
  readonly #host: Host;
  readonly #signals: readonly AbortSignal[];
  /** Absent if the host has no functions. */
  readonly #inContext: ReturnType<typeof AsyncLocalStorage.snapshot> | undefined;
  /** The reply is held here too, as a promise that never settles is collected with all that awaits it. */
  readonly #open = new Map<number, { controller: AbortController; reply: Handle<"reply"> }>();
  #onIdle: (() => void) | undefined;
  #counterError: SetupError | undefined;

  constructor(host: Host, signals: readonly AbortSignal[]) {
    this.#host = host;
    this.#signals = signals;
    const hasFunctions = host.sources.size > 0 || host.models.size > 0 || host.tokenCounter;
    this.#inContext = hasFunctions ? AsyncLocalStorage.snapshot() : undefined;
  }

  /** By the time that this rejects, the functions that only it waited for have had their signals aborted. */
  async perform<Kind>(
    start: (port: Port | undefined, done: Done<Kind>) => Started<Kind>,
  ): Promise<Output<Kind>> {
    try {
      return await perform((done) => start(this.#port(), done), this.#signals);
    } catch (error) {
      if (this.#open.size > 0) await this.#withdrawal();
      throw this.#counterError ?? error;
    }
  }

  #port(): Port | undefined {
    const inContext = this.#inContext;
    if (!inContext) return undefined;
    return (number, question) =>
      inContext(() => (question ? void this.#answer(number, question) : this.#withdraw(number)));
  }

  #withdrawal(): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, WITHDRAWAL_MS);
      this.#onIdle = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #withdraw(number: number): void {
    const aborted = this.#signals.find((signal) => signal.aborted);
    const unwanted = () => new DOMException("it timed out, or is no longer needed", "AbortError");
    this.#open.get(number)?.controller.abort(aborted ? aborted.reason : unwanted());
    this.#end(number);
  }

  #end(number: number): void {
    this.#open.delete(number);
    if (this.#open.size === 0) this.#onIdle?.();
  }

  async #answer(number: number, question: Question): Promise<void> {
    const controller = new AbortController();
    this.#open.set(number, { controller, reply: question.reply });
    try {
      native.answer(question.reply, await this.#ask(question, { signal: controller.signal }));
    } catch (cause) {
      if (question.kind === "counter") {
        this.#counterError = new SetupError(`\`tokenCounter\` failed: ${describe(cause)}`, { cause });
      }
      native.fail(question.reply, describe(cause), remember(cause), forget);
    }
    this.#end(number);
  }

  async #ask({ kind, name, json, assembly }: Question, context: Context): Promise<string> {
    const { sources, models, tokenCounter } = this.#host;
    if (kind === "source") return encodeValue(name, await sources.get(name)?.(decode(json), context));
    if (kind === "model") {
      const turn = new Turn(json, assembly as Handle<"assembly">);
      const answer = await models.get(name)?.(turn, context);
      if (typeof answer === "string") return encodeValue("answer", answer);
      if (!turn.output) throw new TypeError("its function must return a string");
      return JSON.stringify(encodeValue("answer", answer));
    }
    const count = tokenCounter?.(decode(json));
    if (count === undefined || !Number.isInteger(count) || count < 0 || count >= 2 ** 32) {
      throw new TypeError("it must return a whole number of tokens");
    }
    return String(count);
  }
}
