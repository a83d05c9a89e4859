// Packs a release: a package for each platform's addon, and `promptplan` itself, which holds none and depends on them.
// Usage: node scripts/release.js ADDONS OUT, after `tsc`. Each addon is named for its platform, as `linux-x64.node`.

import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const source = fileURLToPath(new URL("..", import.meta.url));
const [addons, out] = process.argv.slice(2).map((path) => resolve(path));
const platforms = out ? readdirSync(addons).map((name) => basename(name, ".node")) : [];
if (platforms.length === 0) {
  console.error("usage: node scripts/release.js ADDONS OUT, where the folder ADDONS has at least one addon");
  process.exit(2);
}

/** `files` maps each path in the package to the file or folder that is copied there. */
function pack(manifest, files) {
  const folder = mkdtempSync(join(tmpdir(), "promptplan-"));
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"])
    cpSync(join(source, "../..", licence), join(folder, licence));
  for (const [to, from] of Object.entries(files)) cpSync(from, join(folder, to), { recursive: true });
  execFileSync("npm", ["pack", "--silent", "--pack-destination", out], { cwd: folder, stdio: "inherit" });
  rmSync(folder, { recursive: true });
}

const {
  scripts: _scripts,
  devDependencies: _tools,
  ...main
} = JSON.parse(readFileSync(join(source, "package.json"), "utf8"));
const { version, license, repository } = main;
const optionalDependencies = {};
mkdirSync(out, { recursive: true });

for (const platform of platforms) {
  const [os, cpu] = platform.split("-");
  const name = `${main.name}-${platform}`;
  const description = `The native addon of ${main.name} for ${platform}.`;
  const limits = { os: [os], cpu: [cpu], ...(os === "linux" && { libc: ["glibc"] }) };
  pack(
    { name, version, description, license, repository, main: "promptplan.node", ...limits },
    { "promptplan.node": join(addons, `${platform}.node`) },
  );
  optionalDependencies[name] = version;
}
pack(
  {
    ...main,
    files: ["dist", "!dist/promptplan.node", "!dist/released-addon.*", "LICENSE-*"],
    optionalDependencies,
  },
  {
    dist: join(source, "dist"),
    "dist/addon.cjs": join(source, "dist/released-addon.cjs"),
    "README.md": join(source, "README.md"),
  },
);
