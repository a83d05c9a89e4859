/** The messages, as the model gets them. */

/** @import { Mark, Preview, Section } from "./types.js" */
/** @import { Context } from "./rows.js" */
import { disclosure, empty, fill, find, fold, h } from "./dom.js";
import { count } from "./format.js";
import { keyOf, rows } from "./rows.js";

/** Of a long history, so many messages are shown at each end, and so many more by each click. */
const [EDGE, STEP] = [20, 200];
const panel = find("#messages");

/**
 * @param {Preview} preview
 * @param {string[]} levels
 */
export function showTranscript({ sections, origins, changes, report }, levels) {
  const context = { origins, levels, changed: new Set(changes?.items.map(keyOf)) };
  const marked = sections.flatMap(({ passages }) => passages.filter(({ cache }) => cache));
  const marks = new Map(marked.map((passage, index) => [passage, report.marks[index]]));
  const draw = (/** @type {Section} */ section) => card(section, context, marks);

  /** @type {HTMLElement[]} */
  const cards = [];
  /** @type {Section[]} */
  let skipped = [];
  const isPlain = sections.map(({ history, passages }) => history && !passages.some(({ cache }) => cache));
  for (const [index, section] of sections.entries()) {
    const isDeep = index >= EDGE && index < sections.length - EDGE;
    if (isDeep && isPlain.slice(index - EDGE, index + EDGE).every(Boolean)) {
      skipped.push(section);
      continue;
    }
    cards.push(...folded(skipped, draw), draw(section));
    skipped = [];
  }
  const nothing = "Every block is off or empty with this data. The list of blocks says why.";
  fill(panel, cards.length ? cards : empty("The prompt has no messages", nothing));
  showLegend(levels.filter((level) => level === "author" || origins.some(({ trust }) => trust === level)));
}

/**
 * @param {Section[]} sections
 * @param {(section: Section) => HTMLElement} draw
 * @returns {HTMLElement[]}
 */
function folded(sections, draw) {
  const more = () => [...sections.slice(0, STEP).map(draw), ...folded(sections.slice(STEP), draw)];
  return sections.length ? [fold(`Show more (${count(sections.length, "message")} left)`, more)] : [];
}

/**
 * @param {Section} section
 * @param {Context} context
 * @param {Map<object, Mark | undefined>} marks
 */
function card({ role, history, passages }, context, marks) {
  const content = passages.flatMap((passage) => [...rows(passage, context), rule(marks.get(passage))]);
  const header = h("header", {}, h("h3", {}, role), history && h("span", { class: "muted" }, history));
  const children = role === "tools" ? tools(passages, content) : [header, ...content];
  return h("article", { class: "message card", "data-role": role }, children);
}

/**
 * Tools come first and seldom change, so they start closed. A mark after the last stays in sight.
 * @param {Section["passages"]} passages
 * @param {(HTMLElement | null)[]} content
 */
function tools(passages, content) {
  const names = passages.filter((passage) => !passage.is_schema).map(({ label }) => label);
  const has = (/** @type {string} */ selector) => content.some((row) => row?.matches(selector));
  const summary = h(
    "summary",
    { "data-key": "tools" },
    h("h3", {}, count(names.length, "tool")),
    h("span", { class: "muted" }, names.join(", ")),
    has(":has(.escape)") && h("span", { class: "chip bad" }, "escapes"),
    has(".changed") && h("span", { class: "chip accent" }, "changed"),
  );
  return [disclosure("tools", {}, summary, content.slice(0, -1)), content.at(-1)];
}

/** @param {Mark | undefined} mark */
function rule(mark) {
  if (!mark) return null;
  const title = h("b", {}, `Cache mark, ${mark.lifetime}`);
  return h("div", { class: "mark", tabindex: -1 }, title, `${count(mark.tokens, "token")} above`);
}

/** @param {string[]} levels */
function showLegend(levels) {
  const items = levels.map((level) => h("li", { class: "stretch", "data-trust": level }, level));
  fill(find("#legend"), items, h("li", { class: "stretch escape" }, "escaped"));
}

/**
 * @param {string} title
 * @param {string} advice
 */
export function showNoTranscript(title, advice) {
  fill(panel, empty(title, advice));
  fill(find("#legend"));
}

/** @param {Element | undefined} element */
function goTo(element) {
  if (!(element instanceof HTMLElement)) return;
  element.closest("details")?.setAttribute("open", "");
  element.scrollIntoView({ block: element.matches(".row") ? "start" : "center" });
  element.focus({ preventScroll: true });
}

/**
 * Goes to the first text of any of these owners.
 * @param {string[]} keys
 */
export function goToOwner(keys) {
  const holds = (/** @type {Element} */ row) =>
    JSON.parse(row.getAttribute("data-owners") ?? "[]").some((/** @type {string} */ key) => keys.includes(key));
  goTo([...panel.querySelectorAll(".row")].find(holds));
}

/** @param {number} index */
export function goToMark(index) {
  goTo(panel.querySelectorAll(".mark")[index]);
}

/**
 * Moves the focus to the next or the previous match, round the ends.
 * @param {string} selector
 * @param {1 | -1} direction
 */
export function step(selector, direction) {
  const all = [...panel.querySelectorAll(`${selector}[tabindex]`)];
  const here = document.activeElement;
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  if (direction < 0) all.reverse();
  const isNext = (/** @type {Element} */ other) => here && here.compareDocumentPosition(other) & side;
  goTo((panel.contains(here) && all.find(isNext)) || all[0]);
}
