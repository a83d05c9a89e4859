// A coding agent's history: long tool loops, interruptions, recall and summaries.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  claudeSays,
  failure,
  gate,
  PACKAGE,
  REPOSITORY,
  scratch,
  step,
  user,
  warningsOf,
  withProvider,
} from "./support.js";

const { loaded } = scratch();
const BUDGET = 30_000;
const TASK = user("Port the parser.");
const SUMMARY = "Half of the parser is ported.";
const SOURCE = readdirSync(join(REPOSITORY, "src"), { recursive: true })
  .filter((name) => name.endsWith(".rs"))
  .sort()
  .map((name) => readFileSync(join(REPOSITORY, "src", name), "utf8"))
  .join("");

const kdl = (rules = "", model = "") => `
  model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=1024 ${model}
  input conversation messages trust=user
  tool read description="Read a file." { param path string }
  prompt turn model=main {
    tools read
    budget tokens=${BUDGET}
    system text="You are a careful programmer."
    history conversation priority=1 { ${rules} }
    cache "5m"
  }
  prompt handover { user text="Write a handover." }
`;
const source = (number) => SOURCE.slice(number * 8192, (number + 1) * 8192).toWellFormed();
const reads = (length) => [TASK, ...Array.from({ length }, (_, n) => step(`call_${n}`, source(n))).flat()];
const assemble = (prompts, conversation, state, signal) =>
  prompts.assemble("turn", { conversation }, { state, signal });
const kinds = ({ edits }) => [...new Set(edits.map(({ kind }) => kind))];
const sent = (turn) => JSON.stringify(turn.request("anthropic").body);

for (const rules of ["", "clip max-tokens=2000; clear keep=3"]) {
  for (const start of [undefined, {}]) {
    test(`a long tool loop fits and keeps its task: ${rules || "no rules"}, ${start ? "a" : "no"} state`, async () => {
      const [prompts, whole, causes] = [await loaded(kdl(rules)), reads(40), new Set()];
      let state = start;
      for (let end = 1; end <= whole.length; end += 2) {
        const turn = await assemble(prompts, whole.slice(0, end), state);
        assert.ok(turn.budget.used <= BUDGET);
        assert.deepEqual([...new Set(turn.warnings)], turn.warnings);
        if (turn.prefix?.cause) causes.add(turn.prefix.cause);
        state = turn.state;
      }
      if (start) assert.deepEqual([...causes], [rules ? "clearing" : "budget"]);

      const turn = await assemble(prompts, [...whole, user("go on")], state);
      assert.ok(sent(turn).includes(TASK.content) && sent(turn).includes("go on"));
      const { call } = turn.edits.find(({ kind }) => kind === "cleared");
      assert.equal(turn.recall(call).text, source(Number(call.slice("call_".length))));
    });
  }
}

test("an interrupted call fails, and is told once", async () => {
  const [prompts, conversation] = [await loaded(kdl()), [TASK, step("call_0", "")[0]]];
  const first = await assemble(prompts, conversation, {});
  const heard = await warningsOf(() => assert.ok(first.body("anthropic").messages[2].content[0].is_error));
  assert.deepEqual([first.warnings.length, heard], [1, []]);
  const interrupted = { name: "read", arguments: { path: "call_0" }, text: "", content: [], is_error: true };
  assert.deepEqual(first.recall("call_0"), interrupted);

  const later = await assemble(prompts, [...conversation, user("go on")], first.state);
  assert.deepEqual([later.prefix.status, later.warnings, kinds(later)], ["extended", [], ["repaired"]]);
});

test("old screenshots give way, and can be recalled", async () => {
  const data = Buffer.alloc(650_000);
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data } };
  const shots = Array.from({ length: 26 }, (_, number) => step(`shot_${number}`, [image]));
  const turn = await assemble(await loaded(kdl()), [TASK, ...shots.flat()]);
  const left = sent(turn).split('"image"').length - 1;
  assert.ok(turn.budget.used <= BUDGET && left > 0 && left < 26);
  assert.equal(turn.recall("shot_0").content[0].data, data.toString("base64"));
});

