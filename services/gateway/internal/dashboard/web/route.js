// What is on show, kept in the address's fragment so that every view has a link.

const blank = { session: "", tab: "", state: "", label: "", q: "" };

/** @typedef {typeof blank} Route */

const parameters = () => new URLSearchParams(location.hash.slice(1));

/** @returns {Route} */
export function route() {
  return { ...blank, ...Object.fromEntries([...parameters()].filter(([name]) => Object.hasOwn(blank, name))) };
}

/**
 * Changes part of the route. Only a change of session is a step for the back button.
 * @param {Partial<Route>} change
 */
export function go(change) {
  const before = route();
  const after = { ...before, ...change };
  const fragment = new URLSearchParams(Object.entries(after).filter(([, value]) => value)).toString();
  const url = fragment ? `#${fragment}` : location.pathname;
  if (after.session === before.session) history.replaceState(null, "", url);
  else history.pushState(null, "", url);
  dispatchEvent(new Event("hashchange"));
}

/** Takes the token, if any, out of the address. */
export function takeToken() {
  // A plus in a token is not a space.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token !== null) go({});
  return token;
}
