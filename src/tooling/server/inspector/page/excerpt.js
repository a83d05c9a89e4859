/** The text around a cache miss, with only the words that changed marked. */

import { h } from "./dom.js";
import { visible } from "./format.js";

/** @param {{before: string, after: string}} excerpt */
export function markedExcerpt({ before, after }) {
  const old = words(before);
  const now = words(after);
  let start = 0;
  while (start < old.length && old[start] === now[start]) start++;
  const [removed, added, tail] = firstChange(old.slice(start), now.slice(start));
  return h(
    "p",
    {},
    visible(old.slice(0, start).join("")),
    removed && h("del", {}, visible(removed)),
    added && h("ins", {}, visible(added)),
    visible(tail),
  );
}

/** @param {string} text */
function words(text) {
  return text.match(/[\p{L}\p{N}]+|./gsu) ?? [];
}

/**
 * The fewest words to remove and to add before the texts agree again, and the text after those. Both excerpts are cut
 * at the same length, so one may go on for longer.
 * @param {string[]} old
 * @param {string[]} now
 * @returns {[removed: string, added: string, tail: string]}
 */
function firstChange(old, now) {
  for (let total = 1; total < old.length + now.length; total++) {
    for (let removed = 0; removed <= total; removed++) {
      const added = total - removed;
      const oldTail = old.slice(removed).join("");
      const newTail = now.slice(added).join("");
      const tail = oldTail.length < newTail.length ? oldTail : newTail;
      if (tail && oldTail.startsWith(tail) && newTail.startsWith(tail)) {
        return [old.slice(0, removed).join(""), now.slice(0, added).join(""), tail];
      }
    }
  }
  return [old.join(""), now.join(""), ""];
}
