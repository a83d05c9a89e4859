/** The panel that edits the data and the time. No file is written. */

/** @import { Choice, Edits } from "./drafts.js" */
import { recall, remember } from "./address.js";
import { call, Refusal } from "./api.js";
import { fill, find, prose } from "./dom.js";
import { editsOf, isSameChoice, setEdits } from "./drafts.js";
import { choice } from "./pickers.js";

/** For data that names no time. It stands still, so that a change on the page is one that the author made. */
const OPENED_AT = new Date().toISOString().replace(/\.\d+/, "");

const panel = find("#editor");
const text = find("#data", HTMLTextAreaElement);
const lineNumbers = find("#line-numbers");
const time = find("#now", HTMLInputElement);
const reset = find("#reset", HTMLButtonElement);

/** @type {Choice | undefined} The choice whose data the fields hold. */
let loaded;
/** @type {Edits | undefined} What Reset has just discarded. */
let discarded;
let latest = 0;

/** What to send beside the choice of a fixture. */
export function edited() {
  return { ...editsOf(choice()), clock: OPENED_AT };
}

function showControls() {
  const isEdited = editsOf(choice()) !== undefined;
  if (isEdited) discarded = undefined;
  reset.disabled = !isEdited && !discarded;
  reset.textContent = discarded ? "Undo reset" : "Reset";
  find("#edit").textContent = isEdited ? "Edit data (edited)" : "Edit data";
}

/** @param {Edits} more */
function edit(more) {
  setEdits(choice(), { ...editsOf(choice()), ...more });
  showControls();
}

function numberLines() {
  const numbers = text.value.split("\n").map((_, index) => index + 1);
  lineNumbers.textContent = numbers.join("\n");
  lineNumbers.scrollTop = text.scrollTop;
}

/** @param {string} value */
function showText(value) {
  if (text.value !== value) text.value = value;
  numberLines();
}

/**
 * The chosen data as text. If there is none, the panel says why.
 * @param {object} [more] More fields of the request.
 */
async function fetchData(more) {
  const turn = ++latest;
  /** @type {{text: string, now: string} | Refusal} */
  const answer = await call("api/data", { ...choice(), clock: OPENED_AT, ...more });
  if (turn !== latest) return undefined;
  fill(find("#editor-error"), answer instanceof Refusal && prose(answer.message));
  return answer;
}

/** Shows the author's edits, and the fixture as it is now where it has none. The address says whether it is open. */
export async function loadEditor() {
  panel.hidden = !recall("editor");
  find("#edit").ariaExpanded = String(!panel.hidden);
  if (!isSameChoice(loaded, choice())) {
    // Typing now would take another fixture's text for an edit of this one.
    text.readOnly = true;
    time.readOnly = true;
    discarded = undefined;
    loaded = undefined;
    latest++;
  }
  showControls();
  const answer = panel.hidden ? undefined : await fetchData();
  if (!answer) return;
  const fixture = answer instanceof Refusal ? { text: "", now: OPENED_AT } : answer;
  loaded = choice();
  const edits = editsOf(loaded);
  showText(edits?.data ?? fixture.text);
  time.placeholder = fixture.now;
  if (time.readOnly || document.activeElement !== time) time.value = edits?.now ?? fixture.now;
  text.readOnly = false;
  time.readOnly = false;
}

/** @param {boolean} [open] */
export async function toggleEditor(open = Boolean(panel.hidden)) {
  remember({ editor: open ? "open" : "" });
  const loading = loadEditor();
  (open ? text : find("#edit")).focus();
  await loading;
  if (open && !editsOf(choice())) text.setSelectionRange(0, 0);
}

/** Makes up what the data lacks, unless the author types in the meantime. */
export async function completeData() {
  await toggleEditor(true);
  const { data } = edited();
  const answer = await fetchData({ data, complete: true });
  if (!answer || answer instanceof Refusal || edited().data !== data) return;
  edit({ data: answer.text });
  showText(answer.text);
}

/** @param {() => void} onEdit */
export function startEditor(onEdit) {
  text.addEventListener("input", () => {
    edit({ data: text.value });
    numberLines();
    onEdit();
  });
  text.addEventListener("scroll", () => {
    lineNumbers.scrollTop = text.scrollTop;
  });
  time.addEventListener("input", () => {
    edit({ now: time.value.trim() || undefined });
    onEdit();
  });
  find("#edit").addEventListener("click", () => toggleEditor());
  find("#time").addEventListener("click", () => {
    toggleEditor(true);
    time.focus();
  });
  reset.addEventListener("click", () => {
    const edits = editsOf(choice());
    setEdits(choice(), discarded);
    discarded = edits;
    text.focus();
    loadEditor();
    onEdit();
  });
}
