/** Every choice of what to look at is in the address, so it can be reloaded and shared. Data never is. */

/** @param {string} name */
export function recall(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name);
}

/**
 * The address's value of `name`, if it is one of `known`.
 * @template {string} T
 * @param {string} name
 * @param {readonly T[]} known
 */
export function recallOneOf(name, known) {
  return known.find((value) => value === recall(name));
}

/** @param {Record<string, string>} values An empty one is removed. */
function addressWith(values) {
  const all = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(values)) {
    if (value) all.set(name, value);
    else all.delete(name);
  }
  return `#${all}`;
}

/**
 * Changes the address in place.
 * @param {Record<string, string>} values
 */
export function remember(values) {
  history.replaceState(null, "", addressWith(values));
}

/**
 * Changes the address as a step that Back undoes.
 * @param {Record<string, string>} values
 */
export function navigate(values) {
  if (addressWith(values) !== addressWith({})) history.pushState(null, "", addressWith(values));
}
