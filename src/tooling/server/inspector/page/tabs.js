/** The three views of a result. */

import { navigate, recallOneOf } from "./address.js";
import { find } from "./dom.js";

const TABS = /** @type {const} */ (["messages", "changes", "body"]);
/** @typedef {typeof TABS[number]} Tab */

let listener = () => {};

/** @param {Tab} chosen */
export function showTab(chosen) {
  navigate({ tab: chosen === "messages" ? "" : chosen });
  restoreTab();
}

/** Shows the tab that the address names. */
export function restoreTab() {
  const chosen = recallOneOf("tab", TABS) ?? "messages";
  for (const tab of TABS) {
    find(`#${tab}`).hidden = tab !== chosen;
    find(`#tab-${tab}`).ariaSelected = String(tab === chosen);
    find(`#tab-${tab}`).tabIndex = tab === chosen ? 0 : -1;
  }
  find("#legend").hidden = chosen !== "messages";
  listener();
}

/** @param {Tab} tab */
export function focusTab(tab) {
  showTab(tab);
  find(`#tab-${tab}`).focus();
}

/** @param {() => void} onShow */
export function startTabs(onShow) {
  listener = onShow;
  for (const [index, tab] of TABS.entries()) {
    const control = find(`#tab-${tab}`);
    find(`#${tab}`).tabIndex = 0;
    control.addEventListener("click", () => showTab(tab));
    control.addEventListener("keydown", (event) => {
      const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
      if (target === undefined) return;
      event.preventDefault();
      focusTab(TABS.at(target % TABS.length) ?? tab);
    });
  }
}
