import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { build, CompileError, check, load, loadPlan, PromptplanError } from "promptplan";
import {
  claudeSays,
  command,
  failure,
  gate,
  scratch,
  textOf,
  until,
  warningsOf,
  withProvider,
} from "./support.js";

const { project, loaded } = scratch();
const saying = (text) => `prompt hello { user text="${text}" }`;
const hello = async (prompts, options) => textOf(await prompts.assemble("hello", {}, options));
const told = async (promise) => String(await failure(promise));

test("a project that does not compile has its diagnostics", async () => {
  const folder = project(saying("{{ nobody }}"));
  const error = await failure(load(folder));
  assert.ok(error instanceof CompileError && error instanceof PromptplanError && error instanceof Error);
  const [{ severity, code, file, line, column }] = error.diagnostics;
  assert.deepEqual(
    [severity, code, file, line, column],
    ["error", "unknown-name", join(folder, "main.kdl"), 1, 30],
  );
  assert.ok(error.message.includes(saying("{{ nobody }}")), error.message);
  assert.deepEqual(await check(folder), error.diagnostics);
  assert.deepEqual((await failure(build(folder))).diagnostics, error.diagnostics);
});

test("each kind of failure has its class, and a stack that leads to the caller", async () => {
  const prompts = await loaded(`
    input words list<string> trust=operator
    prompt first { user text="{{ words[0] }}" }
    prompt small { budget bytes=2; user text="too long" }
  `);
  async function asker(...args) {
    await prompts.assemble(...args);
  }
  assert.match(await told(asker("frist")), /^NotFoundError: unknown prompt `frist`; did you mean `first`/);
  assert.match(await told(asker("first", { words: [1] })), /^DataError: `words\[0\]`/);
  assert.match(await told(asker("first", { words: [] })), /^RenderError/);
  assert.match(await told(asker("small")), /^BudgetError/);
  assert.match(await told(loadPlan("{}")), /^PlanError/);
  const other = project(saying("hi"));
  assert.match(await told(load(other, { ledger: join(other, "main.kdl") })), /^LedgerError/);
  if (!process.versions.bun) assert.match((await failure(asker("small"))).stack, /asker/);
  const turn = await prompts.assemble("first", { words: ["a"] });
  assert.throws(() => turn.body("anthropic"), { name: "TargetError" });
  assert.throws(() => turn.body("claude"), {
    name: "NotFoundError",
    message: /^unknown API `claude`.*`anthropic`/,
  });
});

test("a wrong argument or option is a TypeError", async () => {
  const folder = project(saying("hi"));
  const prompts = await load(folder);
  for (const [call, expected] of [
    [() => load(), "the project must be a path or a `file:` URL"],
    [() => load(folder, { wacth: true }), "unknown option `wacth`; the options are `sources`"],
    [() => load(folder, { watch: "yes" }), "the option `watch` must be a boolean"],
    [() => load(folder, { pollMs: 0 }), "the option `pollMs` must be a whole number above 0"],
    [() => load(folder, { sources: new Map() }), "the option `sources` must be a plain object"],
    [
      () =>
        load(folder, {
          sources: new (class {
            space() {}
          })(),
        }),
      "the option `sources` must be a plain object",
    ],
    [() => load(folder, { sources: { space: "text" } }), "source `space` must be a function"],
    [() => loadPlan({}), "the plan must be a string"],
    [() => prompts.assemble(1), "the prompt's name must be a string"],
    [() => prompts.assemble("hello", {}, AbortSignal.abort()), "the options must be a plain object"],
    [() => prompts.run().assemble("hello", {}, { now: new Date() }), "unknown option `now`"],
  ]) {
    const words = await told(call());
    assert.ok(words.startsWith(`TypeError: ${expected}`), words);
  }
});

test("a project loads by URL, and its plan as a file or as text", async () => {
  const folder = project(saying("hi"));
  const [text, file] = [await build(folder), join(folder, "plan.json")];
  await command(["build", folder, "-o", file]);
  const engines = [await load(pathToFileURL(folder)), await load(file), await loadPlan(text)];
  for (const prompts of engines) {
    assert.deepEqual([await hello(prompts), prompts.names()], ["hi", ["hello"]]);
    assert.deepEqual(prompts.status(), engines[0].status());
  }
});

