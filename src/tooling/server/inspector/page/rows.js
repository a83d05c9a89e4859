/** One passage as rows, each with its block's name beside it. Their text, joined, is the passage's exactly. */

/** @import { Origin, Passage, Stretch } from "./types.js" */
import { fold, h } from "./dom.js";
import { count, visible } from "./format.js";
import { describe } from "./tooltip.js";

/** A row shows so many characters, and then a button for the next. */
const SHOWN_CHARS = 30_000;
/** The same for the rows of a passage. */
const SHOWN_ROWS = 500;
/** The kinds of owner that a message's heading does not name already. */
const NAMED = ["block", "group", "conversation"];

/**
 * @typedef {object} Context
 * @property {Origin[]} origins
 * @property {string[]} levels
 * @property {Set<string>} changed Keys of owners.
 */

/** @typedef {Stretch & {from: Origin}} Traced */

/** @param {{kind: string, name: string}} owner */
export function keyOf(owner) {
  return `${owner.kind}:${owner.name}`;
}

/**
 * @param {Passage} passage
 * @param {Context} context
 */
export function rows(passage, context) {
  /** @type {Traced[][]} */
  const groups = [[]];
  let [owner, startsLine] = ["", true];
  for (const stretch of passage.stretches) {
    const from = context.origins[stretch.origin] ?? { owner: null, trust: "untrusted" };
    const key = from.owner ? keyOf(from.owner) : owner;
    if (key !== owner && startsLine && groups.at(-1)?.length) groups.push([]);
    groups.at(-1)?.push({ ...stretch, from });
    [owner, startsLine] = [key, stretch.text ? stretch.text.endsWith("\n") : startsLine];
  }
  return someRows(groups, passage, context);
}

/**
 * @param {Traced[][]} groups
 * @param {Passage} passage
 * @param {Context} context
 * @returns {HTMLElement[]}
 */
function someRows(groups, passage, context) {
  const shown = groups.slice(0, SHOWN_ROWS).map((group) => row(group, passage, context));
  const rest = groups.slice(SHOWN_ROWS);
  if (rest.length === 0) return shown;
  return [...shown, fold(`Show more (${count(rest.length, "block")} left)`, () => someRows(rest, passage, context))];
}

/**
 * @param {Traced[]} stretches
 * @param {Passage} passage
 * @param {Context} context
 */
function row(stretches, { label, is_schema: isSchema }, { levels, changed }) {
  const owners = new Map(stretches.flatMap(({ from: { owner } }) => (owner ? [[keyOf(owner), owner]] : [])));
  const trust = levels.findLast((level) => stretches.some(({ from }) => from.trust === level));
  const isChanged = [...owners.keys()].some((key) => changed.has(key));
  const isJoin = !label && stretches.every(({ from, text }) => !from.owner && !text.trim());
  const names = [...owners.values()].filter(({ kind }) => NAMED.includes(kind)).map(({ name }) => name);
  names.push(...new Set(stretches.flatMap(({ from }) => from.stored ?? [])));
  const gutter = h(
    "div",
    { class: "gutter" },
    (label && !isSchema ? [label] : names).map((name) => h("b", {}, name)),
    trust && trust !== "author" && h("span", { class: "chip", "data-trust": trust }, trust),
    stretches.some(({ from }) => from.is_private) && h("span", { class: "chip" }, "private"),
    isChanged && h("span", { class: "chip accent" }, "changed"),
  );
  const attributes = {
    class: ["row", isJoin && "join", isSchema && "schema", isChanged && "changed"].filter(Boolean).join(" "),
    tabindex: !isJoin && -1,
    "data-owners": JSON.stringify([...owners.keys()]),
  };
  return h("div", attributes, gutter, h("pre", { class: "text" }, someText(stretches)));
}

/**
 * @param {Traced[]} stretches
 * @returns {HTMLElement[]}
 */
function someText(stretches) {
  const shown = [];
  let room = SHOWN_CHARS;
  for (const [index, stretch] of stretches.entries()) {
    if (stretch.text.length <= room) {
      room -= stretch.text.length;
      shown.push(span(stretch));
      continue;
    }
    const splitsPair = (stretch.text.codePointAt(room - 1) ?? 0) > 0xffff;
    const cut = stretch.was === undefined ? room - Number(splitsPair) : stretch.text.length;
    const rest = [{ ...stretch, text: stretch.text.slice(cut), was: undefined }, ...stretches.slice(index + 1)];
    const left = rest.reduce((sum, { text }) => sum + text.length, 0);
    const more = fold(`Show more (${count(left, "character")} left)`, () => someText(rest));
    return [...shown, span({ ...stretch, text: stretch.text.slice(0, cut) }), more];
  }
  return shown;
}

/** @param {Traced} stretch */
function span({ text, was, place, from }) {
  const attributes = {
    class: was === undefined ? "stretch" : "stretch escape",
    "data-trust": from.trust,
    tabindex: (was !== undefined || text.trim() !== "") && -1,
  };
  const code = (/** @type {string | null | undefined} */ text) => text && h("code", {}, visible(text));
  return describe(h("span", attributes, visible(text)), () => [
    ["Escaped", was !== undefined && (was ? ["the data has ", code(JSON.stringify(was))] : "added by a rule")],
    ["Trust", h("span", { class: "chip", "data-trust": from.trust }, from.trust)],
    ["Secrecy", from.is_private && h("span", { class: "chip" }, "private")],
    from.owner ? [capital(from.owner.kind), from.owner.name] : ["Text", "a separator between blocks"],
    ["Stored block", from.stored],
    ["Prints", code(from.expression)],
    ["Data from", from.reads?.join(", ")],
    ["Not guarded", from.waiver],
    ["Written at", code(place ?? from.place)],
  ]);
}

/** @param {string} word */
export function capital(word) {
  return word.charAt(0).toUpperCase() + word.slice(1);
}
