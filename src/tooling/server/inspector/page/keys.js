/** Shortcuts, and the dialog that lists them. */

import { stepBreak, stepRequest } from "./conversation.js";
import { fill, find, h } from "./dom.js";
import { toggleEditor } from "./editor.js";
import { fixturePicker, promptPicker } from "./pickers.js";
import { focusTab, showTab } from "./tabs.js";
import { nextTheme } from "./theme.js";
import { hideTooltip } from "./tooltip.js";
import { step } from "./transcript.js";

const dialog = find("#keys", HTMLDialogElement);

/** @typedef {[about: string, actions: Record<string, () => void>]} Shortcut */

/**
 * @param {string} selector
 * @param {1 | -1} direction
 */
function walk(selector, direction) {
  return () => {
    showTab("messages");
    step(selector, direction);
  };
}

/** @type {Shortcut[]} */
const OF_PROMPTS = [
  ["Pick a prompt, or its data", { p: () => promptPicker.focus(), f: () => fixturePicker.focus() }],
  ["Edit the data", { d: () => toggleEditor() }],
  [
    "Messages, changes, request body",
    { 1: () => focusTab("messages"), 2: () => focusTab("changes"), 3: () => focusTab("body") },
  ],
  ["Next and previous block", { j: walk(".row", 1), k: walk(".row", -1) }],
  ["Next and previous stretch of text, with its origin", { l: walk(".stretch", 1), h: walk(".stretch", -1) }],
  ["Next and previous escape", { e: walk(".escape", 1), E: walk(".escape", -1) }],
  ["Next and previous changed block", { n: walk(".changed", 1), N: walk(".changed", -1) }],
  ["Next and previous request of the conversation", { "]": () => stepRequest(1), "[": () => stepRequest(-1) }],
  ["Next and previous break or failure", { "}": () => stepBreak(1), "{": () => stepBreak(-1) }],
];

/** @type {Shortcut[]} */
const EVERYWHERE = [
  ["Switch between prompts and cost", { c: () => find("nav button:not([aria-current=page])").click() }],
  ["Change the theme", { t: nextTheme }],
  ["Show these keys", { "?": () => dialog.showModal() }],
];

/** @param {KeyboardEvent} event */
function press(event) {
  const field =
    event.target instanceof HTMLElement && event.target.closest("select, textarea, input:not([type=checkbox])");
  if (event.key === "Escape") {
    hideTooltip();
    if (field instanceof HTMLElement) field.blur();
  }
  if (field || dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
  const shortcuts = find("#prompt-view").hidden ? EVERYWHERE : [...OF_PROMPTS, ...EVERYWHERE];
  const action = shortcuts.map(([, actions]) => actions[event.key]).find(Boolean);
  if (!action) return;
  event.preventDefault();
  action();
}

export function startKeys() {
  /** @type {[string, object][]} */
  const listed = [...OF_PROMPTS, ...EVERYWHERE, ["Leave a field, or hide a tooltip", { Esc: null }]];
  const rows = listed.flatMap(([about, actions]) => [
    h(
      "dt",
      {},
      Object.keys(actions).flatMap((key) => [h("kbd", {}, key), " "]),
    ),
    h("dd", {}, about),
  ]);
  fill(find("#keys dl"), rows);
  find("#show-keys").addEventListener("click", () => dialog.showModal());
  document.addEventListener("keydown", press);
}
