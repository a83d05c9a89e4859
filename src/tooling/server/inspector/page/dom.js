/** Builds elements. Strings only ever become text nodes, so no data can be read as markup. */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  // One at a time, as a long prompt has more children than a call has room for arguments.
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * Replaces what an element holds. The focus goes back to the control with the same `data-key`.
 * @param {HTMLElement} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && focused !== element && element.contains(focused);
  const { scrollTop } = element;
  element.replaceChildren();
  build(element, {}, children).scrollTop = scrollTop;
  if (!hadFocus) return;
  const twin = focused.dataset.key && element.querySelector(`[data-key="${CSS.escape(focused.dataset.key)}"]`);
  (twin instanceof HTMLElement ? twin : element).focus({ preventScroll: true });
}

/**
 * An element of the page's own markup.
 * @template {HTMLElement} E
 * @param {string} selector
 * @param {new () => E} [type]
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`the page lacks \`${selector}\``);
  return /** @type {E} */ (element);
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {Attributes} [attributes]
 */
export function button(label, action, attributes = {}) {
  const element = h("button", { type: "button", "data-key": label, ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

/**
 * Sets styles by script, as the content security policy forbids the attribute.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, string>} styles
 */
export function styled(element, styles) {
  for (const [name, value] of Object.entries(styles)) element.style.setProperty(name, value);
  return element;
}

/**
 * A message of the server's, with what it has in backticks as code.
 * @param {string} message
 */
export function prose(message) {
  return message.split(/`([^`]+)`/).map((text, index) => (index % 2 ? h("code", {}, text) : text));
}

/**
 * @param {string} title
 * @param {string} advice
 */
export function empty(title, advice) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, prose(advice)));
}

/** The keys of the disclosures that are open, which they stay when they are drawn again. */
const opened = new Set();

/**
 * @param {string} key
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children The first is its `summary`.
 */
export function disclosure(key, attributes, ...children) {
  const details = h("details", { ...attributes, open: opened.has(key) }, ...children);
  details.addEventListener("toggle", () => (details.open ? opened.add(key) : opened.delete(key)));
  return details;
}

/**
 * A button that gives way to more content.
 * @param {string} label
 * @param {() => (Node | string)[]} more
 */
export function fold(label, more) {
  const unfold = () => {
    const panel = element.parentElement?.closest("[tabindex]");
    const content = document.createDocumentFragment();
    for (const child of more()) content.append(child);
    element.replaceWith(content);
    if (panel instanceof HTMLElement) panel.focus({ preventScroll: true });
  };
  const element = button(label, unfold, { class: "fold" });
  return element;
}