test("a usage corrects the next estimate, even if its record is not awaited", async () => {
  const prompts = await loaded(kdl());
  const first = await assemble(prompts, reads(1), {});
  const estimate = (await assemble(prompts, reads(2), first.state)).budget.used;
  const other = await assemble(prompts, reads(8));
  // Records are entered in order, so these delay the one that matters.
  for (let count = 0; count < 20; count++) prompts.record(other, { input_tokens: 1, output_tokens: 1 });
  prompts.record(first, { input_tokens: 2 * first.budget.used, output_tokens: 1 });
  assert.equal((await assemble(prompts, reads(2), first.state)).budget.used, 2 * estimate);
});

test("a turn outlasts its engine, and a stored one is its data", async () => {
  const prompts = await loaded(kdl("clip max-bytes=1000"));
  const turn = await assemble(prompts, reads(1));
  await prompts.close();
  assert.deepEqual([turn.recall("call_0").text, turn.recall("other")], [source(0), undefined]);
  assert.throws(() => turn.recall(7), { name: "TypeError" });
  assert.deepEqual(structuredClone(turn), JSON.parse(JSON.stringify(turn)));
});

test("the types have each kind and cause", () => {
  const { schemas } = JSON.parse(readFileSync(join(REPOSITORY, "schema/openapi.json"), "utf8")).components;
  for (const [name, file, pattern] of [
    ["EditKind", "types", /interface Edit \{\s+kind:([^;]+)/],
    ["BreakCause", "types", /cause\?:([^;]+)/],
    ["Cause", "ledger", /MissCause =([^;]+)/],
  ]) {
    const [, union] = pattern.exec(readFileSync(join(PACKAGE, `src/${file}.ts`), "utf8"));
    assert.deepEqual(
      union.match(/[\w-]+/g),
      schemas[name].oneOf.map((variant) => variant.const),
    );
  }
});

for (const [writer, models] of [
  ["a plain function", { main: () => SUMMARY }],
  ["an async function", { main: async () => SUMMARY }],
  ["the built-in client", undefined],
]) {
  test(`${writer} writes a summary, which the state keeps`, async () => {
    const bodies = await withProvider([claudeSays([{ type: "text", text: SUMMARY }])], async (url) => {
      const project = kdl("summarize handover", `base-url="${url}"`);
      const turn = await assemble(await loaded(project, { models }), reads(20), {});
      assert.ok(kinds(turn).includes("summarized") && sent(turn).includes(SUMMARY));
      const later = await assemble(await loaded(project), reads(21), turn.state);
      assert.deepEqual([later.prefix.status, later.warnings], ["extended", []]);
      assert.equal(later.recall("call_0").text, source(0));
    });
    assert.equal(bodies.length, models ? 0 : 1);
  });
}

test("a summary that fails leaves the budget to cut", async () => {
  const models = { main: () => Promise.reject(new Error("no route")) };
  const turn = await assemble(await loaded(kdl("summarize handover"), { models }), reads(20), {});
  assert.ok(turn.budget.used <= BUDGET);
  assert.equal(turn.warnings.filter((warning) => warning.includes("no route")).length, 1);
});

test("an abort reaches the function that summarizes, and the run goes on", async () => {
  const [{ calls, source: main, called }, controller] = [gate(), new AbortController()];
  const run = (await loaded(kdl("summarize handover"), { models: { main } })).run();
  const aborted = failure(assemble(run, reads(20), {}, controller.signal));
  await called();
  controller.abort("stop");
  assert.deepEqual([await aborted, calls[0].signal.reason], ["stop", "stop"]);
  calls[0].resolve("Too late.");

  const retried = assemble(run, reads(20), {});
  await called(2);
  calls[1].resolve(SUMMARY);
  assert.ok(sent(await retried).includes(SUMMARY));
});

test("an abort does not wait for the built-in client", async () => {
  const [{ calls, source: slow, called }, controller] = [gate(), new AbortController()];
  const reply = claudeSays([{ type: "text", text: SUMMARY }]);
  await withProvider([(body) => slow(body, {}), reply], async (url) => {
    const prompts = await loaded(kdl("summarize handover", `base-url="${url}"`));
    const aborted = failure(assemble(prompts, reads(20), {}, controller.signal));
    await called();
    controller.abort("stop");
    assert.equal(await aborted, "stop");
    calls[0].resolve(reply);
    assert.ok(sent(await assemble(prompts, reads(20), {})).includes(SUMMARY));
  });
});
