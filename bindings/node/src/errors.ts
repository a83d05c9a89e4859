import type { Diagnostic } from "./types.js";

/** The base of all our errors. If a function of the host's threw, `cause` is what it threw. */
export class PromptplanError extends Error {
  override name = "PromptplanError";
  /** The project's errors and warnings, if it did not compile. */
  readonly diagnostics: readonly Diagnostic[];

  constructor(message: string, options?: { cause?: unknown; diagnostics?: readonly Diagnostic[] }) {
    super(message, options);
    this.diagnostics = options?.diagnostics ?? [];
  }
}

/** The project does not compile. */
export class CompileError extends PromptplanError {
  override name = "CompileError";
}

/** A built plan is unreadable, damaged or too new. */
export class PlanError extends PromptplanError {
  override name = "PlanError";
}

/** A new plan would break the running host, so the old one stays. */
export class IncompatibleError extends PromptplanError {
  override name = "IncompatibleError";
}

/** The engine was set up wrongly, or is closed. */
export class SetupError extends PromptplanError {
  override name = "SetupError";
}

/** There is no such prompt, source, event or API. */
export class NotFoundError extends PromptplanError {
  override name = "NotFoundError";
}

/** The data is missing something, or does not match its types. */
export class DataError extends PromptplanError {
  override name = "DataError";
}

/** A source failed, and its `on-error` is `fail`. */
export class SourceError extends PromptplanError {
  override name = "SourceError";
}

/** A template failed on this data. */
export class RenderError extends PromptplanError {
  override name = "RenderError";
}

/** Text that must be included does not fit its size or the budget. */
export class BudgetError extends PromptplanError {
  override name = "BudgetError";
}

/** The provider would not accept this request. */
export class TargetError extends PromptplanError {
  override name = "TargetError";
}

/** A model could not be reached, refused, or gave an unusable answer. */
export class ModelError extends PromptplanError {
  override name = "ModelError";
}

/** The shared cache could not be reached. */
export class CacheError extends PromptplanError {
  override name = "CacheError";
}

/** The ledger's file is damaged, too new, not a ledger, or cannot be written. */
export class LedgerError extends PromptplanError {
  override name = "LedgerError";
}
