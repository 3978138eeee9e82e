// Keeps a stream connected, and knows whether what it gave is still true.

import { messageOf } from "./api.js";

/**
 * @typedef {object} Link
 * @property {boolean} live
 * @property {string} problem Why the last attempt ended, if it failed.
 * @property {(_?: void) => void} [retryNow] Cuts short the wait for the next attempt.
 */

/** A browser opens only six connections to a server, so a tab that stays hidden gives its own up. */
const hiddenGrace = 10_000;

/**
 * Calls connect again and again until signal aborts. It calls ready once it has caught up, and
 * returns only when its stream ends.
 * @param {Link} link
 * @param {AbortSignal} signal
 * @param {() => void} changed
 * @param {(attempt: AbortSignal, ready: () => void) => Promise<unknown>} connect
 */
export async function keepConnected(link, signal, changed, connect) {
  for (let delay = 250; !signal.aborted; delay = Math.min(delay * 2, 5000)) {
    if (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true, signal }));
    const ending = new AbortController();
    const attempt = AbortSignal.any([signal, ending.signal]);
    const began = Date.now();
    let timer = 0;
    document.addEventListener("visibilitychange", () => {
      clearTimeout(timer);
      if (document.hidden) timer = setTimeout(() => ending.abort(), hiddenGrace);
    }, { signal: attempt });

    const problem = await connect(attempt, () => {
      if (attempt.aborted) return;
      Object.assign(link, { live: true, problem: "" });
      changed();
    }).then(() => "the gateway ended the stream", messageOf);
    if (link.live && Date.now() - began > 5000) delay = 250;
    Object.assign(link, { live: false, problem: attempt.aborted ? "" : problem });
    ending.abort();
    changed();
    await Promise.race([sleep(delay * (0.5 + Math.random())), new Promise((retry) => (link.retryNow = retry))]);
  }
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
