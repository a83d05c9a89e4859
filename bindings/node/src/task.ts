// Waits for work in the addon.

import { errorOf } from "./failure.js";
import { type Done, native, type Output, type Started, type Task, typed } from "./native.js";

/** A task is cancelled when its handle is collected. */
const running = new Set<Task>();

/** All the calls that share a signal share one listener, as Node takes more than ten for a leak. */
const followers = new WeakMap<AbortSignal, Set<() => void>>();

function followersOf(signal: AbortSignal): Set<() => void> {
  const known = followers.get(signal);
  if (known) return known;
  const fresh = new Set<() => void>();
  followers.set(signal, fresh);
  const tell = () => {
    for (const follower of fresh) follower();
  };
  signal.addEventListener("abort", tell, { once: true });
  return fresh;
}

function throwIfAborted(signals: readonly AbortSignal[]): void {
  for (const signal of signals) if (signal.aborted) throw signal.reason;
}

/** Starts a task. If one of `signals` aborts, it is cancelled, and this rejects with the signal's reason. */
export async function perform<Kind>(
  start: (done: Done<Kind>) => Started<Kind>,
  signals: readonly AbortSignal[] = [],
): Promise<Output<Kind>> {
  throwIfAborted(signals);
  let settle: (outcome: Output<Kind> | Error) => void;
  const settled = new Promise<Output<Kind> | Error>((resolve) => {
    settle = resolve;
  });
  // The error is made at once, while the addon still vouches for its cause.
  const done: Done<Kind> = (failure, json, handle) =>
    settle(failure === null ? { json, handle } : errorOf(JSON.parse(failure)));
  const task = typed(() => start(done));
  if ("json" in task) return task;
  const cancel = () => native.cancel(task);
  running.add(task);
  for (const signal of signals) followersOf(signal).add(cancel);
  const outcome = await settled;
  running.delete(task);
  for (const signal of signals) followersOf(signal).delete(cancel);
  throwIfAborted(signals);
  if ("json" in outcome) return outcome;
  // Only from here does the stack lead to the caller.
  Error.captureStackTrace(outcome);
  throw outcome;
}
