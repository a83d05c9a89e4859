// An assembly that has been quick runs on the event loop. Each prompt here is assembled many times, so that it does.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { DataError } from "promptplan";
import { failure, scratch, textOf } from "./support.js";

const { loaded } = scratch();
const KDL = `
  input items list<int>
  source word string trust=operator
  prompt pairs { user text="{% for a in items %}{% for b in items %}{% endfor %}{% endfor %}{{ items | length }}" }
  prompt fetched { user text="{{ word }}" }
`;
const sources = { word: async () => "hi" };

async function repeatedly(work) {
  for (let round = 0; round < 20; round++) {
    await nextTurn();
    await work(round);
  }
  await nextTurn();
}

test("a chain of quick assemblies lets the event loop turn", async () => {
  const prompts = await loaded(KDL, { sources });
  await repeatedly(() => prompts.assemble("pairs", { items: [] }));
  let hasTurned = false;
  setImmediate(() => {
    hasTurned = true;
  });
  for (let calls = 0; calls < 10_000 && !hasTurned; calls++) await prompts.assemble("pairs", { items: [] });
  assert.ok(hasTurned);
});

test("a prompt that was quick leaves the event loop when its data is large", async () => {
  const prompts = await loaded(KDL, { sources });
  await repeatedly(() => prompts.assemble("pairs", { items: [1] }));
  const assembling = prompts.assemble("pairs", { items: new Array(2000).fill(0) });
  assert.equal(await Promise.race([assembling, nextTurn("turned")]), "turned");
  assert.equal(textOf(await assembling), "2000");
});

test("a quick assembly can fetch, fail and be cancelled", async () => {
  const prompts = await loaded(KDL, { sources });
  await repeatedly(async () => {
    assert.equal(textOf(await prompts.assemble("fetched")), "hi");
    assert.equal(textOf(await prompts.assemble("pairs", { items: [1] })), "1");
    assert.ok((await failure(prompts.assemble("pairs", { items: 1 }))) instanceof DataError);
    const controller = new AbortController();
    const cancelled = prompts.assemble("pairs", { items: [1] }, { signal: controller.signal });
    controller.abort("enough");
    await assert.rejects(cancelled, (reason) => reason === "enough");
  });
});

test("a quick assembly can wait for the host's token counter", async () => {
  const kdl = 'input n int; prompt p { budget tokens=9 tokenizer=host; user text="{{ n }}" }';
  const prompts = await loaded(kdl, { tokenCounter: (text) => text.length });
  await repeatedly(async (n) =>
    assert.equal((await prompts.assemble("p", { n })).budget.used, `${n}`.length),
  );
});
