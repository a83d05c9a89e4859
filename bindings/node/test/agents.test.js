import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { command, execute, PACKAGE, REPOSITORY, scratch, withProvider } from "./support.js";

const NOW = "2026-07-25T14:00:00Z";
const APIS = ["openai-chat", "openai-responses", "gemini", "bedrock"];
/** By prompt, the inputs that the agent's tests set themselves. */
const EXTRA = { contract: { tool_name: "execute" } };
const { project } = scratch();

/** Each fixture, with each prompt that the agent's own tests give it to. */
function casesOf(folder) {
  // A case's place picks its API, and Bun lists a folder in no fixed order.
  const names = readdirSync(join(folder, "tests")).sort();
  const tests = names.filter((name) => name.endsWith(".kdl"));
  const kdl = tests.map((name) => readFileSync(join(folder, "tests", name), "utf8")).join("\n");
  const pairs = new Map([...kdl.matchAll(/prompt=(\w+) data="([^"]+)"/g)].map((found) => [found[0], found]));
  const hasModel = (prompt) => new RegExp(`^prompt ${prompt} model=`, "m").test(kdlOf(folder));
  return [...pairs.values()].map(([, prompt, data], index) => ({
    prompt,
    extra: EXTRA[prompt] ?? {},
    file: join(folder, "tests", data),
    formats: hasModel(prompt) ? ["json", "anthropic", APIS[index % APIS.length]] : ["json"],
  }));
}

function kdlOf(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".kdl"));
  return files.map((name) => readFileSync(join(folder, name), "utf8")).join("\n");
}

async function compare(folder, env) {
  const [cases, plan] = [casesOf(folder), join(project(""), "plan.json")];
  const fixtures = readdirSync(join(folder, "fixtures")).map((name) => join(folder, "fixtures", name));
  assert.deepEqual(new Set(cases.map(({ file }) => file)), new Set(fixtures));
  await command(["build", folder, "-o", plan]);
  const job = JSON.stringify({ folder, now: NOW, cases });
  const { status, stdout, stderr } = await execute(process.execPath, [join(PACKAGE, "test/render.js"), job], {
    env,
  });
  assert.equal(status, 0, stderr);
  const results = JSON.parse(stdout);
  for (const [index, { prompt, extra, file, formats }] of cases.entries()) {
    const { printed, fetched } = results[index];
    for (const [at, format] of formats.entries()) {
      const args = ["render", plan, prompt, "--data", file, "--now", NOW, "--format", format];
      args.push(...Object.entries(extra).map((entry) => `--set=${entry.join("=")}`));
      assert.equal(printed[at], await command(args, { env }), args.join(" "));
    }
    assert.deepEqual(fetched.messages, JSON.parse(printed[0]).messages, `${prompt} on ${file}`);
  }
  assert.ok(results.some(({ fetched }) => fetched.sources.some(({ status }) => status === "fetched")));
}

for (const agent of ["social-agent", "workspace-agent"]) {
  test(`each fixture of the ${agent} has the command's bytes, given or fetched`, async () => {
    // Should a fixture lack a source's value, the request ends at this proxy, and there is no key to call a model.
    await withProvider([], (url) => compare(join(REPOSITORY, "prompts", agent), { ALL_PROXY: url }));
  });
}
