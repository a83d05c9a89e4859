import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { claudeSays, execute, PACKAGE, REPOSITORY, scratch, withProvider } from "./support.js";

const { project } = scratch();

function example(language, number = 1, page = "node.md") {
  const text = readFileSync(join(REPOSITORY, "docs", page), "utf8");
  return text.split(`\`\`\`${language}\n`)[number].split("```")[0];
}

/** A user's folder, with the package and the SDKs installed and one project. */
function hostFolder(name, kdl) {
  const cwd = project("");
  for (const folder of [`prompts/${name}`, "node_modules"]) mkdirSync(join(cwd, folder), { recursive: true });
  symlinkSync(PACKAGE, join(cwd, "node_modules/promptplan"));
  for (const name of ["ai", "@ai-sdk", "@anthropic-ai", "@types"])
    symlinkSync(join(PACKAGE, "node_modules", name), join(cwd, "node_modules", name));
  writeFileSync(join(cwd, "prompts", name, "main.kdl"), kdl);
  return cwd;
}

test("the manual's first example runs", async () => {
  const cwd = hostFolder("support", example("kdl"));
  writeFileSync(join(cwd, "host.mjs"), example("js"));
  const { status, stdout, stderr } = await execute(process.execPath, ["host.mjs"], { cwd });
  assert.deepEqual([status, stderr], [0, ""]);
  assert.ok(stdout.includes("<ticket>\\nc-17 has lost a key.\\n</ticket>"), stdout);
});

test("the manual's tool loop type-checks, and asks before it mails a stranger", async () => {
  const cwd = hostFolder("shop", example("kdl", 1, "hosts.md"));
  writeFileSync(join(cwd, "host.mts"), example("ts", 1, "hosts.md"));
  const flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"];
  const compiled = await execute(join(PACKAGE, "node_modules/.bin/tsc"), [...flags, "host.mts"], { cwd });
  assert.equal(compiled.status, 0, compiled.stdout);

  const calls = (id, name, input) => claudeSays([{ type: "tool_use", id, name, input }]);
  const replies = [
    calls("call_1", "order", { id: "7" }),
    calls("call_2", "mail", { to: "eve@b.example", body: "Hi" }),
    claudeSays([{ type: "text", text: "It has shipped." }]),
  ];
  const bodies = await withProvider(replies, async (url) => {
    const env = { ...process.env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "test" };
    const host = spawn(process.execPath, ["host.mjs"], { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
    let printed = "";
    for await (const chunk of host.stdout) {
      printed += chunk;
      if (printed.endsWith("[y/N] ")) host.stdin.end("n\n");
    }
    assert.match(printed, /^Approve .*eve@b.example.* \[y\/N] It has shipped.\n$/);
  });
  assert.match(JSON.stringify(bodies[2].messages), /Order 7 has shipped.*declined.*cache_control/);
});

test("the manual's provider for promptfoo answers, and names the version", async () => {
  await withProvider([claudeSays([{ type: "text", text: "Your bill rose." }])], async (url) => {
    const cwd = hostFolder(
      "billing",
      example("kdl", 1, "tracing.md").replace("api=", `base-url="${url}" api=`),
    );
    writeFileSync(join(cwd, "provider.mjs"), example("js", 1, "tracing.md"));
    const call = `const { default: Provider } = await import("./provider.mjs");
      console.log(JSON.stringify(await new Provider().callApi("answer", { vars: { user: "ada", question: "Why?" } })));`;
    writeFileSync(join(cwd, "host.mjs"), call);
    const { stdout, stderr } = await execute(process.execPath, ["host.mjs"], { cwd });
    assert.match(stdout, /^{"output":"Your bill rose.","metadata":{"version":"\w{12}"}}/, stderr);
  });
});

test("the manual's example of the AI SDK runs its loop", async () => {
  const cwd = hostFolder("shop", example("kdl", 1, "frameworks.md"));
  writeFileSync(join(cwd, "host.mjs"), example("js", 1, "ai-sdk.md"));
  const call = { type: "tool_use", id: "call_1", name: "order", input: { id: "7" } };
  const replies = [claudeSays([call]), claudeSays([{ type: "text", text: "It has shipped." }])];
  const [, last] = await withProvider(replies, async (url) => {
    const env = { ...process.env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "test" };
    const { stdout, stderr } = await execute(process.execPath, ["host.mjs"], { cwd, env });
    assert.deepEqual([stdout, stderr], ["It has shipped.\n", ""]);
  });
  assert.equal(last.tools[0].description, "Look up an order.");
  assert.match(JSON.stringify(last.messages.at(-1)), /Order 7 has shipped.*cache_control/);
});
