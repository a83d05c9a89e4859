/** Asks for the server's token. */

import { call, Refusal, setToken } from "./api.js";
import { find } from "./dom.js";

const view = find("#sign-in");
const input = find("#token", HTMLInputElement);

/** Ends once the server has accepted a token. */
export async function signIn() {
  view.hidden = false;
  for (;;) {
    setToken(null);
    input.select();
    const fault = await attempt(await submitted());
    find("#token-error").textContent = fault ?? "";
    if (!fault) break;
  }
  input.value = "";
  view.hidden = true;
}

/** @returns {Promise<string>} */
function submitted() {
  return new Promise((resolve) => {
    find("#sign-in form").onsubmit = (event) => {
      event.preventDefault();
      resolve(input.value.trim());
    };
  });
}

/**
 * Returns why `token` did not work.
 * @param {string} token
 */
async function attempt(token) {
  if (!/^[!-~]+$/.test(token)) return "A token is one word of printable ASCII.";
  setToken(token);
  const answer = await call("api/project");
  if (!(answer instanceof Refusal)) return null;
  return answer.code === "unauthorized" ? "That is not the token." : `It could not be checked: ${answer.message}.`;
}
