// Gets a token, from the address, this tab's storage or the user, and runs the page with it.

import { Api } from "./api.js";
import { run } from "./app.js";
import { byId, setText } from "./dom.js";
import { takeToken } from "./route.js";

const field = byId("token", HTMLInputElement);

/** Keeps the token across reloads of this tab, unless the browser forbids storage. */
function storage() {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

/** @type {AbortController | undefined} */
let running;

/** @param {string} token */
function signIn(token) {
  if (!/^[!-~]+$/.test(token)) return askForToken("That is not a token: one has only printable ASCII characters, and no spaces.");
  running?.abort();
  const { signal } = (running = new AbortController());
  storage()?.setItem("token", token);
  showSignedIn(true);
  run(new Api(token, (why) => signal.aborted || askForToken(`The gateway refused the token: ${why}`)), signal);
}

/** @param {string} problem */
function askForToken(problem) {
  running?.abort();
  storage()?.removeItem("token");
  showSignedIn(false);
  setText(byId("sign-in-problem"), problem);
  setText(byId("tenant"), "");
  document.title = "Lullwake";
  field.focus();
}

/** @param {boolean} signedIn */
function showSignedIn(signedIn) {
  for (const id of ["app", "connection", "sign-out"]) byId(id).hidden = !signedIn;
  byId("show-usage").hidden = true;
  byId("sign-in").hidden = signedIn;
  field.value = "";
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(field.value.trim());
});
byId("sign-out").addEventListener("click", () => {
  askForToken("");
  location.reload(); // Drops what the page still holds of the sessions.
});
addEventListener("hashchange", () => {
  const token = takeToken();
  if (token) signIn(token);
});

const token = takeToken() || storage()?.getItem("token");
if (token) signIn(token);
else askForToken("");
