// The ledger's results. Their keys are those of the command's JSON, costs are in US dollars, and times are RFC 3339.

import type { Usage } from "./types.js";

export type MissCause =
  | "first"
  | "block"
  | "tools"
  | "reload"
  | "history-edited"
  | "history-trimmed"
  | "budget"
  | "clearing"
  | "summary"
  | "model"
  | "expired"
  | "under-minimum"
  | "no-mark"
  | "look-back"
  | "concurrent"
  | "unknown";

/** Tokens that were not read from the cache, by an estimate, and what they cost beyond the price of a read. */
export interface Loss {
  tokens: number;
  cost: number | null;
}

/** A read from the provider's cache that fell short. */
export interface Miss extends Loss {
  cause: MissCause;
  /** The first block that differs. */
  block: string | null;
  /** The first tool that differs. */
  tool: string | null;
  /** The inputs and sources behind that block or tool that differ, and `now` for the clock. */
  values: string[];
  message: string;
  /** The text around the first difference, if the ledger keeps text. */
  excerpt?: { before: string; after: string };
}

/** A price is null where the model's is not known. */
export interface Priced {
  usage: Usage;
  cost: number | null;
  cost_without_cache: number | null;
}

/** One recorded request. */
export interface LedgerEntry extends Priced {
  at: string;
  run: string;
  trace_id: string | null;
  prompt: string;
  model: string | null;
  plan: string;
  /** The prompt's version. Requests that an older release recorded have none. */
  version: string | null;
  miss: Miss | null;
  /** Why its tokens or its price are not known in full, if the response is the cause. */
  note?: string;
}

/** The sums over some requests. */
export interface Bill extends Priced {
  requests: number;
  /** How many have no known price. They add tokens, but nothing to the costs. */
  unpriced: number;
}

export interface RunBill {
  id: string;
  at: string;
  trace_id: string | null;
  trace_url: string | null;
  total: Bill;
  requests: LedgerEntry[];
}

/** What the recorded requests cost: in total, by version, by cause, by block, over time and by run. */
export interface CacheReport {
  prices_date: string;
  total: Bill;
  versions: (Pick<LedgerEntry, "prompt" | "version" | "model"> & {
    first_at: string;
    last_at: string;
    total: Bill;
  })[];
  causes: (Loss & { cause: MissCause; misses: number })[];
  blocks: (Loss & { block: string; prompts: string[]; values: string[]; misses: number })[];
  period_seconds: number;
  timeline: { start: string; total: Bill }[];
  run_count: number;
  runs: RunBill[];
}
