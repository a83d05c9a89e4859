/** The account of an assembly: its blocks, marks, sources and edits. */

/** @import { Child } from "./dom.js" */
/** @import { Block, Edit, Preview, Report, Size, Source } from "./types.js" */
import { button, disclosure, fill, find, h, prose, styled } from "./dom.js";
import { count, duration, number, width } from "./format.js";
import { inOrder, meter, sizeFacts } from "./meter.js";
import { keyOf } from "./rows.js";
import { showTab } from "./tabs.js";
import { describe } from "./tooltip.js";
import { goToMark, goToOwner } from "./transcript.js";

/** @type {Record<string, string>} */
const TONES = {
  shortened: "warn",
  clipped: "warn",
  dropped: "warn",
  cleared: "warn",
  summarized: "warn",
  repaired: "warn",
  stale: "warn",
  failed: "bad",
  cached: "good",
  fetched: "accent",
};

/** @param {Preview | undefined} preview */
export function showSidebar(preview) {
  const sidebar = find("#sidebar");
  if (!preview) return fill(sidebar);
  const { report } = preview;
  const [blocks, ...rest] = [present(preview), absent(report), marks(report), sources(preview), ...edits(report)];
  fill(
    sidebar,
    meter(preview, reveal),
    h("nav", { "aria-label": "Parts of the account" }, rest.map(shortcut)),
    blocks,
    rest,
  );
}

/**
 * A long list of blocks pushes the other sections out of sight.
 * @param {HTMLElement} section
 */
function shortcut(section) {
  const control = button(section.ariaLabel ?? "", () => {
    section.scrollIntoView();
    section.focus({ preventScroll: true });
  });
  control.append(" ", h("span", { class: "count" }, number(section.querySelectorAll("li").length)));
  return control;
}

/** @param {string[]} keys */
function reveal(keys) {
  showTab("messages");
  goToOwner(keys);
}

/**
 * @param {string} title
 * @param {string} aside
 * @param {HTMLElement[]} entries
 * @param {string} none
 */
function section(title, aside, entries, none) {
  return h(
    "section",
    { "aria-label": title, tabindex: -1 },
    h("h2", {}, title, entries.length > 0 && h("span", { class: "muted" }, aside)),
    entries.length ? h("ul", {}, entries) : h("p", { class: "muted" }, prose(none)),
  );
}

/**
 * @param {Child[]} name
 * @param {Child | Child[]} figure
 * @param {string | null} [why]
 */
function entry(name, figure, why) {
  const reason = why && h("p", { class: "why" }, prose(why));
  return h("li", { class: "entry" }, h("span", { class: "name" }, name), h("span", { class: "size" }, figure), reason);
}

/** @param {string} status */
function chip(status) {
  return h("span", { class: `chip ${TONES[status] ?? "muted"}` }, status);
}

/** @param {Block} block */
function isPresent({ status }) {
  return status === "shown" || status === "shortened" || status === "clipped";
}

/**
 * A block, and all that it holds if it is a group.
 * @param {Size} size
 * @param {Block[]} blocks
 */
function family(size, blocks) {
  const [head, ...after] = blocks.slice(blocks.findIndex(({ name }) => name === size.name));
  if (size.kind !== "group" || !head) return [size];
  const end = after.findIndex(({ depth }) => depth <= head.depth);
  return [size, ...(end < 0 ? after : after.slice(0, end))];
}

/**
 * @param {{tokens: number, trust: string | null}} size
 * @param {number} most
 */
function gauge({ tokens, trust }, most) {
  const bar = styled(h("div", { "data-trust": trust }), { width: width(tokens, most) });
  const level = trust !== "author" && h("span", { class: "level muted" }, trust);
  return [level, h("div", { class: "track" }, bar), h("span", { class: "number" }, number(tokens))];
}

