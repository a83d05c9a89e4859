/** Starts the page, and follows the project's files. */

/** @import { Project } from "./types.js" */
import { navigate, recall } from "./address.js";
import { call, Refusal } from "./api.js";
import { refreshCost } from "./cost.js";
import { find } from "./dom.js";
import { startKeys } from "./keys.js";
import { showProject, startPreview } from "./preview.js";
import { signIn } from "./sign-in.js";
import { report } from "./status.js";
import { startTheme } from "./theme.js";
import { hideTooltip, startTooltips } from "./tooltip.js";

/** Asking again and again holds no connection open, which would keep a stopping server waiting. */
const POLL_INTERVAL = 400;
/** After so long without an answer, the files may have changed unseen. */
const PATIENCE = 1500;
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

/** @param {Project} next */
function adopt(next) {
  report("files", next.errors.length ? ["bad", "✕ Does not compile"] : undefined);
  if (!find("#cost-view").hidden) refreshCost(false);
  if (next.revision === project?.revision) return;
  project = next;
  document.title = `${next.name} · promptplan`;
  find("#project-name").textContent = next.name;
  showProject(next);
  showView();
}

async function poll() {
  const watchdog = setTimeout(
    () => report("server", ["warn", "▲ Waiting for the server: may be out of date"]),
    PATIENCE,
  );
  /** @type {Project | Refusal} */
  const answer = await call("api/project");
  clearTimeout(watchdog);
  if (!(answer instanceof Refusal)) {
    adopt(answer);
    return report("server");
  }
  // What was asked for meanwhile has failed too, and is asked for again once the server is back.
  project &&= { ...project, revision: "" };
  if (answer.code !== "unauthorized") return report("server", ["warn", `▲ Offline: ${answer.message}`]);
  project = undefined;
  report("server", ["muted", ""]);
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
    navigate({ view: view === "cost" ? view : "" });
    showView();
  });
}
addEventListener("hashchange", () => {
  if (project) showProject(project);
  showView();
});
for (;;) {
  if (document.hidden) report("server", ["muted", "Paused while this tab is hidden"]);
  else await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL));
}
