/** The chart of a conversation's size over its requests. */

/** @import { Break, Replay, ReplayedRequest } from "./types.js" */
import { ceiling, FEWEST_SLOTS, gridLines, inSlot } from "./chart.js";
import { h, prose, styled } from "./dom.js";
import { count, moment, money, number, width } from "./format.js";
import { describe } from "./tooltip.js";

/** Each has its own shape as well as its own colour. */
const EVENTS = { clearing: "▼", summary: "◆", break: "●", failure: "✕" };

/**
 * @param {ReplayedRequest} request
 * @param {Break | undefined} broke
 * @returns {keyof typeof EVENTS | undefined}
 */
function eventOf({ error }, broke) {
  if (error) return "failure";
  if (broke?.cause === "clearing" || broke?.cause === "summary") return broke.cause;
  return broke && "break";
}

/** @param {keyof typeof EVENTS} event */
function symbol(event) {
  return h("b", { class: "event", "data-event": event, "aria-hidden": "true" }, EVENTS[event]);
}

/**
 * @param {ReplayedRequest} request
 * @param {Break | undefined} broke
 * @returns {import("./tooltip.js").Facts}
 */
function facts({ request, at, messages, tokens, usage, cost, miss, error }, broke) {
  return [
    ["Request", `${request}, at ${moment(at)}, after ${count(messages, "message")}`],
    ["Tokens", tokens !== null && number(tokens)],
    ["Cache", usage && `${number(usage.cache_read)} read, ${number(usage.cache_write)} written`],
    ["Cost", cost !== null && money(cost)],
    ["Miss", miss],
    ["Break", broke && prose(`${broke.reason} (${number(broke.tokens_before)} tokens before)`)],
    ["Failed", error && prose(error)],
  ];
}

/**
 * Sizes are in the budget's unit, so that the two can be compared.
 * @param {Replay} replay
 * @param {(request: number) => void} choose
 */
export function sizeChart({ requests, breaks, budget }, choose) {
  const size = (/** @type {ReplayedRequest} */ request) => (budget ? request.budget_used : request.tokens) ?? 0;
  const top = ceiling(Math.max(2, budget?.limit ?? 0, ...requests.map(size)));
  const slots = Math.max(FEWEST_SLOTS, requests.length);
  const breakAt = new Map(breaks.map((broke) => [broke.request, broke]));
  const events = requests.map((request) => eventOf(request, breakAt.get(request.request)));

  const columns = requests.map((request, index) => {
    const event = events[index];
    const bar = styled(h("div", {}, event && symbol(event)), { height: width(size(request), top) });
    const column = inSlot(h("div", { class: "column", "data-event": event }, bar), index, slots);
    column.addEventListener("click", () => choose(request.request));
    return describe(column, () => facts(request, breakAt.get(request.request)));
  });
  const limit = budget && styled(h("div", { class: "limit" }), { bottom: width(budget.limit, top) });
  const plot = h("div", { class: "plot" }, gridLines(top, number), columns, limit);

  const legend = h(
    "ul",
    {},
    [...new Set(events)].map((event) => event && h("li", {}, symbol(event), event)),
    budget && h("li", {}, h("i", { class: "limit" }), `budget of ${number(budget.limit)} ${budget.unit}`),
  );
  const eventful = requests.filter((_, index) => events[index]).map(({ request }) => request);
  return { plot, columns, legend, eventful };
}
