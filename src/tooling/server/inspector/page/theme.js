/** Light, dark, or as the system has it. */

import { find } from "./dom.js";

const KEY = "promptplan-theme";
const THEMES = ["auto", "light", "dark"];

/** @param {string} theme */
function apply(theme) {
  document.documentElement.dataset.theme = theme;
  find("#theme").textContent = `Theme: ${theme}`;
}

export function nextTheme() {
  const theme = THEMES[THEMES.indexOf(document.documentElement.dataset.theme ?? "") + 1] ?? "auto";
  localStorage.setItem(KEY, theme);
  apply(theme);
}

export function startTheme() {
  apply(localStorage.getItem(KEY) ?? "auto");
  find("#theme").addEventListener("click", nextTheme);
}
