/** The cost view: what the ledger says of the provider's cache. */

/** @import { Ledger } from "./types.js" */
import { navigate, recallOneOf } from "./address.js";
import { call, Refusal } from "./api.js";
import { losses, runs, versions } from "./bills.js";
import { chart, promptTokens } from "./chart.js";
import { button, empty, fill, find, h } from "./dom.js";
import { count, money, number, percent } from "./format.js";
import { report, UPDATING } from "./status.js";

const REFRESH_INTERVAL = 3000;
const RUNS_STEP = 50;
const RANGES = { "": "All", "1h": "The last hour", "24h": "The last day", "7d": "The last week" };

const range = h(
  "select",
  { "data-key": "range" },
  Object.entries(RANGES).map(([value, name]) => h("option", { value }, name)),
);
range.addEventListener("change", () => {
  navigate({ range: range.value });
  refreshCost(true);
});

let [listed, latest, askedAt, shown] = [RUNS_STEP, 0, 0, ""];

/** @param {boolean} isUrgent Otherwise it asks only if it has not for a while. */
export async function refreshCost(isUrgent) {
  if (!isUrgent && performance.now() - askedAt < REFRESH_INTERVAL) return;
  const turn = ++latest;
  range.value = recallOneOf("range", Object.keys(RANGES)) ?? "";
  // A slow ledger is not asked again meanwhile, or each answer would be superseded.
  askedAt = Infinity;
  const notice = setTimeout(() => turn === latest && report("cost", UPDATING), isUrgent ? 0 : REFRESH_INTERVAL);
  /** @type {Ledger | Refusal} */
  const ledger = await call(`../v1/cache?runs=${listed}${range.value && `&since=${range.value}`}`);
  clearTimeout(notice);
  if (turn !== latest) return;
  askedAt = performance.now();
  report("cost");
  const state = JSON.stringify([ledger, range.value]);
  if (state === shown) return;
  shown = state;
  const head = h("header", {}, h("h2", {}, "Cost"), h("label", {}, "Requests ", range));
  const content = ledger instanceof Refusal ? [empty("The ledger cannot be read", ledger.message)] : sections(ledger);
  fill(find("#cost-view"), h("div", { class: "sheet" }, head, content));
}

/** @param {Ledger} ledger */
function sections(ledger) {
  const { total, run_count: runCount } = ledger;
  if (total.requests === 0) {
    const advice =
      "After each call to a model, hand its usage to `POST /v1/usage`. The bill then shows here, with the blocks that made the cache miss.";
    return [
      range.value ? empty("No request in that time", "Pick a longer one.") : empty("No usage is recorded yet", advice),
    ];
  }
  const listMore = () => {
    listed += RUNS_STEP;
    refreshCost(true);
  };
  const unpriced =
    total.unpriced > 0 && ` The sums leave out ${count(total.unpriced, "request")} to a model with no known price.`;
  return [
    totals(ledger),
    chart(ledger),
    versions(ledger),
    losses(ledger),
    runs(ledger),
    ledger.runs.length < runCount && button("Show more runs", listMore, { class: "fold" }),
    h("p", { class: "muted" }, `The built-in prices are those of ${ledger.prices_date}.`, unpriced),
  ];
}

/**
 * @param {string} name
 * @param {string} figure
 * @param {string} note
 */
function tile(name, figure, note) {
  return h(
    "div",
    { class: "card" },
    h("dt", {}, name),
    h("dd", {}, h("b", {}, figure), h("p", { class: "muted" }, note)),
  );
}

/** @param {Ledger} ledger */
function totals({ total: { cost, cost_without_cache: without, usage, requests }, run_count: runCount }) {
  const saved = cost === null || without === null ? null : without - cost;
  const share = saved === null ? "" : `${percent(Math.abs(saved), without ?? 0)} of the bill without it`;
  const tokens = `${number(usage.cache_read)} read, ${number(usage.cache_write)} written, ${number(usage.input)} uncached`;
  return h(
    "dl",
    { class: "tiles" },
    tile("The bill", money(cost), `${count(requests, "request")} in ${count(runCount, "run")}`),
    tile("Without the cache", money(without), `${number(promptTokens(usage))} tokens in, ${number(usage.output)} out`),
    tile((saved ?? 0) < 0 ? "Lost to the cache" : "Saved by the cache", money(saved && Math.abs(saved)), share),
    tile("Read from the cache", percent(usage.cache_read, promptTokens(usage)), tokens),
  );
}
