import assert from "node:assert/strict";
import { test } from "node:test";
import { FILES, inspect, shows } from "./harness.js";

test("the keyboard reaches everything", async (t) => {
  const { page } = await inspect(t, FILES);
  const press = async (keys, selector, text) => {
    for (const key of keys.split(" ")) await page.keyboard.press(key);
    await shows(page, selector, text);
  };
  await shows(page, ".row", "You sum up a feed.");
  await press("j", ".row:focus", "persona");
  await press("j j k", ".row:focus", "recent");
  await press("l l", ".stretch:focus", "A quiet day.");
  await shows(page, "#tooltip", "untrusted");
  await press("e", "#tooltip", 'the data has "["');
  await press("1 ArrowRight", "#changes", "Nothing has changed yet");
  await press("End", "#json", "messages");
  await press("1 Tab Tab Tab Enter", "section:focus", "Cache marks");
  await press("Tab Enter", ".mark:focus", "1h");
  await press("p ArrowDown", ".row", "Name this: Go.");
  await press("Escape ?", "dialog", "Next and previous escape");
  await press("Escape d", "#data:focus");
  await press("Escape c", "#cost-view", "Cost");
  await page.reload();
  await press("c", ".row", "Name this: Go.");
});

test("the keyboard reaches a block that is left out, and its facts", async (t) => {
  const { page } = await inspect(t, FILES);
  await page.getByRole("button", { name: "Left out" }).press("Enter");
  await page.keyboard.press("Tab");
  await shows(page, "[aria-label='Left out'] :focus", "urgent");
  await shows(page, "#tooltip", /urgent.*main\.kdl:6$/);
});

test("the theme follows the system until one is picked", async (t) => {
  const { page } = await inspect(t, FILES, { page: { colorScheme: "dark" } });
  const isDark = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 64);
  await shows(page, ".row", "You sum up a feed.");
  assert.equal(await isDark(), true);
  await page.keyboard.press("t");
  await page.reload();
  await shows(page, "#theme", "light");
  assert.equal(await isDark(), false);
});

test("levels of trust differ by more than their colour", async (t) => {
  const levels = ["operator", "partner", "user", "model", "untrusted"];
  const inputs = levels.map((level) => `input of_${level} string trust=${level}`).join("\n");
  const text = levels.map((level) => `{{ of_${level} }}`).join(" and ");
  const kdl = `trust partner below=operator\n${inputs}\nprompt p { user tag=all text="${text}" }`;
  const { page } = await inspect(t, { "main.kdl": kdl });
  await shows(page, ".row", "example_of_untrusted");
  const underlines = await page.locator("#messages .stretch").evaluateAll((stretches) =>
    stretches.map((stretch) => {
      const style = getComputedStyle(stretch);
      return [style.textDecorationLine, style.textDecorationStyle, style.textDecorationThickness].join();
    }),
  );
  assert.equal(new Set(underlines).size, levels.length + 1);
});
