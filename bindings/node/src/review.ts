import { encodeValue } from "./encode.js";

/** Run the call, run it only if a person approves, or do not run it. */
export type Verdict = "allow" | "ask" | "deny";

/** The judgement of one call. */
export interface Review {
  verdict: Verdict;
  /** One sentence: for the person who is asked, or for the model whose call is denied. */
  reason: string;
}

/** The arguments as JSON. What JSON cannot hold becomes `null`, which is denied. */
export function argumentsText(args: unknown): string {
  if (typeof args === "string") return args;
  try {
    return encodeValue("arguments", args ?? {});
  } catch {
    return "null";
  }
}
