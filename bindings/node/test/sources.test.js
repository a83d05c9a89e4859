import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { NotFoundError, SourceError } from "promptplan";
import { failure, gate, scratch, textOf, until } from "./support.js";

const { loaded } = scratch();

const project = (settings = "") => `
  input account string trust=operator
  source space string trust=operator ${settings} { args account; invalidate-on changed }
  prompt turn { user text="{{ account }}: {{ space }}" }
`;
const withSpace = (space, settings, options) => loaded(project(settings), { sources: { space }, ...options });
const shown = async (prompts, account = "a") => textOf(await prompts.assemble("turn", { account }));

function counter() {
  let count = 0;
  return () => String(++count);
}

test("a source is a plain or an async function of its arguments", async () => {
  assert.equal(await shown(await withSpace((args) => JSON.stringify(args))), 'a: {"account":"a"}');
  assert.equal(await shown(await withSpace(async ({ account }) => account.toUpperCase())), "a: A");
});

test("a run fetches once, and the host can read the value", async () => {
  const prompts = await withSpace(counter());
  const run = prompts.run();
  assert.deepEqual([await shown(run), await shown(run), await shown(prompts)], ["a: 1", "a: 1", "a: 2"]);
  assert.equal(await run.value("space", { account: "a" }), "1");
  assert.ok((await failure(run.value("spice"))) instanceof NotFoundError);
});

test("a value that is given is not fetched", async () => {
  const turn = await (await withSpace(assert.fail)).assemble("turn", { account: "a", space: "given" });
  assert.deepEqual([textOf(turn), turn.sources], ["a: given", [{ name: "space", status: "given" }]]);
});

test("values expire by the engine's clock", async () => {
  let now = 0;
  const prompts = await withSpace(counter(), 'ttl="5m"', { clock: () => now });
  const seen = [];
  for (now of [0, 299_000, 301_000]) seen.push(await shown(prompts));
  assert.deepEqual(seen, ["a: 1", "a: 1", "a: 2"]);
});

test("an invalidation drops matching values, even if it is not awaited", async () => {
  const prompts = await withSpace(counter(), "ttl=forever");
  assert.equal(await shown(prompts, "b"), "b: 1");
  for (let round = 2; round < 50; round++) {
    prompts.invalidate("changed", { account: "a" });
    assert.deepEqual([await shown(prompts), await shown(prompts, "b")], [`a: ${round}`, "b: 1"]);
  }
  await prompts.invalidate("changed");
  assert.equal(await shown(prompts, "b"), "b: 50");
  assert.ok((await failure(prompts.invalidate("chnaged"))) instanceof NotFoundError);
  assert.equal(await shown(prompts, "b"), "b: 50");
});

test("whatever a source throws is the cause", async () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  for (const [thrown, words] of [
    [new Error("down \ud800"), "down \ufffd"],
    [new RangeError(), "it threw `RangeError`"],
    ["down", "down"],
    [undefined, "it threw `undefined`"],
    [null, "it threw `null`"],
    [Symbol("s"), "it threw `Symbol(s)`"],
    [{ status: 503 }, 'it threw `{"status":503}`'],
    [proxy, "it threw a value that cannot be shown"],
  ]) {
    const raise = () => {
      throw thrown;
    };
    for (const source of [raise, async () => raise()]) {
      const error = await failure(shown(await withSpace(source)));
      assert.ok(error instanceof SourceError);
      assert.equal(error.message, `source \`space\` failed: ${words}`);
      assert.ok(Object.hasOwn(error, "cause") && error.cause === thrown);
    }
  }
});

test("a remembered failure keeps its cause", async () => {
  const [cause, { source, calls, called }] = [new Error("down"), gate()];
  const prompts = await withSpace(source, 'ttl="1h" retry-after="1h"');
  const first = failure(shown(prompts));
  await called();
  calls[0].reject(cause);
  assert.equal((await first).cause, cause);
  assert.equal((await failure(shown(prompts))).cause, cause);
  assert.equal(calls.length, 1);
});

test("a result of the wrong type fails its source", async () => {
  for (const [result, words] of [
    [7, "`space`: expected `string`, found a number"],
    [undefined, "`space`: expected `string`, found null"],
    [{ a: Number.NaN }, "`space.a` is `NaN`, which is not a finite number"],
    [() => "", "`space` is a function, which is not data"],
  ]) {
    const error = await failure(shown(await withSpace(() => result)));
    assert.deepEqual([error.name, error.message], ["SourceError", `source \`space\` failed: ${words}`]);
  }
  const turn = await (await withSpace(() => 7, "on-error=omit")).assemble("turn", { account: "a" });
  assert.equal(turn.sources[0].status, "failed");
});

