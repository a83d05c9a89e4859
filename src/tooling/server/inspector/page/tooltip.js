/** Facts about the element that is under the pointer or has the focus. */

/** @import { Child } from "./dom.js" */
import { fill, find, h } from "./dom.js";

/** @typedef {[string, Child | Child[]][]} Facts Those without a value are left out. */

const MARGIN = 8;
const tooltip = find("#tooltip");
/** @type {WeakMap<EventTarget, () => Facts>} */
const described = new WeakMap();
/** @type {Element | undefined} */
let current;

/**
 * @template {Element} E
 * @param {E} element
 * @param {() => Facts} facts
 */
export function describe(element, facts) {
  described.set(element, facts);
  return element;
}

export function hideTooltip() {
  current?.removeAttribute("aria-describedby");
  current = undefined;
  tooltip.hidden = true;
}

/**
 * @param {Element} element
 * @param {PointerEvent} [pointer]
 */
function show(element, pointer) {
  hideTooltip();
  const facts = described.get(element)?.() ?? [];
  const rows = facts.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  const lines = [...element.getClientRects()];
  const line = lines.find((line) => !pointer || line.bottom >= pointer.clientY) ?? lines[0];
  if (rows.length === 0 || !line || line.bottom < 0 || line.top > innerHeight) return;
  fill(tooltip, h("dl", {}, rows));
  tooltip.hidden = false;
  current = element;
  element.setAttribute("aria-describedby", tooltip.id);

  const left = Math.min(pointer?.clientX ?? line.left, innerWidth - tooltip.offsetWidth - MARGIN);
  const fitsBelow = line.bottom + tooltip.offsetHeight + 2 * MARGIN < innerHeight;
  tooltip.style.left = `${Math.max(MARGIN, left)}px`;
  tooltip.style.top = `${fitsBelow ? line.bottom + MARGIN : line.top - tooltip.offsetHeight - MARGIN}px`;
}

/** @param {Event} event */
function follow(event) {
  const element = event.composedPath().find((target) => described.has(target));
  if (!(element instanceof Element)) hideTooltip();
  else if (element !== current) show(element, event instanceof PointerEvent ? event : undefined);
}

/** Moving the focus scrolls, which must not take its tooltip away. */
function afterScroll() {
  if (current && current === document.activeElement) show(current);
  else hideTooltip();
}

export function startTooltips() {
  document.addEventListener("pointermove", follow);
  document.addEventListener("focusin", follow);
  document.addEventListener("scroll", afterScroll, true);
  document.documentElement.addEventListener("pointerleave", hideTooltip);
}
