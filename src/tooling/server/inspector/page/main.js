/** Starts the page, and follows the project's files. */

/** @import { Project } from "./types.js" */
import { recall, remember } from "./address.js";
import { call, Refusal } from "./api.js";
import { refreshCost } from "./cost.js";
import { fill, find, h } from "./dom.js";
import { startKeys } from "./keys.js";
import { showProject, startPreview } from "./preview.js";
import { signIn } from "./sign-in.js";
import { startTheme } from "./theme.js";
import { hideTooltip, startTooltips } from "./tooltip.js";

/** Asking again and again holds no connection open, which would keep a stopping server waiting. */
const POLL_INTERVAL = 400;
const VIEWS = ["prompt", "cost"];

/** @type {Project | undefined} */
let project;

function showView() {
  const chosen = recall("view") === "cost" ? "cost" : "prompt";
  hideTooltip();
  for (const view of VIEWS) {
    find(`#${view}-view`).hidden = !project || view !== chosen;
    find(`#show-${view}`).ariaCurrent = view === chosen ? "page" : null;
  }
  if (project && chosen === "cost") refreshCost(true);
}

/**
 * @param {string} tone
 * @param {string} text
 */
function showStatus(tone, text) {
  const status = find("#status");
  if (status.textContent !== text) fill(status, h("span", { class: tone }, text));
}

/** @param {Project} next */
function adopt(next) {
  if (next.errors.length) showStatus("bad", "✕ Does not compile");
  else showStatus("good", "✓ Up to date with the files");
  if (!find("#cost-view").hidden) refreshCost(false);
  if (next.revision === project?.revision) return;
  project = next;
  document.title = `${next.name} · promptplan`;
  find("#project-name").textContent = next.name;
  showProject(next);
  showView();
}

async function poll() {
  /** @type {Project | Refusal} */
  const answer = await call("api/project");
  if (!(answer instanceof Refusal)) return adopt(answer);
  // What was asked for meanwhile has failed too, and is asked for again once the server is back.
  project &&= { ...project, revision: "" };
  if (answer.code !== "unauthorized") return showStatus("warn", `▲ Offline: ${answer.message}`);
  project = undefined;
  showStatus("muted", "");
  showView();
  await signIn();
  await poll();
}

startTheme();
startTooltips();
startKeys();
startPreview();
for (const view of VIEWS) {
  find(`#show-${view}`).addEventListener("click", () => {
    remember({ view: view === "cost" ? view : "" });
    showView();
  });
}
addEventListener("hashchange", () => {
  if (project) showProject(project);
  showView();
});
for (;;) {
  if (!document.hidden) await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL));
}
