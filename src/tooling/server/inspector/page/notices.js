/** Notices of what the project no longer has: the address's choice, or the fixture of an edit. */

/** @import { Choice } from "./drafts.js" */
/** @import { Project } from "./types.js" */
import { remember } from "./address.js";
import { button, fill, find, h, prose } from "./dom.js";
import { editedChoices, editsOf, setEdits, wouldSurviveReload } from "./drafts.js";
import { choice, fixtureName, isOffered, missingChoice } from "./pickers.js";

/**
 * @param {Project} project
 * @param {() => void} onEdit Called when an edit has moved to the present choice.
 */
export function showNotices(project, onEdit) {
  const redraw = () => showNotices(project, onEdit);
  const missing = missingChoice();
  const dismiss = () => {
    remember({ prompt: choice().prompt, data: choice().fixture });
    redraw();
  };
  const orphans = editedChoices().filter((edited) => !isOffered(project, edited));
  fill(
    find("#notices"),
    missing && notice(`The project has no ${missing}, so this is another.`, button("Dismiss", dismiss)),
    orphans.map((orphan) => orphanNotice(orphan, onEdit, redraw)),
    !wouldSurviveReload() && notice("Your edits are too large for this tab's storage, so a reload would lose them."),
  );
}

/**
 * @param {Choice} orphan
 * @param {() => void} onMove
 * @param {() => void} onDiscard
 */
function orphanNotice(orphan, onMove, onDiscard) {
  const move = () => {
    const edits = editsOf(orphan);
    setEdits(orphan);
    setEdits(choice(), edits);
    onMove();
  };
  const discard = () => {
    setEdits(orphan);
    onDiscard();
  };
  const isTaken = editsOf(choice()) !== undefined;
  return notice(
    `You edited ${fixtureName(orphan.fixture)} for prompt \`${orphan.prompt}\`, which is gone. The edit is kept.`,
    button("Use it here", move, { disabled: isTaken, title: isTaken && "This data has an edit of its own." }),
    button("Discard it", discard),
  );
}

/**
 * @param {string} text
 * @param {HTMLElement[]} actions
 */
function notice(text, ...actions) {
  const controls = actions.length > 0 && h("div", { class: "actions" }, actions);
  return h("div", { class: "problem warning" }, h("p", {}, prose(text)), controls);
}
