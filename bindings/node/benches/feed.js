// The render of `benches/goals/workload/feed.rs`, with conditions: its data, our project and dotprompt's template.

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const [BLOCKS, RECORDS, TEXT_BYTES] = [25, 8, 66];
const SENTENCE = "These are the latest posts, with the newest last.";
const NUMBERS = Array.from({ length: BLOCKS }, (_, n) => n);
const MESSAGES = Object.entries({ system: NUMBERS.slice(0, BLOCKS / 2), user: NUMBERS.slice(BLOCKS / 2) });

export function project() {
  const line =
    "{% if loop.index * 2 > 1 and p.author != '' %}- @{{ p.author }}{% endif %} on " +
    "{% set topic = p.topic %}{{ topic }}: {{ p.text }}";
  const block = (n) => {
    const text = JSON.stringify(`${SENTENCE}\n{% for p in posts${n} %}${line}\n{% endfor %}`);
    return `input posts${n} list<Post> trust=untrusted; block feed${n} header="FEED ${n}" text=${text}`;
  };
  const message = ([role, blocks]) => `${role} { use ${blocks.map((n) => `feed${n}`).join(" ")} }`;
  return `type Post { author string; topic string; text string }
    ${NUMBERS.map(block).join("\n")}
    prompt p { ${MESSAGES.map(message).join("; ")} }`;
}

/** Handlebars has no operators, so its condition only tests the author, which is less work than ours. */
export function dotpromptTemplate() {
  const line = "{{#if author}}- @{{author}}{{/if}} on {{topic}}: {{text}}";
  const block = (n) => `[FEED ${n}]\n${SENTENCE}\n{{#each posts${n}}}\n${line}\n{{/each}}\n`;
  return MESSAGES.map(([role, blocks]) => `{{role "${role}"}}${blocks.map(block).join("\n")}`).join("");
}

const PROSE = fileURLToPath(new URL("../../../benches/peers/prose.py", import.meta.url));
const WORDS = execFileSync("python3", ["-X", "utf8", PROSE], { encoding: "utf8" }).trim().split(/\s+/);

const below = (bound) => Math.floor(Math.random() * bound);

function post() {
  const start = below(WORDS.length - TEXT_BYTES);
  const passage = WORDS.slice(start, start + TEXT_BYTES).join(" ");
  const [author, topic] = [`member${1000 + below(9000)}`, WORDS[below(WORDS.length)]];
  return { author, topic, text: `${passage.slice(0, TEXT_BYTES)}.` };
}

/** Data in which every post is new. It is parsed, as a request's would be, so that V8 gives it its usual layout. */
export function newData() {
  const inputs = NUMBERS.map((n) => [`posts${n}`, Array.from({ length: RECORDS }, post)]);
  return JSON.parse(JSON.stringify(Object.fromEntries(inputs)));
}
