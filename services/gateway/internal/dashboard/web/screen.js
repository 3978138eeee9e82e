// Output as a terminal would show it. xterm.js interprets it, and its cells become plain text nodes.

import { el } from "./dom.js";
import { createEmulator, palette } from "./emulator.js";
import { Follower, isSelected } from "./scroll.js";
import { visibleFormatting } from "./text.js";

/** @import { IBufferCell, IBufferLine, IMarker } from "./xterm/xterm.mjs" */

/** @typedef {{text: string, style: string}} Run */

const [cols, rows, scrollback] = [200, 50, 2000];
/** Of a flood, no more than the end can be shown. */
const maxUnread = 200_000;
/** xterm.js lets the page run only between writes. */
const writeSize = 4096;
const colours = Object.values(palette);

export class Screen {
  element = el("pre", { class: "screen", tabindex: "0", hidden: "" });
  /** Whether some of the start is not shown. */
  cut = false;

  #terminal = createEmulator({ cols, rows, scrollback, convertEol: true });
  #follower = new Follower(this.element);
  #changed;
  #unread = "";
  #reading = false;
  #stale = false;
  /** @type {{node: HTMLElement, content: string}[]} One for each line of the terminal's buffer. */
  #lines = [];
  /** @type {{marker?: IMarker, line: number, settled: number}} Shows how many lines have gone since the last drawing. */
  #mark = { line: 0, settled: 0 };

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
  }

  /** Whether all that was written is on show. */
  get drawn() {
    return !this.#unread && !this.#reading && !this.#stale;
  }

  /** @param {string} text */
  write(text) {
    this.#unread += text;
    if (this.#unread.length > maxUnread) this.restart(this.#unread.slice(-maxUnread));
    if (!this.#reading) this.#read();
  }

  /** @param {string} text Takes the place of all that came before. */
  restart(text = "") {
    this.#unread = `\x1bc${text}`;
    this.cut = true;
  }

  #read() {
    const text = visibleFormatting(this.#unread);
    this.#unread = "";
    if (!(this.#reading = text !== "")) return;
    for (let at = 0; at < text.length; at += writeSize) this.#terminal.write(text.slice(at, at + writeSize));
    this.#terminal.write("", () => {
      this.#stale = true;
      this.#changed();
      this.#read();
    });
  }

  draw() {
    if (this.#stale) this.#follower.around((held) => this.#drawLines(held));
  }

  /** @param {boolean} held */
  #drawLines(held) {
    const buffer = this.#terminal.buffer.active;
    const { marker, line, settled } = this.#mark;
    const tracked = marker && !marker.isDisposed && marker.line <= line && buffer.type === "normal";
    const gone = tracked ? line - marker.line : 0;
    if (held && (gone > 0 || (!tracked && this.#lines.length > 0))) return;
    for (const { node } of this.#lines.splice(0, gone)) node.remove();

    let end = buffer.length;
    while (end > 0 && !buffer.getLine(end - 1)?.translateToString(true)) end--;
    this.#stale = false;
    // What has scrolled out of the terminal's own window cannot change.
    let fixed = buffer.baseY;
    for (let y = tracked ? Math.min(Math.max(settled - gone, 0), this.#lines.length) : 0; y < end; y++) {
      if (this.#drawLine(y, /** @type {IBufferLine} */ (buffer.getLine(y)))) continue;
      this.#stale = true;
      fixed = Math.min(fixed, y);
    }
    for (const { node } of this.#lines.splice(end)) node.remove();

    marker?.dispose();
    const next = this.#terminal.registerMarker();
    this.#mark = { marker: next, line: next?.line ?? 0, settled: fixed };
    this.cut ||= buffer.baseY === scrollback;
    this.element.hidden = end === 0;
  }

  /**
   * Reports whether the line is up to date. One that is selected is left as it is.
   * @param {number} y
   * @param {IBufferLine} line
   */
  #drawLine(y, line) {
    const runs = runsOf(line);
    if (y > 0 && !line.isWrapped) runs.unshift({ text: "\n", style: "" });
    const content = JSON.stringify(runs);
    const shown = (this.#lines[y] ??= { node: this.element.appendChild(el("span", {})), content: "" });
    if (shown.content === content) return true;
    if (shown.content && isSelected(shown.node)) return false;
    shown.content = content;
    shown.node.replaceChildren(...runs.map(({ text, style }) => {
      if (!style) return text;
      const span = el("span", {}, text);
      span.style.cssText = style;
      return span;
    }));
    return true;
  }

  /** Frees the terminal. What is on show stays. */
  end() {
    this.#terminal.dispose();
  }
}

/** @param {IBufferLine} line */
function runsOf(line) {
  /** @type {Run[]} */
  const runs = [];
  let cell;
  for (let x = 0, left = line.translateToString(true).length; left > 0 && (cell = line.getCell(x, cell)); x += cell.getWidth() || 1) {
    const [text, style] = [cell.getChars() || " ", styleOf(cell)];
    const last = runs.at(-1);
    if (last?.style === style) last.text += text;
    else runs.push({ text, style });
    left -= text.length;
  }
  return runs;
}

/**
 * Only numbers from the sandbox go into it. Text that asks to be concealed is shown.
 * @param {IBufferCell} cell
 */
function styleOf(cell) {
  if (cell.isAttributeDefault()) return "";
  let ink = cell.isFgDefault() ? "" : colour(cell.getFgColor(), cell.isFgRGB());
  let paper = cell.isBgDefault() ? "" : colour(cell.getBgColor(), cell.isBgRGB());
  if (cell.isInverse()) [ink, paper] = [paper, ink || "var(--screen-text)"];
  // The palette is for a dark ground, so on one of its own colours only the ground can be read.
  if (cell.isInverse() || (cell.isBgPalette() && cell.getBgColor() < colours.length)) ink = "var(--screen)";
  return [
    ink && `color:${ink}`, paper && `background:${paper}`, cell.isBold() && "font-weight:700", cell.isDim() && "opacity:.7",
    cell.isItalic() && "font-style:italic", cell.isUnderline() && "text-decoration:underline", cell.isStrikethrough() && "text-decoration:line-through",
  ].filter(Boolean).join(";");
}

/**
 * @param {number} n
 * @param {boolean} isRGB Otherwise it is one of xterm's 256: the palette, a cube of 6 by 6 by 6, and then greys.
 */
function colour(n, isRGB) {
  if (isRGB) return `#${n.toString(16).padStart(6, "0")}`;
  if (n < colours.length) return colours[n];
  const levels = [36, 6, 1].map((place) => (n >= 232 ? 8 + 10 * (n - 232) : [0, 95, 135, 175, 215, 255][Math.floor((n - 16) / place) % 6]));
  return `rgb(${levels})`;
}
