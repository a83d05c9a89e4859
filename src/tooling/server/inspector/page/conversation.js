/** The replay of the data's history, and the choice of one of its requests to preview. */

/** @import { Replay } from "./types.js" */
import { call, Refusal } from "./api.js";
import { button, fill, find, h, prose } from "./dom.js";
import { count, duration, money, number } from "./format.js";
import { sizeChart } from "./sizes.js";
import { report, UPDATING } from "./status.js";

/** Most replays end sooner, and a notice would only flicker. */
const NOTICE_DELAY = 500;

const panel = find("#conversation");
const caption = h("p", { class: "caption" });
const whole = button("Whole history", () => choose(undefined), { class: "quiet" });

/** @type {(Replay & ReturnType<typeof sizeChart>) | undefined} */
let shown;
/** @type {number | undefined} */
let chosen;
/** @type {object | undefined} The data to replay next. */
let queued;
let isLoading = false;
let isAbandoned = false;
let onChoice = () => {};

export function chosenRequest() {
  return chosen;
}

export function dropConversation() {
  chosen = undefined;
  // A replay that is under way is of the data that was left.
  isAbandoned = true;
  show(null);
}

/**
 * A replay cannot be cancelled, so only one is under way, and only the latest data waits for it.
 * @param {object} data
 */
export async function loadConversation(data) {
  queued = data;
  isAbandoned = false;
  if (isLoading) return;
  isLoading = true;
  report("replay", UPDATING);
  const notice = setInterval(showWaiting, NOTICE_DELAY);
  while (queued) {
    const request = queued;
    queued = undefined;
    /** @type {Replay | null | Refusal} */
    const answer = await call("api/replay", request);
    if (!queued && !isAbandoned) show(answer);
  }
  clearInterval(notice);
  isLoading = false;
  report("replay");
}

function showWaiting() {
  if (!shown) fill(panel, h("p", { class: "muted" }, "Replaying the conversation…"));
  panel.hidden = false;
  panel.ariaBusy = "true";
}

/** @param {Replay | null | Refusal} answer */
function show(answer) {
  panel.ariaBusy = null;
  panel.hidden = !answer;
  shown = answer && !(answer instanceof Refusal) ? { ...answer, ...sizeChart(answer, choose) } : undefined;
  if (shown) draw(shown);
  else if (answer instanceof Refusal) fill(panel, h("p", { class: "muted" }, prose(`No replay: ${answer.message}`)));
  // A refusal may be only a slip in the middle of typing, so the choice outlasts it.
  const isGone = chosen && !(answer instanceof Refusal) && chosen > (shown?.requests.length ?? 0);
  if (!isGone) return chooseRequest(chosen);
  const notice = h("b", { class: "warn" }, `There is no request ${chosen}. `);
  choose(undefined);
  caption.prepend(notice);
}

/** @param {NonNullable<typeof shown>} replay */
function draw({ plot, legend, requests, total, peak_tokens: peak, interval_seconds: interval }) {
  const attributes = {
    role: "slider",
    tabindex: "0",
    "aria-label": "Request to preview",
    "aria-valuemin": "1",
    "aria-valuemax": String(requests.length),
    "data-key": "requests",
  };
  for (const [name, value] of Object.entries(attributes)) plot.setAttribute(name, value);
  plot.addEventListener("keydown", press);
  const sums = [
    interval === null ? "at their recorded times" : `taken to be ${duration(1000 * interval)} apart`,
    `peak ${count(peak, "token")}`,
    total.cost !== null && `simulated bill ${money(total.cost)}`,
  ];
  const about = h("span", { class: "muted" }, sums.filter(Boolean).join(", "));
  const title = h("h2", {}, count(requests.length, "request"), " ", about);
  fill(panel, h("header", {}, title, legend), plot, h("footer", {}, caption, whole));
}

/**
 * Marks a request as the chosen one, or none.
 * @param {number | undefined} next
 */
export function chooseRequest(next) {
  chosen = next;
  if (!shown) return;
  const { plot, columns, requests, breaks } = shown;
  const request = requests.find(({ request }) => request === next);
  const broke = breaks.find(({ request }) => request === next);
  const size = request && (request.tokens === null ? "it fails" : count(request.tokens, "token"));
  const why = broke ? `, from ${number(broke.tokens_before)}: ${broke.reason}` : "";
  const text = request ? `Request ${next}: ${size}${why}` : "The whole history, as a first request. Pick any request.";
  fill(caption, prose(text));
  for (const [index, column] of columns.entries()) column.classList.toggle("chosen", index + 1 === next);
  plot.ariaValueNow = String(next ?? requests.length);
  plot.ariaValueText = caption.textContent;
  if (!request && document.activeElement === whole) plot.focus();
  whole.disabled = !request;
}

/** @param {number | undefined} next */
function choose(next) {
  chooseRequest(next);
  onChoice();
}

/**
 * With no choice yet, forwards starts at the first request, and backwards at the last.
 * @param {number[]} numbers
 * @param {1 | -1} direction
 */
function stepThrough(numbers, direction) {
  const isNext = (/** @type {number} */ other) => !chosen || (other - chosen) * direction > 0;
  const next = direction > 0 ? numbers.find(isNext) : numbers.findLast(isNext);
  if (next) choose(next);
}

/** @param {1 | -1} direction */
export function stepRequest(direction) {
  stepThrough(shown?.requests.map(({ request }) => request) ?? [], direction);
}

/** @param {1 | -1} direction */
export function stepBreak(direction) {
  stepThrough(shown?.eventful ?? [], direction);
}

/** @type {Record<string, () => void>} */
const SLIDER_KEYS = {
  ArrowRight: () => stepRequest(1),
  ArrowUp: () => stepRequest(1),
  ArrowLeft: () => stepRequest(-1),
  ArrowDown: () => stepRequest(-1),
  PageUp: () => stepBreak(1),
  PageDown: () => stepBreak(-1),
  Home: () => choose(1),
  End: () => choose(shown?.requests.length),
};

/** @param {KeyboardEvent} event */
function press(event) {
  const action = SLIDER_KEYS[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

/** @param {() => void} preview Called when the author has chosen another request, or none. */
export function startConversation(preview) {
  onChoice = preview;
}
