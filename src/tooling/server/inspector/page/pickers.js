/** The choice of a prompt and of its data. */

/** @import { Choice } from "./drafts.js" */
/** @import { Fixture, Project } from "./types.js" */
import { navigate, recall, remember } from "./address.js";
import { fill, find, h } from "./dom.js";

/** Data that the server makes from the declared types. */
const SAMPLE = "sample";
const TEST_PREFIX = "test:";

export const promptPicker = find("#prompt", HTMLSelectElement);
export const fixturePicker = find("#fixture", HTMLSelectElement);

/**
 * Lists what there is, and picks what the address asks for, or else the first.
 * @param {Project} project
 */
export function showPickers({ prompts, fixtures }) {
  const tested = prompts.find(({ name }) => name === fixtures[0]?.prompt);
  const prompt = prompts.find(({ name }) => name === recall("prompt")) ?? tested ?? prompts[0];
  fill(
    promptPicker,
    prompts.map(({ name }) => h("option", { value: name }, name)),
  );
  promptPicker.value = prompt?.name ?? "";
  find("#about").textContent = prompt?.about ?? "";
  find("#about").title = prompt?.about ?? "";

  const tests = fixtures.filter((fixture) => fixture.prompt === prompt?.name);
  const files = fixtures.filter((fixture) => fixture.prompt === null);
  const sample = h("option", { value: SAMPLE }, "Made up from the types");
  fill(fixturePicker, group("Tests", tests), group("Files", files), sample);
  const wanted = recall("data");
  const fixture = [...tests, ...files].find(({ id }) => id === wanted) ?? tests[0] ?? files[0];
  fixturePicker.value = wanted === SAMPLE ? SAMPLE : (fixture?.id ?? SAMPLE);
  // The address keeps a choice that is missing, which may be back with the next save.
  if (prompt && !missingChoice()) remember({ prompt: prompt.name, data: fixturePicker.value });
}

/** What the address asks for and the project lacks, in words. */
export function missingChoice() {
  const prompt = recall("prompt");
  const fixture = recall("data");
  if (!promptPicker.value) return undefined;
  if (prompt && prompt !== promptPicker.value) return `prompt \`${prompt}\``;
  return fixture && fixture !== fixturePicker.value ? `${fixtureName(fixture)} for this prompt` : undefined;
}

/** @param {string} id */
export function fixtureName(id) {
  if (id === SAMPLE) return "the made-up data";
  return id.startsWith(TEST_PREFIX) ? `test \`${id.slice(TEST_PREFIX.length)}\`` : `file \`${id}\``;
}

/**
 * @param {Project} project
 * @param {Choice} choice
 */
export function isOffered({ prompts, fixtures }, { prompt, fixture }) {
  const suits = (/** @type {Fixture} */ other) => other.id === fixture && (other.prompt ?? prompt) === prompt;
  return prompts.some(({ name }) => name === prompt) && (fixture === SAMPLE || fixtures.some(suits));
}

/** @param {() => void} onPick */
export function startPickers(onPick) {
  const pick = (/** @type {string} */ data) => {
    navigate({ prompt: promptPicker.value, data, request: "" });
    onPick();
  };
  // A test belongs to one prompt, and other data suits any.
  promptPicker.addEventListener("change", () =>
    pick(fixturePicker.value.startsWith(TEST_PREFIX) ? "" : fixturePicker.value),
  );
  fixturePicker.addEventListener("change", () => pick(fixturePicker.value));
}

/**
 * @param {string} label
 * @param {Fixture[]} fixtures
 */
function group(label, fixtures) {
  return (
    fixtures.length > 0 &&
    h(
      "optgroup",
      { label },
      fixtures.map(({ id, name }) => h("option", { value: id }, name)),
    )
  );
}

export function choice() {
  return { prompt: promptPicker.value, fixture: fixturePicker.value };
}
