import { isMainThread } from "node:worker_threads";
import { decode } from "./decode.js";
import { Engine, type Status, statusOf } from "./engine.js";
import { SetupError } from "./errors.js";
import { describe } from "./failure.js";
import type { Context, Host, ModelFunction, SourceFunction, TokenCounter } from "./host.js";
import { type Handle, native, typed } from "./native.js";
import * as rules from "./options.js";
import { checkOptions, pathOf, requireString, timeOf } from "./options.js";
import type { AnyPrompts } from "./run.js";
import { perform } from "./task.js";
import { Tracer } from "./tracing.js";
import type { Diagnostic } from "./types.js";

/** By source, its function. `promptplan types` writes a project's own as `Sources`. */
export type AnySources = Record<string, SourceFunction>;

type Functions<Sources> = { [Name in keyof Sources]: (args: never, context: Context) => unknown };

export interface LoadOptions<Sources = AnySources> {
  /** The functions of the sources that have no driver. */
  sources?: Sources | undefined;
  /** By model, a function that makes its calls in place of our client. */
  models?: Record<string, ModelFunction> | undefined;
  /** Counts tokens for the prompts that say `tokenizer=host`. */
  tokenCounter?: TokenCounter | undefined;
  /** Reloads whenever the project's files change. The watcher does not keep the process alive. */
  watch?: boolean | undefined;
  /** Watches, and also reads the files this often, for file systems that report no changes. */
  pollMs?: number | undefined;
  /** Called after each reload that changes the status. Without it, a reload that fails is a process warning. */
  onReload?: ((status: Status) => void) | undefined;
  /** Accepts a reload that could break this host, such as one that adds a required input. */
  allowBreakingReloads?: boolean | undefined;
  /** Lets `exec` sources run programs. Whoever can edit the project can then run anything. */
  allowExec?: boolean | undefined;
  /** The folder that `file` sources and programs are found from. By default it is the project's. */
  root?: string | URL | undefined;
  /** Bounds the in-process cache. The default is 64 MiB. */
  cacheBytes?: number | undefined;
  /** The URL of a Redis or Valkey that replicas keep the cache in. */
  sharedCache?: string | undefined;
  /** Needed with `sharedCache`: a name that only this deployment's replicas use. */
  cacheNamespace?: string | undefined;
  /** Keeps the ledger in this SQLite file, which is made if it is absent, in place of memory. */
  ledger?: string | URL | undefined;
  /** How many requests the ledger keeps. */
  ledgerMaxRequests?: number | undefined;
  /** How long the ledger keeps a request. */
  ledgerMaxAgeMs?: number | undefined;
  /** Keeps the text of prompts in the ledger, so that a miss can quote what changed. */
  ledgerText?: boolean | undefined;
  /** Turns trace ids into links in the ledger's report, as in `https://traces.example/trace/{trace_id}`. */
  traceUrl?: string | undefined;
  /** Puts each request's text in its OpenTelemetry span. */
  traceText?: boolean | undefined;
  /**
   * A secret of at least 32 bytes that signs states and stored blocks, so that clients may hold them. Of several, the
   * first signs and all are accepted.
   */
  signingKey?: string | readonly string[] | undefined;
  /** Replaces the system's clock, for tests. It is read as each call starts. */
  clock?: (() => Date | number) | undefined;
}

const RULES: Record<keyof LoadOptions, rules.Rule> = {
  sources: rules.PLAIN,
  models: rules.PLAIN,
  tokenCounter: rules.FUNCTION,
  watch: rules.BOOLEAN,
  pollMs: rules.POSITIVE,
  onReload: rules.FUNCTION,
  allowBreakingReloads: rules.BOOLEAN,
  allowExec: rules.BOOLEAN,
  root: rules.PATH,
  cacheBytes: rules.WHOLE,
  sharedCache: rules.STRING,
  cacheNamespace: rules.STRING,
  ledger: rules.PATH,
  ledgerMaxRequests: rules.WHOLE,
  ledgerMaxAgeMs: rules.POSITIVE,
  ledgerText: rules.BOOLEAN,
  traceUrl: rules.STRING,
  traceText: rules.BOOLEAN,
  signingKey: rules.STRINGS,
  clock: rules.FUNCTION,
};

/** Loads a `.kdl` file, a folder of them or a built plan. No source runs yet. */
export async function load<Prompts = AnyPrompts, Sources extends Functions<Sources> = AnySources>(
  path: string | URL,
  options: LoadOptions<NoInfer<Sources>> = {},
): Promise<Engine<Prompts>> {
  return await start({ path: pathOf(path) }, options);
}

/** Loads the text of a built plan, such as one that a bundler has embedded. */
export async function loadPlan<Prompts = AnyPrompts, Sources extends Functions<Sources> = AnySources>(
  text: string,
  options: LoadOptions<NoInfer<Sources>> = {},
): Promise<Engine<Prompts>> {
  return await start({ plan: requireString("the plan", text) }, options);
}

/** Gives a project's errors and warnings, and runs none of its sources. */
export async function check(path: string | URL): Promise<Diagnostic[]> {
  return decode((await perform((done) => native.check(pathOf(path), done))).json);
}

/** Compiles a project to the text of its plan. */
export async function build(path: string | URL): Promise<string> {
  return decode((await perform((done) => native.build(pathOf(path), done))).json);
}

async function start<Prompts>(origin: object, options: LoadOptions<object>): Promise<Engine<Prompts>> {
  checkOptions(options, RULES);
  const { sources, models, tokenCounter, onReload = warnOfFailure, clock, ...data } = options;
  const { root, ledger, signingKey = [], traceText = false, ...plain } = data;
  const host: Host = {
    sources: functions("source", sources),
    models: functions("model", models),
    tokenCounter,
  };
  const settings = JSON.stringify({
    ...plain,
    origin,
    root: root === undefined ? undefined : pathOf(root),
    ledger: ledger === undefined ? undefined : pathOf(ledger),
    sources: [...host.sources.keys()],
    models: [...host.models.keys()],
    signingKeys: [signingKey].flat(),
    countsTokens: tokenCounter !== undefined,
    hasClock: clock !== undefined,
    // Bun and workers keep `process.env` to themselves.
    env: isMainThread && !("bun" in process.versions) ? {} : { ...process.env },
  });
  const { handle } = await perform<"engine">((done) => native.load(settings, weakly(onReload), done));
  const readClock = () => clock && setClock(handle, clock);
  const tracer = await Tracer.load(traceText);
  return new Engine({ handle, host, tracer, readClock, onReload, barrier: Promise.resolve() });
}

function warnOfFailure({ error }: Status): void {
  if (error) process.emitWarning(`the last good plan stays:\n${error.message}`, "PromptplanWarning");
}

function setClock(engine: Handle<"engine">, clock: () => Date | number): void {
  try {
    typed(() => native.setClock(engine, timeOf("its result", clock())));
  } catch (cause) {
    throw new SetupError(`\`clock\` failed: ${describe(cause)}`, { cause });
  }
}

function functions<F>(what: string, owner: object = {}): Map<string, F> {
  const bound = ([name, value]: [string, unknown]): [string, F] => {
    if (typeof value !== "function") throw new TypeError(`${what} \`${name}\` must be a function`);
    return [name, value.bind(owner)];
  };
  return new Map(Object.entries(owner).map(bound));
}

/** The addon holds this for as long as the engine lives, so it must not hold the engine in turn. */
function weakly(listener: (status: Status) => void): (status: string) => void {
  const held = new WeakRef(listener);
  return (status) => held.deref()?.(statusOf(status));
}
