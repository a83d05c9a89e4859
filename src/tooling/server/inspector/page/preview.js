/** The view of one prompt: asks for a preview whenever something changes, and keeps the last good one. */

/** @import { Preview, Project } from "./types.js" */
import { remember } from "./address.js";
import { call, Refusal } from "./api.js";
import { showBody } from "./body.js";
import { showChanges } from "./changes.js";
import { chooseRequest, chosenRequest, dropConversation, loadConversation, startConversation } from "./conversation.js";
import { button, find } from "./dom.js";
import { dropEdits, edited, loadEditor, startEditor, toggleEditor } from "./editor.js";
import { choice, fixturePicker, promptPicker, showPickers } from "./pickers.js";
import { showProblems } from "./problems.js";
import { showSidebar } from "./sidebar.js";
import { startTabs } from "./tabs.js";
import { hideTooltip } from "./tooltip.js";
import { showNoTranscript, showTranscript } from "./transcript.js";

const live = find("#live", HTMLInputElement);

/** @type {Project | undefined} */
let project;
/** @type {Preview | undefined} The last good result for the present choice. */
let preview;
/** @type {number | undefined} The request of the conversation that it shows. */
let previewed;
let shownChoice = "";
let latest = 0;

/** @param {Project} next */
export function showProject(next) {
  project = next;
  showPickers(project);
  const chosen = JSON.stringify(choice());
  if (chosen !== shownChoice) {
    // Another prompt's sources may cost money to run, so that is asked for anew.
    [shownChoice, preview, live.checked] = [chosen, undefined, false];
    dropEdits();
    dropConversation();
  }
  loadEditor();
  reload();
}

/** The project or the data has changed. */
function reload() {
  refresh();
  if (choice().prompt) loadConversation({ ...choice(), ...edited() });
}

async function refresh() {
  const turn = ++latest;
  const chosen = chosenRequest();
  // Only an edit is a change. Another request of the conversation is not.
  const since = chosen === previewed ? [preview?.id, preview?.changes?.since].filter((id) => id !== undefined) : [];
  const request = { ...choice(), ...edited(), live: live.checked, request: chosen, since };
  /** @type {Preview | Refusal | undefined} */
  const answer = request.prompt ? await call("api/preview", request) : undefined;
  if (turn !== latest || !project) return;
  const isFirst = !preview;
  if (answer instanceof Refusal) {
    showProblems(project, preview, answer, remedies(answer));
    if (isFirst) draw(project);
    return;
  }
  preview = answer;
  previewed = chosen;
  showProblems(project, preview, undefined, []);
  draw(project);
  if (isFirst) find("#messages").scrollTop = 0;
}

/** @param {Project} project */
function draw({ levels, prompts }) {
  hideTooltip();
  if (preview) showTranscript(preview, levels);
  else if (prompts.length)
    showNoTranscript("Nothing to show yet", "The messages show once the fault above is put right.");
  else
    showNoTranscript(
      "The project has no prompt",
      'Save one, such as `prompt hello { user text="Hello." }`, and it shows here.',
    );
  showSidebar(preview);
  showChanges(preview?.changes);
  if (!find("#body").hidden) showBody(preview, refresh);
}

/** @param {Refusal} refusal */
function remedies({ code, message }) {
  const lacksValue = (code === "source" && !live.checked) || message.includes("is missing");
  return [
    button("Edit the data", () => toggleEditor(true)),
    ...(lacksValue ? [button("Make up what is missing", () => toggleEditor(true, true).then(reload))] : []),
    ...(code === "source" && !live.checked ? [button("Run the sources", () => live.click())] : []),
  ];
}

export function startPreview() {
  const pick = () => {
    remember({ prompt: promptPicker.value, data: fixturePicker.value });
    if (project) showProject(project);
  };
  promptPicker.addEventListener("change", pick);
  fixturePicker.addEventListener("change", pick);
  // A replay runs no source, so each of these two choices ends the other.
  live.addEventListener("change", () => {
    if (live.checked) chooseRequest(undefined);
    refresh();
  });
  startConversation(() => {
    if (chosenRequest()) live.checked = false;
    refresh();
  });
  startEditor(reload);
  startTabs((tab) => tab === "body" && showBody(preview, refresh));
}
