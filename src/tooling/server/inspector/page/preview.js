/** The view of one prompt: asks for a preview whenever something changes, and keeps the last good one. */

/** @import { Choice } from "./drafts.js" */
/** @import { Status } from "./status.js" */
/** @import { Preview, Project } from "./types.js" */
import { recall, remember } from "./address.js";
import { call, Refusal, TAB } from "./api.js";
import { forgetCopy, showBody } from "./body.js";
import { showChanges } from "./changes.js";
import { chooseRequest, chosenRequest, dropConversation, loadConversation, startConversation } from "./conversation.js";
import { button, find } from "./dom.js";
import { isSameChoice } from "./drafts.js";
import { completeData, edited, loadEditor, startEditor, toggleEditor } from "./editor.js";
import { showNotices } from "./notices.js";
import { choice, showPickers, startPickers } from "./pickers.js";
import { showProblems } from "./problems.js";
import { showSidebar } from "./sidebar.js";
import { report, UPDATING } from "./status.js";
import { restoreTab, startTabs } from "./tabs.js";
import { hideTooltip } from "./tooltip.js";
import { showNoTranscript, showTranscript } from "./transcript.js";

const TYPING_PAUSE = 200;
/** A key that is held down passes many requests, and only the last is previewed. */
const CHOICE_PAUSE = 80;
/** @type {Status} */
const RUNNING = ["muted", "Running the sources…"];

const runButton = find("#run");

/** @type {Project | undefined} */
let project;
/** @type {Preview | undefined} The last good result for the present choice. */
let preview;
/** @type {number | undefined} The request of the conversation that it shows. */
let previewed;
/** @type {Choice | undefined} */
let shownChoice;
let pending = new AbortController();
let timer = 0;
let isReplayOutdated = false;

/** @param {Project} next */
export function showProject(next) {
  const isNew = next !== project;
  project = next;
  showPickers(project);
  const isOtherChoice = !isSameChoice(shownChoice, choice());
  if (isOtherChoice) {
    shownChoice = choice();
    preview = undefined;
    dropConversation();
  }
  // The address lags behind a held key, so a save must not restore the request from it.
  const request = isNew && !isOtherChoice ? chosenRequest() : linkedRequest();
  const isOtherRequest = request !== chosenRequest();
  chooseRequest(request);
  loadEditor();
  restoreTab();
  updateNotices();
  if (isNew || isOtherChoice) reload(0);
  else if (isOtherRequest) schedule(0);
}

function linkedRequest() {
  return Number(/^[1-9]\d{0,8}$/.exec(recall("request") ?? "")) || undefined;
}

function updateNotices() {
  if (!project) return;
  showNotices(project, () => {
    loadEditor();
    reload(0);
  });
}

/**
 * The project or the data has changed.
 * @param {number} pause
 */
function reload(pause) {
  isReplayOutdated = true;
  updateNotices();
  schedule(pause);
}

/** @param {number} pause */
function schedule(pause) {
  outdate(UPDATING);
  timer = setTimeout(() => refresh(false), pause);
}

/**
 * Marks the result as out of date, and abandons any other that is on its way.
 * @param {Status} status
 */
function outdate(status) {
  clearTimeout(timer);
  pending.abort();
  pending = new AbortController();
  forgetCopy();
  showProgress(status);
}

/** @param {Status | undefined} status */
function showProgress(status) {
  report("preview", status);
  find("#prompt-view").ariaBusy = String(status === UPDATING || status === RUNNING);
  runButton.ariaDisabled = String(status === RUNNING);
}

/** The only way to a live preview, since sources may cost money: one press is one run. */
function runSources() {
  if (runButton.ariaDisabled === "true") return;
  // A replayed request runs no source.
  chooseRequest(undefined);
  outdate(RUNNING);
  refresh(true);
}

/** @param {boolean} live */
async function refresh(live) {
  const { signal } = pending;
  const data = { ...choice(), ...edited() };
  if (isReplayOutdated && data.prompt) loadConversation(data);
  isReplayOutdated = false;
  const request = chosenRequest();
  remember({ request: String(request ?? "") });
  // Only an edit is a change. Another request of the conversation is not.
  const since = request === previewed ? [preview?.id, preview?.changes?.since].filter((id) => id !== undefined) : [];
  /** @type {Preview | Refusal | undefined} */
  const answer = data.prompt
    ? await call("api/preview", { ...data, live, request, since, tab: TAB }, signal)
    : undefined;
  if (signal.aborted || !project) return;
  const isFirst = !preview;
  if (answer instanceof Refusal) {
    showProgress(["bad", "✕ The preview failed"]);
    showProblems(project, preview, answer, remedies(answer, live));
    if (isFirst) draw(project);
    return;
  }
  preview = answer;
  previewed = request;
  showProblems(project, preview, undefined, []);
  draw(project);
  showProgress(preview?.is_behind ? ["warn", "▲ Run with the server's earlier plan"] : undefined);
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
  find("#time").hidden = !preview;
  find("#time").textContent = preview ? `As of ${preview.now}` : "";
  showSidebar(preview);
  showChanges(preview);
  drawBody();
}

function drawBody() {
  if (find("#body").hidden) return;
  // A preview that is on its way brings a new body, and must not be abandoned for one.
  showBody(preview, () => find("#prompt-view").ariaBusy === "true" || schedule(0));
}

/**
 * @param {Refusal} refusal
 * @param {boolean} wasLive
 */
function remedies({ code, message }, wasLive) {
  const lacksSource = code === "source" && !wasLive;
  const makeUp = () => completeData().then(() => reload(0));
  return [
    button("Edit the data", () => toggleEditor(true)),
    ...(lacksSource || message.includes("is missing") ? [button("Make up what is missing", makeUp)] : []),
    ...(lacksSource ? [button("Run the sources", runSources)] : []),
  ];
}

export function startPreview() {
  runButton.addEventListener("click", runSources);
  startPickers(() => project && showProject(project));
  startConversation(() => schedule(CHOICE_PAUSE));
  startEditor(() => reload(TYPING_PAUSE));
  startTabs(drawBody);
}
