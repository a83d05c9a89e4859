/**
 * Calls the server. The token goes in a header and is kept in this tab's storage. A cookie would also be sent to
 * every other port of the host, and an address ends up in histories and logs.
 */

const TOKEN = "promptplan-token";
/** The server keeps each tab's previews apart by this number. */
export const [TAB] = crypto.getRandomValues(new Uint32Array(1));

/** An answer that is not a success, or none at all. */
export class Refusal extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/**
 * Gets `path`, or posts `body` to it. Paths are relative, so the page works under a proxy's prefix.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<T | Refusal>}
 */
export async function call(path, body, signal) {
  const token = sessionStorage.getItem(TOKEN);
  try {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: token ? { authorization: `Bearer ${token}` } : {},
      body: body ? JSON.stringify(body) : null,
      redirect: "error",
      signal,
    });
    const answer = await response.json();
    return response.ok ? answer : new Refusal(answer.error.code, answer.error.message);
  } catch {
    return new Refusal("unreachable", "the server does not answer");
  }
}
