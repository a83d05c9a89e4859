import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { load } from "promptplan";

export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
export const REPOSITORY = join(PACKAGE, "../..");
const DEADLINE_MS = 60_000;

/** Makes folders for one test file, and removes them after it. */
export function scratch() {
  const top = mkdtempSync(join(tmpdir(), "promptplan-"));
  after(() => rmSync(top, { recursive: true, force: true }));
  let made = 0;
  const project = (kdl) => {
    const folder = join(top, String(++made));
    mkdirSync(folder);
    writeFileSync(join(folder, "main.kdl"), kdl);
    return folder;
  };
  return { project, loaded: (kdl, options) => load(project(kdl), options) };
}

export function textOf(turn) {
  return turn.messages.map(({ content }) => content.map(({ text }) => text).join("")).join("\n");
}

export const user = (content) => ({ role: "user", content });

/** A call of `read` and its result, in Anthropic's shape. */
export const step = (id, content) => [
  { role: "assistant", content: [{ type: "tool_use", id, name: "read", input: { path: id } }] },
  user([{ type: "tool_result", tool_use_id: id, content }]),
];

export async function until(holds) {
  const deadline = Date.now() + DEADLINE_MS;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `still false: ${holds}`);
    await pause(5);
  }
}

/** A source that answers when the test says so. */
export function gate() {
  const calls = [];
  const source = (args, { signal }) =>
    new Promise((resolve, reject) => calls.push({ args, signal, resolve, reject }));
  return { calls, source, called: (times = 1) => until(() => calls.length >= times) };
}

export async function failure(promise) {
  const [{ status, reason }] = await Promise.allSettled([promise]);
  assert.equal(status, "rejected");
  return reason;
}

export function execute(program, args, options = {}) {
  return new Promise((resolve) => {
    const settings = {
      cwd: PACKAGE,
      timeout: DEADLINE_MS,
      killSignal: "SIGKILL",
      maxBuffer: 2 ** 28,
      ...options,
    };
    execFile(program, args, settings, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

/** The command as Cargo builds it, which shares no JavaScript with the package. */
export async function command(args, options) {
  const { status, stdout, stderr } = await execute(
    join(REPOSITORY, "target/debug/promptplan"),
    args,
    options,
  );
  assert.equal(status, 0, stderr);
  return stdout;
}

/** The process warnings that `work` gives. */
export async function warningsOf(work) {
  const [told, emitWarning] = [[], process.emitWarning];
  process.emitWarning = (message) => told.push(message);
  try {
    await work(told);
  } finally {
    process.emitWarning = emitWarning;
  }
  return told;
}

/** A provider on loopback, which gives `replies` in order and keeps each request's body. A function makes its reply. */
export async function withProvider(replies, work) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    const next = replies[bodies.push(await json(request)) - 1];
    const reply = typeof next === "function" ? await next(bodies.at(-1)) : next;
    response.writeHead(reply ? 200 : 400, { "content-type": "application/json", connection: "close" });
    response.end(JSON.stringify(reply ?? {}));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    await work(`http://127.0.0.1:${server.address().port}`);
  } finally {
    server.close();
  }
  return bodies;
}

export function claudeSays(content, usage = { input_tokens: 10, output_tokens: 5 }) {
  const stop_reason = content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
  return {
    id: "msg_1",
    type: "message",
    role: "assistant",
    model: "claude-sonnet-5-5",
    content,
    stop_reason,
    usage,
  };
}
