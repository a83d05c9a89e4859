export type { Engine, Status } from "./engine.js";
export * from "./errors.js";
export type { Context, ModelFunction, SourceFunction } from "./host.js";
export type { Bill, CacheReport, LedgerEntry, Miss } from "./ledger.js";
export { build, check, type LoadOptions, load, loadPlan } from "./load.js";
export type { Review, Verdict } from "./review.js";
export type { AssembleOptions, Run, RunOptions } from "./run.js";
export type { ConversationTurn, Turn } from "./turn.js";
export type {
  Answer,
  Api,
  BlockReport,
  BudgetReport,
  ContextManagement,
  ConversationState,
  Diagnostic,
  Edit,
  Message,
  Part,
  PrefixReport,
  RecalledCall,
  Request,
  SourceReport,
  Tool,
  ToolChange,
  ToolChoice,
  Usage,
} from "./types.js";
