/** The bar of tokens per block, against the budget. */

/** @import { Facts } from "./tooltip.js" */
/** @import { Block, Preview, Report, Size } from "./types.js" */
import { h, prose, styled } from "./dom.js";
import { count, number, percent, width } from "./format.js";
import { capital, keyOf } from "./rows.js";
import { describe } from "./tooltip.js";

/** A mark that is within this share of the bar from the end of a block is drawn there. */
const SNAP = 0.04;

/**
 * @param {Size & Partial<Block>} size
 * @returns {Facts}
 */
export function sizeFacts({ kind, name, about, why, tokens, bytes, trust, file, line }) {
  return [
    [capital(kind), name],
    ["About", about],
    ["Why", why && prose(why)],
    ["Size", bytes > 0 && `${count(tokens, "token")}, ${count(bytes, "byte")}`],
    ["Lowest trust", trust && h("span", { class: "chip", "data-trust": trust }, trust)],
    ["Written at", file && h("code", {}, `${file}:${line}`)],
  ];
}

/**
 * Puts tools, histories and the messages' own text among the blocks, where the request has them.
 * @param {Preview} preview
 * @param {Block[]} blocks
 * @param {Size[]} others
 * @returns {Size[]}
 */
export function inOrder({ origins }, blocks, others) {
  // Origins are numbered as they first appear.
  const keys = [...new Set(origins.flatMap(({ owner }) => (owner ? [keyOf(owner)] : [])))];
  const places = new Map(keys.map((key, index) => [key, index]));
  /** A group with no text of its own stands where the next block does. */
  let next = keys.length;
  const placed = blocks.toReversed().map((block) => {
    next = Math.min(next, places.get(keyOf(block)) ?? next);
    return { size: /** @type {Size} */ (block), place: next };
  });
  const rest = others.map((size) => ({ size, place: places.get(keyOf(size)) ?? keys.length }));
  return [...placed.reverse(), ...rest].sort((a, b) => a.place - b.place).map(({ size }) => size);
}

/**
 * @param {Preview} preview
 * @param {(keys: string[]) => void} reveal
 */
export function meter(preview, reveal) {
  const { report } = preview;
  const sizes = inOrder(
    preview,
    report.blocks.filter(({ kind, tokens }) => kind === "block" && tokens > 0),
    report.others,
  );
  // Blocks are counted one by one and without what joins them, so their sum is not quite the total.
  const whole = sizes.reduce((sum, { tokens }) => sum + tokens, 0);
  const shares = sizes.map((size) => {
    const share = styled(h("div", { class: "share", "data-trust": size.trust }), { width: width(size.tokens, whole) });
    share.addEventListener("click", () => reveal([keyOf(size)]));
    return describe(share, () => sizeFacts(size));
  });
  let sum = 0;
  const edges = sizes.map(({ tokens }) => {
    sum += tokens;
    return sum / whole;
  });
  const pins = report.marks.map(({ lifetime, tokens }) => {
    const share = tokens / report.tokens;
    const [nearest] = edges.toSorted((a, b) => Math.abs(a - share) - Math.abs(b - share));
    const left = width(nearest !== undefined && Math.abs(nearest - share) < SNAP ? nearest : share, 1);
    return styled(h("div", { class: "pin" }, h("span", {}, lifetime)), { left });
  });
  const counter = report.counter === "estimate" ? "estimated" : `by ${report.counter}`;
  return h(
    "section",
    { "aria-label": "Size" },
    h(
      "p",
      { class: "total" },
      h("b", {}, number(report.tokens)),
      " tokens ",
      h("span", { class: "muted" }, `(${counter}), ${count(report.bytes, "byte")}`),
    ),
    h("div", { class: "meter", role: "img", "aria-label": "Tokens per block, as listed below" }, shares, pins),
    budget(report),
  );
}

/** @param {Report} report */
function budget({ budget }) {
  if (!budget) return h("p", { class: "muted" }, prose("No `budget` is set."));
  const { used, limit, unit, dropped_messages: lost } = budget;
  return [
    h("div", { class: "budget" }, styled(h("div"), { width: width(used, limit) })),
    h("p", { class: "muted" }, `${percent(used, limit)} of the budget: ${number(used)} of ${number(limit)} ${unit}`),
    lost > 0 && h("p", { class: "warn" }, `The history is sent without ${count(lost, "message")}, to fit.`),
  ];
}
