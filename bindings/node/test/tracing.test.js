import assert from "node:assert/strict";
import { after, before, beforeEach, describe, test } from "node:test";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { scratch, user } from "./support.js";

const KDL = `
  model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64
  model backup api=openai-chat id="gpt-5.2"
  input conversation messages trust=user
  input event string? trust=operator
  source ticket string ttl="5m"
  block ticket tag=ticket text="{{ ticket }}"
  block event tag=event when="event" text="{{ event }} on {{ model }}"
  prompt turn model=main {
    system { use ticket }
    history conversation { accept event }
    user durable=#true { use event }
  }`;
const conversation = [user("My secret.")];
const USAGE = { input_tokens: 5, cache_read_input_tokens: 70, output_tokens: 2 };

const inSpan = (name, work) =>
  trace.getTracer("host").startActiveSpan(name, async (span) => {
    try {
      return await work();
    } finally {
      span.end();
    }
  });
const { loaded } = scratch();
const load = (options) =>
  loaded(KDL, { sources: { ticket: () => inSpan("query", () => "A private ticket.") }, ...options });

describe("with a tracer provider", () => {
  const exporter = new InMemorySpanExporter();
  const spans = () => Object.fromEntries(exporter.getFinishedSpans().map((span) => [span.name, span]));
  const parentOf = (name) =>
    exporter
      .getFinishedSpans()
      .find((span) => span.spanContext().spanId === spans()[name].parentSpanContext?.spanId)?.name;
  before(() => {
    context.setGlobalContextManager(new AsyncLocalStorageContextManager());
    trace.setGlobalTracerProvider(
      new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
    );
  });
  beforeEach(() => exporter.reset());
  after(() => {
    trace.disable();
    context.disable();
  });

  test("spans say which prompt was used, and hold no text", async () => {
    const prompts = await load();
    const entry = await inSpan("request", async () =>
      prompts.record(await prompts.assemble("turn", { conversation }), USAGE),
    );
    assert.deepEqual(["query", "assemble turn", "record"].map(parentOf), [
      "assemble turn",
      "request",
      "request",
    ]);
    const { request, record, "assemble turn": assembled } = spans();
    assert.equal(entry.trace_id, request.spanContext().traceId);
    const names = [
      "gen_ai.prompt.name",
      "gen_ai.prompt.version",
      "promptplan.blocks",
      "promptplan.sources.fetched",
    ];
    assert.deepEqual(
      names.map((name) => assembled.attributes[name]),
      ["turn", entry.version, ["ticket"], ["ticket"]],
    );
    assert.equal(record.attributes["gen_ai.usage.cache_read.input_tokens"], 70);
    assert.doesNotMatch(JSON.stringify([assembled.attributes, record.attributes]), /private|secret/);
  });

  test("text is traced when asked for, and a host's trace id wins", async () => {
    const prompts = await load({ traceText: true });
    const turn = await prompts.assemble("turn", { conversation }, { traceId: "mine" });
    assert.match(spans()["assemble turn"].attributes["gen_ai.input.messages"], /My secret/);
    assert.equal((await prompts.record(turn, USAGE)).trace_id, "mine");
  });

  test("a failure is recorded by its class alone", async () => {
    const prompts = await load();
    await assert.rejects(prompts.assemble("turn", { conversation: [{ role: "secret" }] }), /secret/);
    const { attributes, status, events } = spans()["assemble turn"];
    assert.deepEqual([attributes, status, events], [{ "error.type": "DataError" }, { code: 2 }, []]);
  });

  test("send takes a state and a model", async () => {
    const prompts = await load({ models: { backup: (turn) => turn.prefix.status } });
    const first = await prompts.send("turn", { conversation, event: "Rang" }, { state: {}, model: "backup" });
    assert.match(first.durable[0].content[0].text, /Rang on backup/);
    const history = [...conversation, ...first.durable, ...first.messages, user("More.")];
    exporter.reset();
    const second = await prompts.send(
      "turn",
      { conversation: history },
      { state: first.state, model: "backup" },
    );
    assert.deepEqual([first.text, second.text], ["started", "extended"]);
    assert.deepEqual(["assemble turn", "chat gpt-5.2"].map(parentOf), ["send turn", "send turn"]);
    assert.equal(spans()["chat gpt-5.2"].attributes["gen_ai.prompt.version"], second.version);
  });
});

test("a send that has begun outlasts its engine", async () => {
  const prompts = await load({ models: { main: () => "Sent." } });
  const [answer] = await Promise.all([prompts.send("turn", { conversation }), prompts.close()]);
  assert.equal(answer.text, "Sent.");
});

test("a key signs what is handed out, and checks what comes back", async () => {
  const [signed, unsigned] = await Promise.all([load({ signingKey: ["k".repeat(32)] }), load()]);
  const turn = await unsigned.assemble("turn", { conversation, event: "Rang" }, { state: {} });
  const history = [...conversation, ...turn.durable];
  await assert.rejects(
    signed.assemble("turn", { conversation }, { state: turn.state }),
    /state is not signed/,
  );
  await assert.rejects(
    signed.assemble("turn", { conversation: history }),
    /`conversation\[1\]` is not signed/,
  );
  const again = await signed.assemble(
    "turn",
    { conversation: signed.sign(history) },
    { state: signed.sign(turn.state) },
  );
  assert.deepEqual([again.prefix.status, typeof again.state.signature], ["extended", "string"]);
  await assert.rejects(load({ signingKey: [] }), /`signingKey` must be a string, or a list/);
});
