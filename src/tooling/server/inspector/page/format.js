/** Numbers, times and text, for reading. */

import { h } from "./dom.js";

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return share > 0 && share < 1 ? "<1%" : `${Math.round(share)}%`;
}

/**
 * A share as a CSS length.
 * @param {number} part
 * @param {number} whole
 */
export function width(part, whole) {
  return `${Math.min(100, whole > 0 ? (100 * part) / whole : 0)}%`;
}

/**
 * Small sums keep two figures, as a request may cost less than a cent.
 * @param {number | null} dollars
 */
export function money(dollars) {
  if (dollars === null) return "no price";
  const digits = dollars !== 0 && Math.abs(dollars) < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return dollars.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/**
 * In the browser's own zone.
 * @param {string | number} time
 */
export function moment(time) {
  const style = /** @type {const} */ ({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  return new Date(time).toLocaleString("en", { ...style, hourCycle: "h23" });
}

const UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 });

/**
 * In its largest unit, rounded down.
 * @param {number} millis
 */
export function duration(millis) {
  const [unit, size] = UNITS.find(([, size]) => millis >= size) ?? ["ms", 1];
  return `${Math.floor(millis / size)}${unit}`;
}

/** Controls, and characters that take no room or that reorder text. Joiners are left to their scripts and emoji. */
const UNSEEN = /((?![\n\t\u200c\u200d]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;

/**
 * The exact text, with a label on each character that would not be seen.
 * @param {string} text
 */
export function visible(text) {
  return text.split(UNSEEN).map((piece, index) => {
    if (index % 2 === 0) return piece;
    const code = (piece.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
    return h("span", { class: "unseen", "data-code": `U+${code}` }, piece);
  });
}
