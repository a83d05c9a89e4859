// Rations the event loop among the assemblies that are quick enough to run on it.

/** After this long without a turn of the loop, assemblies go to other threads. */
const SHARE_MS = 2;

// Captured at import, since a test's fake timers would never fire.
const { setImmediate } = globalThis;
const now = performance.now.bind(performance);

let firstAskedAt: number | undefined;

function turned(): void {
  firstAskedAt = undefined;
}

/** Without this, a chain of awaited assemblies would starve timers, I/O and the freeing of the addon's values. */
export function mayHoldLoop(): boolean {
  if (firstAskedAt !== undefined) return now() - firstAskedAt < SHARE_MS;
  firstAskedAt = now();
  setImmediate(turned);
  return true;
}
