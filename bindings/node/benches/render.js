// A render beside dotprompt, with all data new: objects in, and messages out. `benches/run` runs it.
// The posts are untrusted, so we also check their types and guard them. dotprompt does neither.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { load } from "promptplan";
import { dotpromptTemplate, newData, project } from "./feed.js";

const GOAL = 2;
/** The first rounds are not counted, so that V8 has optimised what it will. */
const [WARM_UP_ROUNDS, ROUNDS, CALLS] = [60, 41, 25];

const requirePeer = createRequire(new URL("../../../target/peers/node/", import.meta.url));

async function dotprompt() {
  const { Dotprompt } = requirePeer("dotprompt");
  const render = await new Dotprompt().compile(dotpromptTemplate());
  return async (input) => (await render({ input })).messages;
}

async function promptplan() {
  const folder = mkdtempSync(join(tmpdir(), "promptplan-"));
  writeFileSync(join(folder, "main.kdl"), project());
  const prompts = await load(folder).finally(() => rmSync(folder, { recursive: true }));
  return async (data) => (await prompts.assemble("p", data)).messages;
}

/** The microseconds of each call. A turn of the event loop is timed too, as that is when V8 frees an addon's values. */
async function round(render) {
  const times = [];
  for (const data of Array.from({ length: CALLS }, newData)) {
    const start = performance.now();
    await render(data);
    await new Promise(setImmediate);
    times.push((performance.now() - start) * 1000);
  }
  return times;
}

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const sides = [await dotprompt(), await promptplan()];
const rounds = sides.map(() => []);
for (let number = -WARM_UP_ROUNDS; number < ROUNDS; number++) {
  for (const [side, render] of sides.entries()) {
    const times = await round(render);
    if (number >= 0) rounds[side].push(times);
  }
}

const data = newData();
const read = (messages) => messages.map(({ role, content }) => [role, content[0].text.trimEnd()]);
const [expected, got] = await Promise.all(sides.map(async (render) => read(await render(data))));
assert.deepEqual(got, expected);

const [peer, ours] = rounds.map((all) => median(all.flat()));
const [peerMean, ourMean] = rounds.map((all) => mean(all.flat()));
const size = Math.floor(expected.reduce((bytes, [, text]) => bytes + text.length, 0) / 1000);
console.log(
  `render new data, beside dotprompt: both give the same ${expected.length} messages, ${size} KB; ` +
    `the peer takes ${peer.toFixed(0)} µs\n` +
    `  \`assemble\`: ${ours.toFixed(0)} µs, ${(ours / peer).toFixed(2)} of the peer's time ` +
    `(goal: at most ${GOAL}): ${ours / peer <= GOAL ? "met" : "MISSED"}\n` +
    `  by the means, which count the collector's pauses: ${(ourMean / peerMean).toFixed(2)}`,
);
