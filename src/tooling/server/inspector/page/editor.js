/** The data, to edit. Edits stay in this tab, and no file is written. */

import { call, Refusal } from "./api.js";
import { find } from "./dom.js";
import { choice } from "./pickers.js";

const TYPING_PAUSE = 200;
/** For data that names no time. It stands still, so that a change on the page is one that the author made. */
const OPENED_AT = new Date().toISOString().replace(/\.\d+/, "");

const panel = find("#editor");
const text = find("#data", HTMLTextAreaElement);
const time = find("#now", HTMLInputElement);
const reset = find("#reset", HTMLButtonElement);

/** @type {{data?: string, now?: string}} */
let edits = {};
let latest = 0;

/** What to send beside the choice of a fixture. */
export function edited() {
  return { ...edits, clock: OPENED_AT };
}

/** @param {typeof edits} next */
function setEdits(next) {
  edits = next;
  reset.disabled = Object.keys(next).length === 0;
  find("#edit").textContent = reset.disabled ? "Edit data" : "Edit data (edited)";
}

export function dropEdits() {
  setEdits({});
}

/**
 * Shows the fixture as it is now, where it has not been edited.
 * @param {boolean} [complete] Whether to make up what the data lacks.
 */
export async function loadEditor(complete = false) {
  if (panel.hidden) return;
  const turn = ++latest;
  const request = { ...choice(), clock: OPENED_AT, ...(complete && { data: edits.data, complete }) };
  /** @type {{text: string, now: string} | Refusal} */
  const fixture = await call("api/data", request);
  if (turn !== latest || (complete && fixture instanceof Refusal)) return;
  const found = fixture instanceof Refusal ? { text: "", now: OPENED_AT } : fixture;
  if (complete) setEdits({ ...edits, data: found.text });
  if ((complete || edits.data === undefined) && text.value !== found.text) text.value = found.text;
  if (edits.now === undefined) time.value = found.now;
}

/**
 * @param {boolean} [open]
 * @param {boolean} [complete]
 */
export async function toggleEditor(open = Boolean(panel.hidden), complete = false) {
  panel.hidden = !open;
  find("#edit").ariaExpanded = String(open);
  await loadEditor(complete);
  if (!open) return find("#edit").focus();
  text.setSelectionRange(0, 0);
  text.focus();
}

/** @param {() => void} onEdit */
export function startEditor(onEdit) {
  let timer = 0;
  const edit = (/** @type {typeof edits} */ more) => {
    setEdits({ ...edits, ...more });
    clearTimeout(timer);
    timer = setTimeout(onEdit, TYPING_PAUSE);
  };
  text.addEventListener("input", () => edit({ data: text.value }));
  time.addEventListener("input", () => edit({ now: time.value }));
  find("#edit").addEventListener("click", () => toggleEditor());
  reset.addEventListener("click", () => {
    dropEdits();
    text.focus();
    loadEditor();
    onEdit();
  });
}