test("`now` is a Date or a string, and otherwise the clock's", async () => {
  const prompts = await loaded(saying("{{ now }}"), { clock: () => new Date(86_400_000) });
  assert.equal(await hello(prompts), "1970-01-02T00:00:00Z");
  assert.equal(await hello(prompts, { now: "2026-07-25T16:00:00+02:00" }), "2026-07-25T14:00:00Z");
  assert.equal(await hello(prompts.run({ now: new Date(-1000) })), "1969-12-31T23:59:59Z");
  for (const now of ["noon", new Date(Number.NaN), new Date(8e15)]) {
    assert.match(await told(hello(prompts, { now })), /^DataError: `now`/);
  }
});

test("a clock that fails fails the call", async () => {
  for (const clock of [() => assert.fail("broken"), () => {}, () => 8e15]) {
    assert.match(await told(hello(await loaded(saying("hi"), { clock }))), /^SetupError: `clock` failed/);
  }
});

test("with no listener, a reload that fails is a warning", async () => {
  const folder = project(saying("one"));
  const prompts = await load(folder);
  writeFileSync(join(folder, "main.kdl"), saying("{{ nobody }}"));
  await warningsOf(async (heard) => {
    await failure(prompts.reload());
    await until(() => heard.some((warning) => /^the last good plan stays:\n.*`nobody`/.test(warning)));
  });
});

test("a program runs only if that is allowed, and files are found from the root", async () => {
  const kdl = `source said string trust=operator { exec echo "hi" }\n${saying("{{ said }}")}`;
  assert.match(await told(hello(await loaded(kdl))), /^SourceError/);
  assert.equal(await hello(await loaded(kdl, { allowExec: true })), "hi");
  const reading = kdl.replace('exec echo "hi"', 'file "main.kdl"');
  assert.equal(await hello(await loaded(reading, { root: project("elsewhere") })), "elsewhere");
});

test("a watched project reloads, keeps its last good plan, and leaves runs alone", async () => {
  const [folder, heard] = [project(saying("one")), []];
  const save = (kdl) => writeFileSync(join(folder, "main.kdl"), kdl);
  const prompts = await load(folder, { watch: true, onReload: (status) => heard.push(status) });
  const run = prompts.run();
  save(saying("two"));
  await until(() => heard.at(-1)?.generation === 2);
  assert.deepEqual([await hello(prompts), await hello(run)], ["two", "one"]);
  save(saying("{{ nobody }}"));
  await until(() => heard.at(-1).error);
  assert.equal(prompts.status().error.diagnostics[0].code, "unknown-name");
  assert.equal(await hello(prompts), "two");
  await prompts.close();
});

