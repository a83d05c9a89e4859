import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { DataError } from "promptplan";
import { failure, scratch, textOf } from "./support.js";

const prompts = await scratch().loaded(
  `
  input value json trust=operator
  input count int
  input ratio float
  input at timestamp
  input note string trust=operator default="none given"
  input picture media trust=user
  source echo int { args count }
  prompt json { user text="{{ value | tojson }}" }
  prompt count { user text="{{ count }}" receipt="[count]" }
  prompt ratio { user text="{{ ratio | tojson }}" }
  prompt at { user text="{{ at }}" }
  prompt note { user text="{{ note }}" }
  prompt picture { user { attach picture } }
  `,
  { sources: { echo: ({ count }) => count } },
);

const shown = async (prompt, data) => textOf(await prompts.assemble(prompt, data));
const asJson = (value) => shown("json", { value });

async function refusal(data, prompt = "json") {
  const error = await failure(prompts.assemble(prompt, data));
  assert.ok(error instanceof DataError, error);
  return error.message;
}

test("plain data has the bytes of JSON.stringify", async () => {
  const value = {
    text: 'a "b" \\ \n \0 é 😀 \u2028',
    numbers: [0, -0, 1.5, 1e21, 1e-7, 2 ** 53, 2 ** 60, -(2 ** 53) + 1],
    gaps: [undefined, null, new Array(2)],
    absent: undefined,
    method() {},
    boxed: [Object("a"), Object(1), Object(false)],
    bare: Object.assign(Object.create(null), { a: 1 }),
    own: JSON.parse('{"__proto__": 1}'),
  };
  assert.equal(await asJson(value), JSON.stringify(value));
});

test("data that is wholly plain enters as it does beside data that is not", async () => {
  const plain = {
    text: 'a "b" \\ \n é 😀',
    numbers: [-0, 1.5, 1e-7],
    gaps: [undefined, new Array(1)],
    absent: undefined,
  };
  const [alone, beside] = [await asJson([plain, 1]), await asJson([plain, 1n])];
  assert.deepEqual([alone, beside], new Array(2).fill(JSON.stringify([plain, 1])));
});

test("dates, maps, sets, bytes and instances are data", async () => {
  class Point {
    x = 1;
    #hidden = 2;
    get y() {
      return this.#hidden;
    }
  }
  const bytes = new Uint8Array([9, 1, 2, 3, 9]);
  for (const [value, expected] of [
    [new Date(0), '"1970-01-01T00:00:00.000Z"'],
    [new Map().set("b", 1).set(2, 2).set(1n, 3).set("u", undefined), '{"b":1,"2":2,"1":3}'],
    [new Set(["b", "a"]), '["b","a"]'],
    [bytes.subarray(1, 4), '"AQID"'],
    [Buffer.from([1, 2, 3]), '"AQID"'],
    [bytes.buffer, '"CQECAwk="'],
    [new Float32Array([0.5, 2]), "[0.5,2]"],
    [new Point(), '{"x":1}'],
    [new URL("https://example.com/a"), '"https://example.com/a"'],
    [{ inner: { toJSON: (key) => new Map([[key, 7n]]) } }, '{"inner":{"inner":7}}'],
    [runInNewContext("[new Map([['a', new Date(0).getTime()]]), { b: [] }]"), '[{"a":0},{"b":[]}]'],
  ]) {
    assert.equal(await asJson(value), expected);
  }
  assert.equal(await shown("at", new Map([["at", new Date(1500)]])), "1970-01-01T00:00:01.5Z");
});

test("bytes are media", async () => {
  const picture = { data: new Uint8Array([1, 2, 3]), media_type: "image/png" };
  const turn = await prompts.assemble("picture", { picture });
  assert.deepEqual(turn.messages[0].content, [{ type: "media", data: "AQID", media_type: "image/png" }]);
});

test("undefined leaves an input out", async () => {
  assert.equal(await shown("note", { note: undefined }), "none given");
  assert.equal(await shown("note"), "none given");
  assert.equal(await refusal({ count: undefined }, "count"), "input `count` is missing: expected `int`");
});

