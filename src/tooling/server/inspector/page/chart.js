/** The frame that all charts share, and the chart of the bill over time. */

/** @import { Bill, Ledger } from "./types.js" */
import { h, styled } from "./dom.js";
import { count, duration, moment, money, number, width } from "./format.js";
import { describe } from "./tooltip.js";

/** So that a few periods do not make a few very wide bars. */
export const FEWEST_SLOTS = 24;
const TICKS = [1, 0.5, 0];

/** @param {Bill["usage"]} usage */
export function promptTokens({ input, cache_read: read, cache_write: written }) {
  return input + read + written;
}

/** With no price at all, tokens stand in for dollars. */
const MEASURES = {
  dollars: {
    names: ["With the cache", "Without it"],
    values: (/** @type {Bill} */ bill) => [bill.cost ?? 0, bill.cost_without_cache ?? 0],
    format: money,
  },
  tokens: {
    names: ["Tokens not read from the cache", "All prompt tokens"],
    values: (/** @type {Bill} */ { usage }) => [usage.input + usage.cache_write, promptTokens(usage)],
    format: number,
  },
};

/**
 * The least round number that is not below `value`.
 * @param {number} value
 */
export function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * The lines across a plot, from zero to `top`.
 * @param {number} top
 * @param {(value: number) => string} format
 */
export function gridLines(top, format) {
  return TICKS.map((tick) =>
    styled(h("div", { class: "tick" }, h("span", {}, format(top * tick))), { bottom: width(tick, 1) }),
  );
}

/**
 * Puts a column in one of a plot's equal slots.
 * @param {HTMLElement} column
 * @param {number} slot
 * @param {number} slots
 */
export function inSlot(column, slot, slots) {
  return styled(column, { left: width(slot, slots), width: width(1, slots) });
}

/**
 * The bill, beside what it would have been with no cache.
 * @param {Ledger} ledger
 */
export function chart({ timeline, period_seconds: seconds, total }) {
  const { names, values, format } = total.cost === null ? MEASURES.tokens : MEASURES.dollars;
  const period = seconds * 1000;
  const [oldest = 0, newest = 0] = [timeline[0], timeline.at(-1)].map((each) => Date.parse(each?.start ?? ""));
  const slots = Math.max(FEWEST_SLOTS, (newest - oldest) / period + 1);
  const first = newest - (slots - 1) * period;
  const slot = (/** @type {string} */ start) => (Date.parse(start) - first) / period;
  const top = ceiling(Math.max(...timeline.flatMap(({ total }) => values(total))));

  const columns = timeline.map(({ start, total }, index) => {
    const amounts = values(total);
    const facts = names.map((name, series) => /** @type {[string, string]} */ ([name, format(amounts[series] ?? 0)]));
    const label = `${moment(start)}: ${facts.map((fact) => fact.join(" ")).join(", ")}`;
    const bars = amounts.map((amount, series) =>
      styled(h("div", { class: `series-${series}` }), { height: width(amount, top) }),
    );
    const attributes = {
      class: "column",
      role: "img",
      "aria-label": label,
      tabindex: index ? -1 : 0,
      "data-key": start,
    };
    const column = inSlot(h("div", attributes, bars), slot(start), slots);
    return describe(column, () => [["From", `${moment(start)}, ${count(total.requests, "request")}`], ...facts]);
  });
  const plot = h("div", { class: "plot" }, gridLines(top, format), columns);
  plot.addEventListener("keydown", ({ key, target }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step && target instanceof HTMLDivElement) columns[columns.indexOf(target) + step]?.focus();
  });

  const legend = names.map((name, series) => h("li", {}, h("i", { class: `series-${series}` }), name));
  const times = [0, 0.5, 1].map((share) => h("span", {}, moment(first + share * slots * period)));
  return h(
    "section",
    { class: "card chart" },
    h(
      "header",
      {},
      h("h2", {}, "The bill over time ", h("span", { class: "muted" }, `per ${duration(period)}`)),
      h("ul", {}, legend),
    ),
    plot,
    h("div", { class: "times" }, times),
  );
}
