/** The author's edits, one for each prompt and fixture. They may hold private data, so only this tab stores them. */

/** @typedef {{prompt: string, fixture: string}} Choice */
/** @typedef {{data?: string, now?: string}} Edits */

const STORAGE_KEY = "promptplan-drafts";

/** @type {{choice: Choice, edits: Edits}[]} */
let drafts = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");
let isStored = true;

/**
 * @param {Choice | undefined} a
 * @param {Choice} b
 */
export function isSameChoice(a, b) {
  return a?.prompt === b.prompt && a.fixture === b.fixture;
}

export function editedChoices() {
  return drafts.map(({ choice }) => choice);
}

/** @param {Choice} choice */
export function editsOf(choice) {
  return drafts.find((draft) => isSameChoice(draft.choice, choice))?.edits;
}

/**
 * @param {Choice} choice
 * @param {Edits} [edits] None discards them.
 */
export function setEdits(choice, edits) {
  drafts = drafts.filter((draft) => !isSameChoice(draft.choice, choice));
  if (edits?.data !== undefined || edits?.now !== undefined) drafts.push({ choice, edits });
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(drafts));
    isStored = true;
  } catch {
    isStored = false;
  }
}

/** False if the edits are over the browser's quota. */
export function wouldSurviveReload() {
  return isStored;
}

// The storage ends with the tab, and a page cannot tell closing from reloading.
addEventListener("beforeunload", (event) => {
  if (drafts.length > 0) event.preventDefault();
});