test("a lone surrogate becomes U+FFFD", async () => {
  assert.equal(await shown("note", { note: `${"😀".slice(0, 1)}12 \udc00` }), "\ufffd12 \ufffd");
  assert.equal(await asJson({ "\ud800": 1 }), '{"\ufffd":1}');
});

test("a 64-bit integer is exact on the way in and out", async () => {
  for (const count of [2n ** 53n + 1n, 2n ** 64n - 1n, -(2n ** 63n)]) {
    const turn = await prompts.assemble("count", { count });
    assert.equal(textOf(turn), String(count));
    assert.deepEqual(Object.values(turn.receipts), [[count]]);
    assert.ok(JSON.stringify(turn).includes(`[${JSON.rawJSON ? count : Number(count)}]`));
    assert.equal(await prompts.run().value("echo", { count }), count);
  }
  assert.equal(await prompts.run().value("echo", { count: 7n }), 7);
});

test("text cannot pass for a large integer", async () => {
  for (const note of ['"\\ud800123"', "\u{10000}123"]) {
    const turn = await prompts.assemble("note", { note: `${note}"\\ud800` });
    assert.equal(textOf(turn), `${note}"\\ud800`);
  }
});

test("an integer that may have been rounded is no int", async () => {
  const expected = "`count`: expected `int`, found a number that is not whole or is too large";
  assert.equal(await refusal({ count: 2 ** 60 }, "count"), expected);
  assert.equal(await shown("ratio", { ratio: 2 ** 60 }), JSON.stringify(2 ** 60));
});

test("what is not data is refused, with its place", async () => {
  const cycle = { list: [] };
  cycle.list.push(cycle);
  for (const [value, expected] of [
    [{ a: [1, Number.NaN] }, "`value.a[1]` is `NaN`, which is not a finite number"],
    [{ "a b": -Infinity }, '`value["a b"]` is `-Infinity`, which is not a finite number'],
    [10n ** 1000n, "`value` is an integer of more than 1,000 digits"],
    [cycle, "`value.list[0]` refers to a value that holds it, which is a cycle"],
    [new Date(Number.NaN), "`value` is an invalid `Date`"],
    [Promise.resolve(1), "`value` is a promise; `await` it"],
    [() => 1, "`value` is a function, which is not data"],
    [[Symbol("s")], "`value[0]` is a symbol, which is not data"],
    [/a/, "`value` is not data, but of type `RegExp`"],
    [new Map().values(), "`value` is not data, but of type `Map Iterator`"],
    [new Map([[{}, 1]]), "`value` has a key that is not a string or a number"],
    [new Map().set(1, 1).set("1", 2), "`value.1` is given twice, by keys of different types"],
  ]) {
    assert.equal(await refusal({ value }), expected);
  }
  for (const data of ["text", [], 1]) assert.equal(await refusal(data), "the data must be a JSON object");
});

test("a getter that throws is the cause", async () => {
  const cause = new RangeError("no");
  const value = {
    get a() {
      throw cause;
    },
  };
  const error = await failure(asJson(value));
  assert.deepEqual([error.name, error.message], ["DataError", "`value.a` cannot be read: no"]);
  assert.equal(error.cause, cause);
});

test("nesting is bounded", async () => {
  const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 0);
  assert.equal(await asJson(nested(64)), JSON.stringify(nested(64)));
  const endless = () => ({ toJSON: endless });
  for (const value of [nested(65), nested(99), nested(100), nested(200_000), endless()]) {
    assert.match(await refusal({ value }), /is nested deeper than the limit of 64$/);
  }
});

test("a value may be shared, up to a size", async () => {
  const doubled = (times, leaf) => Array.from({ length: times }).reduce((inner) => [inner, inner], leaf);
  assert.equal(await asJson(doubled(1, {})), "[{},{}]");
  const value = doubled(60, "x".repeat(2 ** 20));
  assert.equal(await refusal({ value }), "the data is larger than the limit of 128 MiB");
});

test("data is read when the call is made", async () => {
  const value = [1];
  const pending = asJson(value);
  value.push(2);
  assert.equal(await pending, "[1]");
});
