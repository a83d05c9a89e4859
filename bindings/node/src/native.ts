// The functions of the addon, which is built from `native/`.

import addon from "./addon.cjs";
import { SetupError } from "./errors.js";
import { errorOf } from "./failure.js";

/** A value that stays in the addon, until this is collected. */
export interface Handle<Kind> {
  readonly kind?: Kind;
}

export type Done<Kind> = (failure: string | null, json: string, handle: Handle<Kind>) => void;
export type Task = Handle<"task">;

export interface Output<Kind> {
  json: string;
  handle: Handle<Kind>;
}

/** Work under way; or its output, if it ended at once, and then `done` is never called. */
export type Started<Kind> = Task | Output<Kind>;

export interface Question {
  kind: "source" | "model" | "counter";
  name: string;
  json: string;
  assembly?: Handle<"assembly">;
  reply: Handle<"reply">;
}

/** Takes a question, or its number alone once nobody waits for the answer. */
export type Port = (number: number, question: Question | null) => void;

type Engine = Handle<"engine">;
type Run = Handle<"run">;

interface Native {
  check(path: string, done: Done<never>): Task;
  build(path: string, done: Done<never>): Task;
  load(settings: string, onReload: (status: string) => void, done: Done<"engine">): Task;
  setClock(engine: Engine, time: string): void;
  status(engine: Engine): string;
  names(engine: Engine): string[];
  reload(engine: Engine, done: Done<never>): Task;
  invalidate(engine: Engine, event: string, args: string, done: Done<never>): Task;
  record(engine: Engine, assembly: Handle<"assembly">, usage: string, done: Done<never>): Task;
  cacheReport(engine: Engine, done: Done<never>): Task;
  close(engine: Engine, done: Done<never>): Task;
  startRun(engine: Engine, now: string | undefined, id: string | undefined, traceId: string | undefined): Run;
  runId(run: Run): string;
  endRun(run: Run): void;
  assemble(
    run: Run,
    prompt: string,
    data: string,
    options: Record<"state" | "model" | "step" | "traceId", string | undefined> & { mayHoldLoop: boolean },
    port: Port | undefined,
    done: Done<"assembly">,
  ): Started<"assembly">;
  holdRun(run: Run): Handle<"held">;
  send(run: Handle<"held">, assembly: Handle<"assembly">, port: Port | undefined, done: Done<never>): Task;
  value(run: Run, source: string, data: string, port: Port | undefined, done: Done<never>): Task;
  request(assembly: Handle<"assembly">, api: string): string;
  recall(assembly: Handle<"assembly">, id: string): string;
  review(assembly: Handle<"assembly">, name: string, args: string): string;
  declaresEffects(assembly: Handle<"assembly">): boolean;
  spanAttributes(assembly: Handle<"assembly">, withText: boolean): string;
  callAttributes(assembly: Handle<"assembly">): string;
  frameworkRequest(assembly: Handle<"assembly">): string;
  declaresTool(assembly: Handle<"assembly">, name: string): boolean;
  frameworkFit(run: Run, prompt: string, framework: string, cannot: string[]): string;
  sign(engine: Engine, stored: string): string;
  cancel(task: Task): void;
  answer(reply: Handle<"reply">, json: string): void;
  fail(reply: Handle<"reply">, message: string, id: number, forget: (id: number) => void): void;
  command(args: string[]): number;
}

function open(): Native {
  try {
    return addon.open() as Native;
  } catch (cause) {
    const [reason] = (cause instanceof Error ? cause.message : String(cause)).split("\n");
    throw new SetupError(
      `cannot load promptplan's native addon on \`${process.platform}-${process.arch}\`: ${reason}. Where no addon can run, as in an edge runtime, call \`promptplan serve\` over HTTP`,
      { cause },
    );
  }
}

export const native = open();

/** Gives a failure of a function that returns at once its class. */
export function typed<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw error instanceof Error && error.message.startsWith('{"kind"')
      ? errorOf(JSON.parse(error.message))
      : error;
  }
}
