// The Terminal tab: a shell in the sandbox, connected only when the user asks.

import { messageOf } from "./api.js";
import { byId, onClick, setText } from "./dom.js";
import { createEmulator, palette } from "./emulator.js";
import { groupOf } from "./session.js";
import { FitAddon } from "./xterm/addon-fit.mjs";

/** @import { Bench } from "./bench.js" */
/** @import { Terminal } from "./xterm/xterm.mjs" */

/** With a name, the shell outlives a reload or a dropped connection. */
const name = "dashboard";
const host = byId("terminal");
/** A browser cannot slow a socket down. So of a flood that xterm.js cannot keep up with, it gets only so many of the latest bytes. */
const maxBacklog = 1 << 20;
/** @type {Record<string, string | undefined>} What a phone's keyboard lacks. */
const keys = { Esc: "\x1b", Tab: "\t", "^C": "\x03", "^D": "\x04", "↑": "\x1b[A", "↓": "\x1b[B" };

export class Shell {
  #bench;
  /** @type {Terminal | undefined} */
  #terminal;
  /** @type {WebSocket | undefined} */
  #socket;
  #open = false;
  #status = "";

  /** @param {Bench} bench */
  constructor(bench) {
    const { signal } = (this.#bench = bench);
    for (const id of ["terminal-open", "terminal-again"]) onClick(id, signal, () => this.#connect());
    onClick("terminal-end", signal, () => this.#send(JSON.stringify({ type: "end" })));
    byId("terminal-keys").addEventListener("click", ({ target }) => {
      const key = target instanceof HTMLButtonElement && keys[target.textContent ?? ""];
      if (key) this.#terminal?.input(key);
      this.#terminal?.focus();
    }, { signal });
    // Nothing that xterm.js sends unasked, such as a new size, may wake a session that has gone to sleep.
    bench.listen(({ event: { type, data } }) => {
      if (type !== "dev.lullwake.state" || !this.#open) return;
      if (["dozing", "asleep", "closed"].includes(groupOf(data.state).id)) this.#disconnect(`Disconnected, because the session is ${data.state}.`);
    });
    signal.addEventListener("abort", () => {
      this.#disconnect("");
      this.#terminal?.dispose();
    });
  }

  show() {
    const bench = this.#bench;
    const closed = groupOf(bench.session.state).id === "closed";
    byId("terminal-away").hidden = Boolean(this.#terminal);
    byId("terminal-frame").hidden = !this.#terminal;
    setText(byId("terminal-why"), !bench.may("exec") ? "The token lacks the scope “exec”" : closed ? "This session is closed" : "A shell in the sandbox");
    byId("terminal-offer").hidden = !bench.may("exec") || closed;
    setText(byId("terminal-open"), bench.awake ? "Open a terminal" : "Wake it and open a terminal");
    setText(byId("terminal-again"), bench.awake ? "Connect" : "Wake and connect");
    for (const id of ["terminal-open", "terminal-again"]) bench.allow(byId(id), "exec", !closed);
    byId("terminal-again").hidden = Boolean(this.#socket);
    byId("terminal-end").hidden = !this.#open;
    byId("terminal-status").dataset.tone = this.#open ? "running" : this.#socket ? "waking" : "closed";
    setText(byId("terminal-status"), this.#status);
  }

  #create() {
    const style = getComputedStyle(host);
    const [background, foreground] = ["--screen", "--screen-text"].map((colour) => style.getPropertyValue(colour));
    const terminal = (this.#terminal = createEmulator({
      fontFamily: style.getPropertyValue("--mono"), fontSize: 13, lineHeight: 1.15, scrollback: 5000, minimumContrastRatio: 4.5,
      theme: { ...palette, background, foreground, cursor: foreground, selectionBackground: "#5a55b599" },
    }));
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    this.show();
    terminal.open(host);
    fit.fit();
    const sizes = new ResizeObserver(() => host.checkVisibility() && fit.fit());
    sizes.observe(host);
    this.#bench.signal.addEventListener("abort", () => sizes.disconnect());
    terminal.onData((text) => this.#send(new TextEncoder().encode(text)));
    terminal.onBinary((bytes) => this.#send(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))));
    terminal.onResize(({ rows, cols }) => this.#send(JSON.stringify({ type: "resize", rows, cols })));
    // The shell takes Tab and Esc, so the keyboard needs another way out.
    terminal.attachCustomKeyEventHandler(({ ctrlKey, key }) => {
      if (!ctrlKey || key !== "]") return true;
      byId("terminal-tab").focus();
      return false;
    });
    return terminal;
  }

  #connect() {
    const terminal = this.#terminal ?? this.#create();
    const { rows, cols } = terminal;
    const socket = (this.#socket = this.#bench.api.terminal(this.#bench.name, { name, rows, cols }));
    this.#status = "Connecting…";
    const write = pacedWriter(terminal);
    let farewell = "The connection was lost.";
    socket.addEventListener("message", ({ data }) => {
      if (typeof data !== "string") return write(new Uint8Array(data));
      const { type, exitCode, problem } = JSON.parse(data);
      if (type === "exit") farewell = `The shell has ended${exitCode === undefined ? "" : `, with exit code ${exitCode}`}.`;
      if (type === "error") farewell = `Disconnected: ${messageOf(problem.detail)}`;
      if (type !== "open") return;
      // What it has printed so far comes again.
      terminal.reset();
      [this.#open, this.#status] = [true, "Connected"];
      if (terminal.rows !== rows || terminal.cols !== cols) this.#send(JSON.stringify({ type: "resize", rows: terminal.rows, cols: terminal.cols }));
      this.#bench.changed();
    });
    socket.addEventListener("close", () => this.#socket === socket && this.#disconnect(farewell));
    this.show();
    terminal.focus();
  }

  /** @param {string | Uint8Array<ArrayBuffer>} message */
  #send(message) {
    if (this.#open) this.#socket?.send(message);
  }

  /** @param {string} status */
  #disconnect(status) {
    this.#socket?.close();
    [this.#socket, this.#open, this.#status] = [undefined, false, status];
    this.#bench.changed();
  }
}

/** @param {Terminal} terminal */
function pacedWriter(terminal) {
  /** @type {Uint8Array[]} The first is being written. */
  const backlog = [];
  let waiting = 0;
  const writeFirst = () => terminal.write(backlog[0], () => {
    waiting -= backlog.shift()?.length ?? 0;
    if (backlog.length > 0) writeFirst();
  });
  return /** @param {Uint8Array} bytes */ (bytes) => {
    waiting += bytes.length;
    if (backlog.push(bytes) === 1) writeFirst();
    while (waiting > maxBacklog && backlog.length > 2) waiting -= backlog.splice(1, 1)[0].length;
  };
}