test("each source sees its own caller's async context", async () => {
  const storage = new AsyncLocalStorage();
  const prompts = await storage.run("loader", () => withSpace(() => storage.getStore() ?? "nobody"));
  const accounts = Array.from({ length: 40 }, (_, index) => `t${index}`);
  const seen = await Promise.all(accounts.map((account) => storage.run(account, shown, prompts, account)));
  assert.deepEqual(
    seen,
    accounts.map((account) => `${account}: ${account}`),
  );
  assert.equal(await shown(prompts), "a: nobody");
});

test("callers that overlap share no fetch of a source without a ttl", async () => {
  const storage = new AsyncLocalStorage();
  for (const settings of ["", "ttl=request"]) {
    const { source, calls, called } = gate();
    const prompts = await withSpace(async (...given) => {
      await source(...given);
      return storage.getStore();
    }, settings);
    const seen = ["acme", "globex"].map((tenant) => storage.run(tenant, shown, prompts));
    await called(2);
    for (const { resolve } of calls) resolve();
    assert.deepEqual(await Promise.all(seen), ["a: acme", "a: globex"]);
  }
});

test("a refresh in the background outlives its call, and keeps its context", async () => {
  const storage = new AsyncLocalStorage();
  let now = 0;
  const settings = 'ttl="1m" stale-for="1h" refresh=background';
  const prompts = await withSpace(() => storage.getStore(), settings, { clock: () => now });
  await storage.run("first", shown, prompts);
  now = 120_000;
  assert.equal(await storage.run("second", shown, prompts), "a: first");
  await until(async () => (await storage.run("third", shown, prompts)) === "a: second");
});

test("a source may assemble another prompt", async () => {
  const prompts = await withSpace(({ account }) =>
    account.length < 20 ? shown(prompts, `${account}.`) : "end",
  );
  assert.equal((await shown(prompts)).split(": ").length, 21);
});

test("aborting a call or its run reaches the source, with the reason", async () => {
  for (const start of [
    (prompts, signal) => prompts.assemble("turn", { account: "a" }, { signal }),
    (prompts, signal) => prompts.run().value("space", { account: "a" }, { signal }),
    (prompts, signal) => prompts.run({ signal }).assemble("turn", { account: "a" }),
  ]) {
    const [{ source, calls, called }, controller, reason] = [
      gate(),
      new AbortController(),
      new Error("stop"),
    ];
    const pending = failure(start(await withSpace(source), controller.signal));
    await called();
    controller.abort(reason);
    assert.equal(await pending, reason);
    await until(() => calls[0].signal.aborted);
    assert.equal(calls[0].signal.reason, reason);
    calls[0].reject(new Error("nobody hears this"));
  }
});

test("a signal that has aborted starts nothing", async () => {
  const { source, calls } = gate();
  const pending = (await withSpace(source)).assemble(
    "turn",
    { account: "a" },
    { signal: AbortSignal.abort() },
  );
  assert.deepEqual([(await failure(pending)).name, calls], ["AbortError", []]);
});

test("a shared fetch goes on for the caller that still waits", async () => {
  const [{ source, calls, called }, controller] = [gate(), new AbortController()];
  const witness = gate();
  const prompts = await loaded(
    `source space string trust=operator ttl="1h"
     source witness string trust=operator
     prompt one { user text="{{ space }}" }
     prompt both { user text="{{ space }}{{ witness }}" }`,
    { sources: { space: source, witness: witness.source } },
  );
  const first = failure(prompts.assemble("one", {}, { signal: controller.signal }));
  await called();
  const second = prompts.assemble("both");
  await witness.called();
  controller.abort();
  await first;
  calls[0].resolve("shared");
  witness.calls[0].resolve("!");
  assert.deepEqual([textOf(await second), calls.length, calls[0].signal.aborted], ["shared!", 1, false]);
});

test("a timeout aborts the source's signal", async () => {
  const { source, calls } = gate();
  const error = await failure(shown(await withSpace(source, 'timeout="200ms"')));
  assert.equal(error.message, "source `space` failed: it timed out after 200ms");
  await until(() => calls[0]?.signal.aborted);
});

test("calls that share a signal add one listener to it", async () => {
  const [{ signal }, prompts] = [new AbortController(), await withSpace(counter())];
  await Promise.all(Array.from({ length: 30 }, () => prompts.assemble("turn", { account: "a" }, { signal })));
  assert.equal(getEventListeners(signal, "abort").length, 1);
});
