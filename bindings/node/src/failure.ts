// Turns the addon's failures into errors, and keeps what the host's functions threw.

import * as errors from "./errors.js";
import type { Diagnostic } from "./types.js";

export interface Failure {
  kind: string;
  message: string;
  diagnostics?: Diagnostic[];
  thrown?: number | null;
}

const CLASSES: Record<string, typeof errors.PromptplanError> = {
  Compile: errors.CompileError,
  Plan: errors.PlanError,
  Incompatible: errors.IncompatibleError,
  Setup: errors.SetupError,
  NotFound: errors.NotFoundError,
  Data: errors.DataError,
  Source: errors.SourceError,
  Render: errors.RenderError,
  Budget: errors.BudgetError,
  Target: errors.TargetError,
  Model: errors.ModelError,
  Cache: errors.CacheError,
  Ledger: errors.LedgerError,
};

// One failed fetch can fail many calls, even later ones, so the addon says when its cause may go.
const causes = new Map<number, unknown>();
let lastId = 0;

export function remember(thrown: unknown): number {
  causes.set(++lastId, thrown);
  return lastId;
}

export function forget(id: number): void {
  causes.delete(id);
}

export function errorOf({ kind, message, diagnostics = [], thrown }: Failure): errors.PromptplanError {
  const cause = thrown != null && causes.has(thrown) ? { cause: causes.get(thrown) } : {};
  return new (CLASSES[kind] ?? errors.PromptplanError)(message, { diagnostics, ...cause });
}

/** Anything can be thrown, and reading it can throw again. */
export function describe(thrown: unknown): string {
  try {
    const message = (thrown as Error | undefined)?.message;
    if (typeof message === "string" && message !== "") return message;
    if (typeof thrown === "string" && thrown !== "") return thrown;
    const isPlain = typeof thrown === "object" && !(thrown instanceof Error);
    return `it threw \`${(isPlain ? JSON.stringify(thrown) : String(thrown)).slice(0, 200)}\``;
  } catch {
    return "it threw a value that cannot be shown";
  }
}
