import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { execute, PACKAGE, REPOSITORY, scratch } from "./support.js";

const { project } = scratch();
const page = readFileSync(join(REPOSITORY, "docs/node.md"), "utf8");
const example = (language) => page.split(`\`\`\`${language}\n`)[1].split("```")[0];

test("the manual's first example runs", async () => {
  const cwd = project("");
  for (const folder of ["prompts/support", "node_modules"]) mkdirSync(join(cwd, folder), { recursive: true });
  symlinkSync(PACKAGE, join(cwd, "node_modules/promptplan"));
  writeFileSync(join(cwd, "prompts/support/main.kdl"), example("kdl"));
  writeFileSync(join(cwd, "host.mjs"), example("js"));
  const { status, stdout, stderr } = await execute(process.execPath, ["host.mjs"], { cwd });
  assert.deepEqual([status, stderr], [0, ""]);
  assert.ok(stdout.includes("<ticket>\\nc-17 has lost a key.\\n</ticket>"), stdout);
});
