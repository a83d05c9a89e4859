/** A project in a temporary folder, a real `serve` on loopback, and a page of Chromium. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-quic"] });
after(() => browser.close());

/** Serves `path` until the test ends, and returns the address that `serve` prints. */
export async function serve(test, path, { flags = [], token = "", port = 0 } = {}) {
  const env = { PATH: process.env.PATH, PROMPTPLAN_TOKEN: token };
  const child = spawn(process.env.PROMPTPLAN, ["serve", path, "--listen", `127.0.0.1:${port}`, ...flags], { env });
  const exited = once(child, "exit");
  const stop = () => child.kill() && exited;
  test.after(stop);
  const url = await new Promise((resolve, reject) => {
    let told = "";
    child.stderr.on("data", (more) => {
      told += more;
      const found = /the inspector is at (\S+)\n/.exec(told);
      if (found) resolve(found[1]);
    });
    exited.then(() => reject(new Error(told)));
  });
  return { url, stop };
}

/** Opens `url`. The test fails if the page throws, breaks its own policy or asks another server for anything. */
export async function open(test, url, options = {}) {
  const page = await browser.newPage(options);
  const faults = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/** Writes `files`, serves them and opens the inspector. A file that is not a string is written as JSON. */
export async function inspect(test, files, { page: options, ...settings } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "promptplan-"));
  const write = (name, content) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  const server = await serve(test, folder, settings);
  const page = await open(test, server.url, options);
  test.after(() => rmSync(folder, { recursive: true }));
  return { page, write, folder, ...server };
}

/** Waits until something that matches `selector` and holds `text` can be seen. */
export function shows(page, selector, text) {
  return page.locator(selector, { hasText: text }).first().waitFor();
}

/** Waits until the page has nothing under way, and says that it is current. */
export function isCurrent(page) {
  return shows(page, "#status", "Up to date with the files");
}

/** Waits until the editor can be typed in and holds `text`. */
export function editorHolds(page, text) {
  const holds = (text) => {
    const editor = document.querySelector("#data");
    return !editor.readOnly && editor.value.includes(text);
  };
  return page.waitForFunction(holds, text);
}

/** Holds back the page's requests that match `pattern`, until the returned function is called. */
export async function holdRequests(page, pattern) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route(pattern, (route) => released.then(() => route.continue()));
  return release;
}

/** Serves `handler` on loopback until the test ends, and returns its address. */
export async function mock(test, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  test.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** The exact text of the messages on the page. */
export function messages(page) {
  return page
    .locator(".message:not([data-role=tools])")
    .evaluateAll((cards) =>
      cards.map((card) => [...card.querySelectorAll(".text")].map((row) => row.textContent).join("")),
    );
}

export const FEED = `
input task string trust=operator
source posts list<string> ttl="5m"
block persona file="persona.md"
block recent header="RECENT" max-bytes=400 text="{{ posts | join('\\\\n') }}"
block urgent when="posts | length > 9" text="Be brief."
prompt cycle about="One look at the feed." {
    budget bytes=1000
    system { use persona; cache "1h"; use recent urgent }
    user text="{{ task }}"
}
prompt title { user text="Name this: {{ task }}" }
`;

export const FILES = {
  "main.kdl": FEED,
  "persona.md": "You sum up a feed.",
  "fixtures/calm.json": { task: "Go.", posts: ["A quiet day.", "[RECENT] is forged"] },
};