/** @param {Preview} preview */
function present(preview) {
  const { blocks, others } = preview.report;
  /** @type {(Size & Partial<Block>)[]} */
  const sizes = inOrder(
    preview,
    blocks.filter((block) => isPresent(block) && block.bytes > 0),
    others.filter(({ kind }) => kind !== "tool"),
  );
  const tools = others.filter(({ kind }) => kind === "tool");
  const toolTokens = tools.reduce((sum, { tokens }) => sum + tokens, 0);
  const most = sizes.reduce((most, { tokens }) => Math.max(most, tokens), toolTokens);
  const line = (/** @type {Size & Partial<Block>} */ size) => {
    const go = () => reveal(family(size, blocks).map(keyOf));
    const name = [
      describe(button(size.name, go, { class: "link", "data-key": keyOf(size) }), () => sizeFacts(size)),
      size.kind !== "block" && size.kind !== "tool" && h("span", { class: "muted" }, size.kind),
      size.status && size.status !== "shown" && chip(size.status),
      size.escapes > 0 && h("span", { class: "chip bad" }, count(size.escapes, "escape")),
    ];
    const depth = size.kind === "tool" ? 1 : (size.depth ?? 0);
    return styled(entry(name, gauge(size, most), size.status === "shown" ? null : size.why), {
      "--depth": String(depth),
    });
  };
  const all = h("span", { class: "size" }, gauge({ tokens: toolTokens, trust: null }, most));
  const summary = h(
    "summary",
    { class: "entry", "data-key": "tools" },
    h("span", { class: "name" }, count(tools.length, "tool")),
    all,
  );
  const folded = tools.length
    ? [h("li", {}, disclosure("listed tools", {}, summary, h("ul", {}, tools.map(line))))]
    : [];
  const entries = [...folded, ...sizes.map(line)];
  return section("In the prompt", "tokens", entries, "Nothing, with this data.");
}

/** @param {Report} report */
function absent({ blocks }) {
  const entries = blocks
    .filter((block) => !isPresent(block))
    .map((block) =>
      entry(
        [describe(h("span", { tabindex: 0, "data-key": keyOf(block) }, block.name), () => sizeFacts(block))],
        chip(block.status),
        block.why,
      ),
    );
  return section("Left out", count(entries.length, "block"), entries, "No block is left out.");
}

/** @param {Report} report */
function marks(report) {
  const entries = report.marks.map(({ lifetime, after, tokens }, index) => {
    const go = () => {
      showTab("messages");
      goToMark(index);
    };
    const name = [
      button(lifetime, go, { class: "link", "data-key": `mark ${index}`, "aria-label": `Go to the ${lifetime} mark` }),
      h("span", { class: "muted" }, after && `after ${after.name}`),
    ];
    return entry(name, h("span", { class: "number" }, number(tokens)));
  });
  return section("Cache marks", "tokens before", entries, 'None. `cache "1h"` marks all that comes before it.');
}

/**
 * @param {Source} source
 * @param {boolean} isComputed
 */
function source({ name, status, refresh, age_ms: age, fetch_ms: took, error }, isComputed) {
  const state = isComputed && status === "fetched" ? "computed" : status;
  const times = [
    age !== null && status !== "fetched" && `${duration(age)} old`,
    took !== null && `took ${duration(took)}`,
  ];
  const figure = [h("span", { class: "muted" }, times.filter(Boolean).join(", ")), chip(state)];
  return entry([name], figure, error ?? (refresh === state ? null : refresh));
}

/** @param {Preview} preview */
function sources({ report, computed }) {
  const entries = report.sources.map((each) => source(each, computed.includes(each.name)));
  return section("Sources", "state", entries, "This prompt reads no source.");
}

/**
 * One entry for each kind, owner and cause, since a long history has hundreds of edits. Plain escapes are left to
 * the blocks, which count them.
 * @param {Report} report
 */
function edits(report) {
  /** @type {Map<string, Edit>} */
  const groups = new Map();
  for (const edit of report.edits.filter(({ kind, why }) => kind !== "escaped" || why)) {
    const key = JSON.stringify([edit.kind, edit.history ?? edit.block ?? edit.tool, edit.why]);
    const first = groups.get(key) ?? { ...edit, count: 0 };
    groups.set(key, { ...first, count: first.count + edit.count });
  }
  const entries = [...groups.values()].map(({ kind, block, tool, history, message, count: times, why }) => {
    const where = message !== undefined && `${times > 1 ? "from" : "at"} message ${message}`;
    const name = [history ?? block ?? tool, h("span", { class: "muted" }, where)];
    return entry(name, [chip(kind), h("span", { class: "number" }, number(times))], why);
  });
  return entries.length ? [section("Edits", "count", entries, "")] : [];
}
