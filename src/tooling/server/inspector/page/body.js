/** The request body, for any provider. */

/** @import { Body, Preview } from "./types.js" */
import { navigate, recallOneOf } from "./address.js";
import { call, Refusal, TAB } from "./api.js";
import { button, empty, fill, find, fold, h, prose } from "./dom.js";
import { count, visible } from "./format.js";
import { report, UPDATING } from "./status.js";

const APIS = {
  anthropic: "Anthropic",
  "openai-chat": "OpenAI Chat",
  "openai-responses": "OpenAI Responses",
  gemini: "Gemini",
  bedrock: "Bedrock",
};
const SHOWN_LINES = 2000;
const panel = find("#body");

let latest = 0;

/**
 * @param {Preview | undefined} preview
 * @param {() => void} renew Asks for a new preview, once the server has forgotten this one.
 */
export async function showBody(preview, renew) {
  const turn = ++latest;
  report("body", preview && UPDATING);
  if (!preview) return fill(panel, empty("No request yet", "The body shows once the prompt assembles."));
  const api = recallOneOf("provider", Object.keys(APIS)) ?? preview.api ?? "anthropic";
  /** @type {Body | Refusal} */
  const body = await call("api/body", { tab: TAB, preview: preview.id, format: api });
  if (turn !== latest) return;
  report("body");
  if (body instanceof Refusal && body.code === "not-found") renew();

  const options = Object.entries(APIS).map(([value, name]) => h("option", { value, selected: value === api }, name));
  const select = h("select", { "data-key": "provider" }, options);
  select.addEventListener("change", () => {
    navigate({ provider: select.value });
    showBody(preview, renew);
  });
  const bar = h("div", { class: "body-bar" }, h("label", {}, "Provider", select));
  if (body instanceof Refusal) return fill(panel, bar, empty("There is no body for this provider", body.message));
  // The clipboard is only there on loopback and over HTTPS.
  if (navigator.clipboard) bar.append(copier(body.json));
  fill(
    panel,
    bar,
    body.warnings.map((warning) =>
      h("p", { class: "notice card" }, h("b", { class: "warn" }, "Warning: "), prose(warning)),
    ),
    body.headers.length > 0 &&
      h("pre", { class: "text card" }, body.headers.map((header) => header.join(": ")).join("\n")),
    h("pre", { class: "text card", id: "json" }, someLines(body.json.split(/(?<=\n)/))),
  );
}

/** Takes back "Copied", once the clipboard no longer holds the body of the present data. */
export function forgetCopy() {
  panel.querySelector('[data-key="Copy"]')?.replaceChildren("Copy");
}

/** @param {string} text */
function copier(text) {
  const tell = (/** @type {string} */ outcome) => () => fill(control, outcome);
  const control = button("Copy", () =>
    navigator.clipboard.writeText(text).then(tell("Copied"), tell("Not allowed to copy")),
  );
  return control;
}

/**
 * @param {string[]} lines Of indented JSON.
 * @returns {(Node | string)[]}
 */
function someLines(lines) {
  const shown = lines.slice(0, SHOWN_LINES).flatMap((line) => {
    const key = /^ *"[^"\\]*"(?=: )/.exec(line)?.[0] ?? "";
    return [h("span", { class: "key" }, visible(key)), ...visible(line.slice(key.length))];
  });
  const rest = lines.slice(SHOWN_LINES);
  return rest.length
    ? [...shown, fold(`Show more (${count(rest.length, "line")} left)`, () => someLines(rest))]
    : shown;
}
