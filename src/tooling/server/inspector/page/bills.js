/** The ledger's tables: each prompt's versions, what broke the prefix, and each run. */

/** @import { Child } from "./dom.js" */
/** @import { Bill, Ledger, Loss, Request, Run } from "./types.js" */
import { promptTokens } from "./chart.js";
import { button, h, prose, styled } from "./dom.js";
import { markedExcerpt } from "./excerpt.js";
import { count, moment, money, number, percent, width } from "./format.js";

/** @type {Record<string, string>} */
const CAUSES = {
  first: "Nothing had cached it yet",
  block: "A block changed",
  tools: "The tools changed",
  reload: "The project's text was edited",
  "history-edited": "The history was edited",
  "history-trimmed": "The history was trimmed",
  budget: "The conversation reached its budget",
  clearing: "Old tool results were cleared",
  summary: "The history was summarized",
  model: "The model or its settings changed",
  expired: "The cache had expired",
  "under-minimum": "Under the provider's minimum",
  "no-mark": "No cache mark covered it",
  "look-back": "Too far before a mark",
  concurrent: "Sent before the cache was written",
  unknown: "Not explained",
};

/** The ids of the runs whose requests are shown. */
const opened = new Set();

/**
 * @param {string} title
 * @param {string[]} columns Those that start with `>` hold numbers.
 * @param {HTMLElement[]} rows
 * @param {string} none
 */
function table(title, columns, rows, none) {
  const head = columns.map((name) =>
    h("th", { scope: "col", class: name[0] === ">" && "number" }, name.replace(">", "")),
  );
  const content = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
  const body = rows.length ? h("div", { class: "scroller" }, content) : h("p", { class: "muted" }, none);
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title)), body);
}

/** @param {(Child | Child[])[]} cells */
function numbers(...cells) {
  return cells.map((cell) => h("td", { class: "number" }, cell));
}

/**
 * @template {Loss} L
 * @param {L[]} losses Dearest first.
 * @param {(loss: L) => Child[]} name
 */
function ranked(losses, name) {
  const isPriced = losses.some(({ cost }) => cost !== null);
  const size = (/** @type {Loss} */ loss) => (isPriced ? (loss.cost ?? 0) : loss.tokens);
  const most = Math.max(...losses.map(size));
  return losses.map((loss) => {
    const bar = h("div", { class: "track" }, styled(h("div"), { width: width(size(loss), most) }));
    const cost = h("span", { class: "amount" }, bar, h("span", {}, money(loss.cost)));
    return h("tr", {}, h("td", {}, name(loss)), numbers(number(loss.misses), number(loss.tokens), cost));
  });
}

/** @param {Ledger} ledger */
export function losses({ blocks, causes }) {
  const columns = [">Misses", ">Tokens", ">Extra cost"];
  const byBlock = ranked(blocks, ({ block, prompts, values }) => [
    h("b", {}, block),
    h(
      "p",
      { class: "muted" },
      `in ${prompts.join(", ")}`,
      values.length > 0 && prose(`, changing with \`${values.join("`, `")}\``),
    ),
  ]);
  const byCause = ranked(causes, ({ cause }) => [CAUSES[cause] ?? cause]);
  return h(
    "div",
    { class: "pair" },
    table("Blocks that broke the prefix", ["Block", ...columns], byBlock, "No block has broken it."),
    table("Why reads fell short", ["Cause", ...columns], byCause, "No read has fallen short."),
  );
}

/** @param {Bill | Request} bill */
function figures({ usage, cost, cost_without_cache: without }) {
  const tokens = promptTokens(usage);
  return numbers(number(tokens), percent(usage.cache_read, tokens), money(cost), money(without));
}

/** @param {Ledger} ledger */
export function versions({ versions: all }) {
  const rows = all.map(({ prompt, version, model, last_at: at, total }) =>
    h(
      "tr",
      {},
      h("td", {}, h("b", {}, prompt), model && h("p", { class: "muted" }, model)),
      h("td", {}, version ? h("code", {}, version) : h("span", { class: "muted" }, "not recorded")),
      h("td", {}, moment(at)),
      numbers(number(total.requests)),
      figures(total),
    ),
  );
  const columns = [
    "Prompt",
    "Version",
    "Last used",
    ">Requests",
    ">Tokens in",
    ">From cache",
    ">Cost",
    ">Without cache",
  ];
  return table("Prompt versions", columns, rows, "No request is recorded.");
}

/** @param {Run} run */
function trace({ trace_id: id, trace_url: url }) {
  if (!id) return h("span", { class: "muted" }, "none");
  const short = id.length > 12 ? `${id.slice(0, 8)}…` : id;
  if (!url || !/^https?:\/\//.test(url)) return h("code", { title: id }, id);
  return h(
    "a",
    { href: url, target: "_blank", rel: "noreferrer", "aria-label": `Trace ${id}`, "data-key": url },
    h("code", {}, short),
    " ↗",
  );
}

/** @param {Request} request */
function requestRow(request) {
  const { at, prompt, model, miss } = request;
  const about = h(
    "td",
    { colspan: 2 },
    prompt,
    model && ` on ${model}`,
    miss && h("p", { class: "warn" }, "Miss: ", prose(miss.message)),
    miss?.excerpt && markedExcerpt(miss.excerpt),
  );
  return h("tr", { class: "request" }, h("td", {}, moment(at)), about, h("td"), figures(request), h("td"));
}

/** @param {Run} run */
function runRow(run) {
  /** @type {HTMLElement[]} */
  let details = opened.has(run.id) ? run.requests.map(requestRow) : [];
  const toggle = () => {
    for (const detail of details) detail.remove();
    details = opened.delete(run.id) ? [] : opened.add(run.id) && run.requests.map(requestRow);
    row.after(...details);
    control.ariaExpanded = String(opened.has(run.id));
  };
  const control = button(moment(run.at), toggle, {
    class: "link opener",
    "aria-expanded": String(opened.has(run.id)),
    "data-key": run.id,
  });
  const misses = run.requests.filter(({ miss }) => miss && miss.cause !== "first").length;
  const prompts = [...new Set(run.requests.map(({ prompt }) => prompt))].join(", ");
  const row = h(
    "tr",
    {},
    h("td", {}, control),
    h("td", {}, h("code", { class: "id", title: run.id }, run.id)),
    h("td", {}, prompts, " ", misses > 0 && h("span", { class: "chip warn" }, `${misses} missed`)),
    numbers(number(run.total.requests)),
    figures(run.total),
    h("td", {}, trace(run)),
  );
  return [row, ...details];
}

/** @param {Ledger} ledger */
export function runs({ runs, run_count: total }) {
  const columns = [
    "Started",
    "Run",
    "Prompts",
    ">Requests",
    ">Prompt tokens",
    ">From cache",
    ">Cost",
    ">Without cache",
    "Trace",
  ];
  const title = runs.length < total ? `The latest ${number(runs.length)} of ${count(total, "run")}` : "Runs";
  return table(title, columns, runs.flatMap(runRow), "");
}
