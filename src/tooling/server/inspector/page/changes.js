/** What the last edit changed, block by block. */

/** @import { Change, Preview } from "./types.js" */
import { empty, fill, find, h, prose } from "./dom.js";
import { visible } from "./format.js";
import { capital } from "./rows.js";

const TONES = { added: "good", removed: "bad", changed: "accent" };

/** @param {Preview | undefined} preview */
export function showChanges(preview) {
  const changes = preview?.changes;
  find("#change-count").textContent = changes ? String(changes.items.length || 1) : "";
  if (preview?.is_baseline_lost) {
    const why = "The server no longer has the earlier preview, as after a restart. The next edit shows here.";
    return fill(find("#changes"), empty("There is nothing to compare with", why));
  }
  if (!changes) {
    const advice = "Save a file of the project or edit the data, and the difference shows here.";
    return fill(find("#changes"), empty("Nothing has changed yet", advice));
  }
  const summary = h("p", { class: "notice card" }, prose(`${capital(changes.summary)}.`));
  fill(find("#changes"), summary, changes.items.map(card));
}

/** @param {Change} change */
function card({ kind, name, how, edits }) {
  const title = [
    h("h3", {}, name),
    h("span", { class: "muted" }, kind),
    h("span", { class: `chip ${TONES[how]}` }, how),
  ];
  const text = edits.length > 0 && h("pre", { class: "text" }, edits.flatMap(edit));
  return h("article", { class: "change card" }, h("header", {}, title), text);
}

/** @param {Change["edits"][number]} edit */
function edit([how, text]) {
  if (how === "same") return visible(text);
  if (how === "skipped") return h("span", { class: "gap" }, `… ${text} …`);
  return h(how === "added" ? "ins" : "del", {}, visible(text));
}
