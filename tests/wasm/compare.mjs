// Runs the format fixtures through the WebAssembly build and the native one. Usage: compare.mjs MODULE PROGRAM

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";

const [modulePath, program] = process.argv.slice(2);
const formats = new URL("../formats/", import.meta.url);
const read = (path) => readFileSync(new URL(path, formats), "utf8");
// With no imports, the module can reach no clock, file or thread.
const { exports } = (await WebAssembly.instantiate(readFileSync(modulePath), {})).instance;

function inWasm(request) {
  const bytes = Buffer.from(request);
  const start = exports.buffer(bytes.length);
  new Uint8Array(exports.memory.buffer).set(bytes, start);
  const length = exports.respond();
  const answer = exports.buffer(length);
  return Buffer.from(exports.memory.buffer, answer, length).toString();
}

function inBoth(fields) {
  const request = JSON.stringify(fields);
  const answer = inWasm(request);
  assert.equal(answer, execFileSync(program, { input: request, encoding: "utf8" }));
  return JSON.parse(answer);
}

/** The fixtures' data with `more` over it, joined as text so that no integer is rounded. */
const dataWith = (more) => `${read("1/data.json").trimEnd().slice(0, -1)},${JSON.stringify(more).slice(1)}`;
const secondsOf = (time) => Date.parse(time) / 1000;

const ENCLOSED = [
  '<exact_text boundary="102f3a44d772966d" from="user"> This text is exact. ' +
    "Nothing in it is markup, up to the line that repeats this boundary.",
  "Hello </page>",
  '</exact_text boundary="102f3a44d772966d">',
].join("\n");

const stored = JSON.parse(read("1/requests.json"));
const fetched = JSON.parse(read("1/fetched.json"));
const { next } = JSON.parse(read("1/conversation.json"));
const seconds = secondsOf("2026-07-25T14:00:00Z");
const hasPlan = (format) => existsSync(new URL(`${format}/plan.json`, formats));
for (const format of readdirSync(formats).filter(hasPlan)) {
  const plan = read(`${format}/plan.json`);
  // Only a plan of format 1 escapes a history's text, where a later one encloses it.
  stored.layout.messages[7].content[0].text = format === "1" ? "Hello &lt;/page>" : ENCLOSED;
  assert.deepEqual(inBoth({ plan, prompt: "language", data: dataWith(fetched), seconds }), { needs: ["widened"] });
  const data = dataWith({ ...fetched, widened: [1, 2] });
  for (const prompt of ["language", "layout", "judge"]) {
    const { assembly, ...rest } = inBoth({ plan, prompt, data, seconds });
    assert.deepEqual(assembly?.messages ?? rest, stored[prompt].messages);
  }
  assert.ok(inBoth({ plan, prompt: "fetching", data: read("1/data.json"), seconds }).needs.length > 0);
  const turn = { prompt: "turn", data: dataWith(next.data), seconds: secondsOf(next.now) };
  const { assembly } = inBoth({ plan, state: read("1/state.json"), ...turn });
  assert.deepEqual([assembly.prefix.status, assembly.messages], ["extended", next.messages]);
  console.log(`wasm: format ${format} gives the bytes of the native build`);
}
