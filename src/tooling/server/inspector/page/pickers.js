/** The choice of a prompt and of its data. */

/** @import { Fixture, Project } from "./types.js" */
import { recall, remember } from "./address.js";
import { fill, find, h } from "./dom.js";

/** Data that the server makes from the declared types. */
const SAMPLE = "sample";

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
  remember({ prompt: promptPicker.value, data: fixturePicker.value });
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
