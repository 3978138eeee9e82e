// xterm.js, fitted to the page's content security policy and to output that may be hostile.

import { Terminal } from "./xterm/xterm.mjs";

/** The sixteen colours of a terminal. Screens are dark in both themes, as programs expect. */
export const palette = {
  black: "#8a8ca3", red: "#ff8f96", green: "#5fd9a4", yellow: "#f3c262",
  blue: "#8ab4ff", magenta: "#e6a3ea", cyan: "#6fd6e3", white: "#d5d6e4",
  brightBlack: "#a0a2ba", brightRed: "#ffb0b5", brightGreen: "#8febc2", brightYellow: "#ffd98a",
  brightBlue: "#b0ccff", brightMagenta: "#f2c4f5", brightCyan: "#a1e9f2", brightWhite: "#ffffff",
};

/** The sequences that xterm.js carries out as many times as they say, which could freeze the page. */
const repeaters = "bSTLMIZ";
const maxRepeats = 500;

/** @param {import("./xterm/xterm.mjs").Options} options */
export function createEmulator(options) {
  const terminal = new Terminal({ logLevel: "off", ...options });
  for (const final of repeaters) terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > maxRepeats);
  return terminal;
}

// xterm.js writes style elements and style attributes, and the policy allows neither. Its option
// documentOverride misses some, so the page's own document sends them through the CSS object model.

/** Returns what stands in for a style element. */
function createSheet() {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets.push(sheet);
  const element = document.createElement("template");
  return Object.defineProperties(element, {
    textContent: { set: sheet.replaceSync.bind(sheet) },
    remove: { value: () => (document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet)) },
  });
}

const createElement = document.createElement.bind(document);
document.createElement = /** @param {string} tag */ (tag) => (tag === "style" ? createSheet() : createElement(tag));

HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};
