/** The status line, which says "up to date" only while nothing speaks against that. */

import { fill, find, h } from "./dom.js";

/** @typedef {[tone: string, text: string]} Status */

/** The parts of the page that report. The line shows the first that has something to say. */
const REPORTERS = /** @type {const} */ (["server", "files", "cost", "preview", "replay", "body"]);
/** @type {Status} */
const CURRENT = ["good", "✓ Up to date with the files"];
/** @type {Status} */
export const UPDATING = ["muted", "Updating…"];

/** @type {Map<string, Status | undefined>} */
const reports = new Map();

/**
 * @param {typeof REPORTERS[number]} reporter
 * @param {Status} [status] None if that part is current.
 */
export function report(reporter, status) {
  reports.set(reporter, status);
  const [tone, text] = REPORTERS.map((name) => reports.get(name)).find(Boolean) ?? CURRENT;
  const line = find("#status");
  if (line.textContent !== text) fill(line, h("span", { class: tone }, text));
}
