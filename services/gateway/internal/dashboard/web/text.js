// Turns values into text for people.

// Controls and invisible formatting, except tab, newline and the joiners that scripts and emoji need.
const unseen = /(?![\t\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const formatting = new RegExp(`(?!\\p{Cc})${unseen.source}`, "gu");

/**
 * Spells out the characters by which untrusted text could hide or reorder itself or its neighbours.
 * @param {string} text
 */
export const visible = (text) => text.replaceAll("\r\n", "\n").replace(unseen, spell);

/**
 * Leaves the controls, for a terminal to act on.
 * @param {string} text
 */
export const visibleFormatting = (text) => text.replace(formatting, spell);

/** @param {string} character */
function spell(character) {
  const code = character.codePointAt(0) ?? 0;
  return code < 0x20 ? String.fromCodePoint(0x2400 + code) : `‹U+${code.toString(16).toUpperCase().padStart(4, "0")}›`;
}

/** @param {string} base64 */
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

/**
 * @param {string} text
 * @param {number} limit
 */
export function clip(text, limit) {
  // A mere slice would keep the whole of a long string in memory.
  return text.length > limit ? structuredClone(text.slice(0, limit)) + "…" : text;
}

/** @param {...unknown} parts Those that are empty are left out. */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {number} n */
export const count = (n) => n.toLocaleString("en");

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${count(Math.round((bytes / 1024 ** power) * 10) / 10)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {Record<string, number>} */
const units = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/**
 * Reads a duration of the API, such as 1h30m, as milliseconds.
 * @param {string} text
 */
export function parseDuration(text = "") {
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+)([^\d.]+)/g)) total += Number(amount) * (units[unit] ?? 0);
  return total;
}

/**
 * Writes a duration in its two largest units, rounded down.
 * @param {number} ms
 */
export function duration(ms) {
  for (const [large, small] of ["dh", "hm", "ms"]) {
    if (ms < units[large]) continue;
    const rest = Math.floor((ms % units[large]) / units[small]);
    return count(Math.floor(ms / units[large])) + large + (rest ? ` ${rest}${small}` : "");
  }
  return `${Math.floor(Math.max(ms, 0) / 1000)}s`;
}

/** @param {number} ms How long some work took. */
export const elapsed = (ms) => (ms < 1000 ? `${Math.max(ms, 0)}ms` : ms < 10_000 ? `${Math.floor(ms / 100) / 10}s` : duration(ms));

/** @param {number} share From 0 to 1. It is rounded down, so that nearly all is not called all. */
export const percent = (share) => `${Math.floor(share * 100)}%`;

const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dateFormat = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});

/** @param {number} time */
export const isToday = (time) => new Date(time).toDateString() === new Date().toDateString();

/**
 * Writes a time in the reader's zone, with its date unless that is today.
 * @param {number} time
 */
export function moment(time) {
  if (!Number.isFinite(time)) return "";
  return (isToday(time) ? timeFormat : dateFormat).format(time);
}
