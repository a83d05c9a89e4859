/** The three views of a result. */

import { find } from "./dom.js";

const TABS = /** @type {const} */ (["messages", "changes", "body"]);
/** @typedef {typeof TABS[number]} Tab */

/** @type {(tab: Tab) => void} */
let listener = () => {};

/** @param {Tab} chosen */
export function showTab(chosen) {
  for (const tab of TABS) {
    find(`#${tab}`).hidden = tab !== chosen;
    find(`#tab-${tab}`).ariaSelected = String(tab === chosen);
    find(`#tab-${tab}`).tabIndex = tab === chosen ? 0 : -1;
  }
  find("#legend").hidden = chosen !== "messages";
  listener(chosen);
}

/** @param {Tab} tab */
export function focusTab(tab) {
  showTab(tab);
  find(`#tab-${tab}`).focus();
}

/** @param {(tab: Tab) => void} onShow */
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
  showTab("messages");
}
