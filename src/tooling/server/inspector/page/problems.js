/** Errors and warnings, over the last good result. */

/** @import { Refusal } from "./api.js" */
/** @import { Preview, Project } from "./types.js" */
import { disclosure, fill, find, h, prose } from "./dom.js";
import { count, visible } from "./format.js";

/** @type {Record<string, string>} */
const TITLES = {
  data: "The data does not fit this prompt",
  source: "A source has no value",
  budget: "The prompt is over its budget",
};

/**
 * @param {Project} project
 * @param {Preview | undefined} preview
 * @param {Refusal | undefined} refusal
 * @param {HTMLElement[]} remedies For a fault in the data.
 */
export function showProblems({ errors, warnings, held_back: heldBack }, preview, refusal, remedies) {
  const below = preview && "The last good result is shown below.";
  fill(
    find("#problems"),
    errors.length > 0 && problem("error", "✕ The project does not compile", below, errors.map(excerpt)),
    refusal &&
      problem("error", `✕ ${TITLES[refusal.code] ?? "The prompt cannot be assembled"}`, below, [
        list(refusal.message.split("\n")),
        ...(refusal.code === "data" || refusal.code === "source" ? [h("div", { class: "actions" }, remedies)] : []),
      ]),
    heldBack && problem("warning", "▲ The server's callers still get an earlier plan", undefined, [list([heldBack])]),
    allWarnings(warnings, preview?.report.warnings ?? []),
  );
}

/**
 * @param {string} severity
 * @param {string} title
 * @param {string | undefined} aside
 * @param {HTMLElement[]} details
 */
function problem(severity, title, aside, details) {
  const head = h("p", {}, h("strong", {}, title), h("span", { class: "muted" }, aside));
  return h("div", { class: `problem ${severity}` }, head, details);
}

/** @param {string} text */
function excerpt(text) {
  const [title = "", ...rest] = text.split(/(?<=\n)/);
  return h("pre", {}, h("b", {}, visible(title)), visible(rest.join("")));
}

/** @param {string[]} messages */
function list(messages) {
  return h(
    "ul",
    {},
    messages.map((message) => h("li", {}, prose(message))),
  );
}

/**
 * @param {string[]} ofProject
 * @param {string[]} ofAssembly
 */
function allWarnings(ofProject, ofAssembly) {
  const total = ofProject.length + ofAssembly.length;
  if (total === 0) return null;
  const summary = h("summary", { "data-key": "warnings" }, h("strong", {}, count(total, "warning")));
  return disclosure("warnings", { class: "problem warning" }, summary, list(ofAssembly), ofProject.map(excerpt));
}
