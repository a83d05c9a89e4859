/** The view, the prompt and the fixture are in the address, so it can be reloaded and shared. Data never is. */

/** @param {string} name */
export function recall(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name);
}

/** @param {Record<string, string>} values An empty one is removed. */
export function remember(values) {
  const all = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(values)) {
    if (value) all.set(name, value);
    else all.delete(name);
  }
  history.replaceState(null, "", `#${all}`);
}