test("polling reloads too, and the other settings reach the engine", async () => {
  const folder = project(saying("one"));
  const ledger = { ledgerMaxRequests: 1, ledgerMaxAgeMs: 60_000, ledgerText: true };
  const prompts = await load(folder, { pollMs: 20, cacheBytes: 0, ...ledger });
  writeFileSync(join(folder, "main.kdl"), saying("two"));
  await until(async () => (await hello(prompts)) === "two");
  for (const _ of [1, 2]) await prompts.record(await prompts.assemble("hello"), { input_tokens: 1 });
  assert.equal((await prompts.cacheReport()).total.requests, 1);
  await prompts.close();
  const shared = { sharedCache: "nonsense", cacheNamespace: "a" };
  assert.match(await told(load(folder, shared)), /^SetupError: the cache's URL/);
  const nameless = { sharedCache: "redis://127.0.0.1:1" };
  assert.match(await told(load(folder, nameless)), /^SetupError: .*namespace/);
});

test("a reload that could break the host must be allowed", async () => {
  const folder = project(saying("one"));
  const [strict, lenient] = [
    await load(folder, { onReload() {} }),
    await load(folder, { allowBreakingReloads: true }),
  ];
  writeFileSync(join(folder, "main.kdl"), 'prompt other { user text="two" }');
  assert.match(await told(strict.reload()), /^IncompatibleError/);
  await lenient.reload();
  assert.deepEqual([strict.names(), lenient.names()], [["hello"], ["other"]]);
});

test("closing refuses later calls, and lets earlier ones finish", async () => {
  const { source, calls, called } = gate();
  const kdl = `source word string trust=operator\n${saying("{{ word }}")}`;
  const prompts = await loaded(kdl, { sources: { word: source } });
  const [run, other] = [prompts.run(), prompts.run()];
  const pending = hello(run);
  run.close();
  assert.equal(await told(hello(run)), "SetupError: this run is closed");
  await prompts[Symbol.asyncDispose]();
  await prompts.close();
  for (const closed of [prompts, other]) {
    assert.equal(await told(hello(closed)), "SetupError: these prompts are closed");
  }
  await called();
  calls[0].resolve("done");
  assert.equal(await pending, "done");
});

const ASKING = `
  model small
  type Mood { score int }
  prompt judge model=small { user text="Judge." }
  source mood Mood { ask judge }
  ${saying("{{ mood.score }}")}
`;

test("a host's model answers `ask` and `send`", async () => {
  const small = (turn) => (turn.output ? { score: textOf(turn).length } : "Fine.");
  const prompts = await loaded(ASKING, { models: { small } });
  assert.equal(await hello(prompts), "6");
  assert.equal((await prompts.send("judge")).text, "Fine.");
  assert.equal(await hello(await loaded(ASKING, { models: { small: async () => '{"score": 3}' } })), "3");
});

test("a host's model can fail, and be aborted", async () => {
  const [{ source, calls, called }, controller, cause] = [gate(), new AbortController(), new Error("busy")];
  const prompts = await loaded(ASKING, { models: { small: source } });
  const ends = [({ reject }) => reject(cause), ({ resolve }) => resolve(1), () => controller.abort(cause)];
  const errors = [];
  for (const [index, end] of ends.entries()) {
    const pending = failure(prompts.send("judge", {}, { signal: controller.signal }));
    await called(index + 1);
    end(calls[index]);
    errors.push(await pending);
  }
  assert.deepEqual([String(errors[0]), errors[0].cause], ["ModelError: model `small`: busy", cause]);
  assert.equal(errors[1].message, "model `small`: its function must return a string");
  assert.equal(errors[2], cause);
  await until(() => calls[2].signal.aborted);
});

test("`send` calls a provider", async () => {
  const bodies = await withProvider([claudeSays([{ type: "text", text: "Hello." }])], async (url) => {
    const prompts = await loaded(`
      model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64 base-url="${url}"
      prompt hello model=main { user text="hi" }
    `);
    const { text, usage } = await prompts.send("hello");
    assert.deepEqual([text, usage.input], ["Hello.", 10]);
  });
  assert.equal(bodies[0].max_tokens, 64);
});

test("a host's token counter decides a budget, and its failure is never a count", async () => {
  const kdl = 'prompt hello { budget tokens=100 tokenizer=host; user text="one two three" }';
  const prompts = await loaded(kdl, { tokenCounter: (text) => text.split(" ").length });
  const turns = await Promise.all(Array.from({ length: 20 }, () => prompts.assemble("hello")));
  assert.deepEqual(new Set(turns.map(({ budget }) => budget.used)), new Set([3]));
  for (const tokenCounter of [() => -1, () => "3", () => assert.fail("broken")]) {
    const error = await failure(hello(await loaded(kdl, { tokenCounter })));
    assert.match(String(error), /^SetupError: `tokenCounter` failed: (it must return|broken)/);
    assert.ok(error.cause instanceof Error);
  }
});

test("`request` has headers and warnings, which `body` tells once", async () => {
  const prompts = await loaded(`
    model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64 { header x-team search }
    tool supplied
    prompt hello model=main { tools supplied; user text="hi" }
  `);
  const turn = await prompts.assemble("hello");
  const { body, headers, warnings } = turn.request("anthropic");
  assert.deepEqual([headers["x-team"], warnings.length], ["search", 1]);
  const heard = await warningsOf(() => {
    assert.deepEqual([turn.body("anthropic"), turn.body("anthropic")], [body, body]);
  });
  assert.deepEqual(heard, [...warnings, "this body needs the header `x-team`; use `turn.request`"]);
});

test("an integer past 64 bits in a call keeps its digits", async () => {
  const prompts = await loaded(`
    model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64
    input conversation messages trust=user
    prompt hello model=main { history conversation }
  `);
  const wei = 25n * 10n ** 30n + 1n;
  const conversation = [
    { role: "user", content: "Pay." },
    { role: "assistant", content: [{ type: "tool_use", id: "a", name: "pay", input: { wei } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "a", content: "Paid." }] },
  ];
  const turn = await prompts.assemble("hello", { conversation });
  assert.equal(turn.messages[1].content[0].arguments, `{"wei":${wei}}`);
  const sent = JSON.stringify(turn.request("anthropic").body.messages[1].content[0].input);
  assert.equal(sent, `{"wei":${JSON.rawJSON ? wei : Number(wei)}}`);
});
