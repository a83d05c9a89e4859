import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { claudeSays, execute, PACKAGE, REPOSITORY, scratch, step, user, withProvider } from "./support.js";

const { project, loaded } = scratch();

function example(language, number = 1, page = "node.md") {
  const text = readFileSync(join(REPOSITORY, "docs", page), "utf8");
  return text.split(`\`\`\`${language}\n`)[number].split("```")[0];
}

/** A user's folder, with the package and the AI SDK installed and one project. */
function hostFolder(name, kdl) {
  const cwd = project("");
  for (const folder of [`prompts/${name}`, "node_modules"]) mkdirSync(join(cwd, folder), { recursive: true });
  symlinkSync(PACKAGE, join(cwd, "node_modules/promptplan"));
  for (const name of ["ai", "@ai-sdk"])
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

test("the manual's recall tool gives back what was clipped", async () => {
  const prompts = await loaded(`${example("kdl", 2)}
    input conversation messages trust=user
    prompt turn { tools recall; history conversation { clip max-bytes=5000 } }
  `);
  const recall = new Function(`return ${example("js", 2)}`)();
  const whole = Array.from({ length: 1000 }, (_, number) => `line ${number}\n`).join("");
  const turn = await prompts.assemble("turn", { conversation: [user("Read it."), ...step("call_7", whole)] });
  const [, id] = /Call id: (\w+)/.exec(JSON.stringify(turn.messages));
  assert.equal([0, 4000, 8000].map((offset) => recall(turn, { id, offset })).join(""), whole);
  assert.equal(recall(turn, { id: "other", offset: 0 }), "No call has the id other.");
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
