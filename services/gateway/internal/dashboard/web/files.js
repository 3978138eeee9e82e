// The Files tab: the workspace, folder by folder, with upload and download.

import { Refusal, messageOf } from "./api.js";
import { promptly } from "./bench.js";
import { confirm } from "./dialog.js";
import { button, byId, el, onClick, save, setChildren, setText } from "./dom.js";
import { Glance, obstacle } from "./glance.js";
import { groupOf } from "./session.js";
import { bytesOf, clip, count, counted, moment, size, visible } from "./text.js";

/** @import { Bench } from "./bench.js" */

/** @typedef {{name: string, type: string, size: number, modified: string, target?: string}} Entry */

const picker = byId("picker", HTMLInputElement);
const viewer = byId("viewer", HTMLDialogElement);
const maxRows = 1000;
const maxViewed = 64 << 10;

export class Files {
  #bench;
  /** @type {string[]} */
  #folders = [];
  /** @type {Glance<{entries?: Entry[], truncated?: boolean}>} */
  #listing;
  /** @type {Entry[]} */
  #entries = [];
  /** @type {unknown} */
  #sorted;

  /** @param {Bench} bench */
  constructor(bench) {
    const { signal } = (this.#bench = bench);
    this.#listing = new Glance(bench, (passive) => promptly((queue) => bench.ask("file.list", { path: this.#path(), queue }, passive)));
    onClick("files-wake", signal, () => bench.act("wake", async () => {
      await this.#listing.refresh(false);
      if (this.#listing.problem && !bench.awake) throw new Error(this.#listing.problem);
    }));
    onClick("files-refresh", signal, () => this.#listing.refresh());
    onClick("upload", signal, () => picker.click());
    picker.addEventListener("change", () => {
      this.#upload([...(picker.files ?? [])]);
      picker.value = "";
    }, { signal });
    byId("files-browser").addEventListener("dragover", (event) => event.preventDefault(), { signal });
    byId("files-browser").addEventListener("drop", (event) => {
      event.preventDefault();
      const items = [...(event.dataTransfer?.items ?? [])];
      if (items.some((item) => item.webkitGetAsEntry()?.isDirectory)) bench.notify({ tone: "failed", text: "Could not upload a folder: drop its files, or use lullwake cp." });
      else this.#upload([...(event.dataTransfer?.files ?? [])]);
    }, { signal });
    signal.addEventListener("abort", () => {
      viewer.close();
      for (const id of ["viewer-title", "viewer-text"]) setText(byId(id), "");
    });
  }

  /** What is done in a terminal causes no event. */
  revisit() {
    this.#listing.expire();
  }

  /**
   * The dot keeps a name such as ~ from meaning anything else.
   * @param {...string} names
   */
  #path(...names) {
    return [".", ...this.#folders, ...names].join("/");
  }

  show() {
    const bench = this.#bench;
    const why = obstacle(bench, "files");
    byId("files-browser").hidden = Boolean(why);
    byId("files-away").hidden = !why;
    setText(byId("files-why"), why);
    byId("files-offer").hidden = !bench.may("files") || ["closed", "waking"].includes(groupOf(bench.session.state).id);
    for (const id of ["files-wake", "files-refresh", "upload"]) bench.allow(byId(id), "files");
    if (why) return;

    this.#listing.update();
    const { value, problem } = this.#listing;
    if (this.#sorted !== value) {
      this.#sorted = value;
      this.#entries = (value?.entries ?? []).toSorted((a, b) => Number(b.type === "dir") - Number(a.type === "dir") || a.name.localeCompare(b.name));
    }
    const crumbs = ["Workspace", ...this.#folders].map((name, depth) => ({ name, depth }));
    setChildren(byId("crumbs"), crumbs, ({ name, depth }) => `${depth} ${name}`,
      ({ name, depth }) => button(visible(name), () => this.#enter(this.#folders.slice(0, depth)), { class: "quiet clip" }));
    const shown = this.#entries.slice(0, maxRows);
    setChildren(byId("files"), shown, ({ name, type }) => `${type} ${this.#path(name)}`, (entry) => this.#createRow(entry), (row, entry) => {
      setText(row.children[1], entry.type === "file" ? size(entry.size) : "");
      setText(row.children[2], moment(Date.parse(entry.modified)));
    });
    setText(byId("files-note"), problem ? `Could not list the folder: ${problem}` : !value ? "Loading…"
      : shown.length === 0 ? "This folder is empty. Drop files here to upload them."
      : value.truncated || shown.length < this.#entries.length ? `Only ${count(shown.length)} of its entries are shown.` : "");
  }

  /** @param {Entry} entry */
  #createRow(entry) {
    const { name, type, target } = entry;
    const label = visible(name) + (type === "dir" ? "/" : "");
    return el("tr", {},
      el("td", { class: "wide" }, el("div", { class: `entry ${type === "dir" ? "folder" : ""}` },
        button(label, () => this.#open(entry), { class: "link clip" }), target ? el("span", { class: "clip caption" }, `→ ${visible(target)}`) : "")),
      el("td", { class: "number muted" }), el("td", { class: "number muted spare" }),
      el("td", { class: "number" }, button("Download", () => this.#download(entry), { class: "link", "aria-label": `Download ${label}` })));
  }

  /** @param {string[]} folders */
  #enter(folders) {
    [this.#folders, this.#listing.value, this.#listing.problem] = [folders, undefined, ""];
    this.#listing.refresh();
    this.show();
    // The button that was pressed may be gone.
    /** @type {HTMLElement} */ (byId("crumbs").lastElementChild).focus();
  }

  /** @param {Entry} entry */
  #open({ name, type }) {
    const folders = [...this.#folders, name];
    if (type === "dir") return this.#enter(folders);
    return this.#bench.act(`open ${visible(name)}`, async () => {
      const path = this.#path(name);
      // A link to a folder shows itself only when it is followed.
      const file = await promptly((queue) => this.#bench.ask("file.read", { path, length: maxViewed, queue }, true))
        .catch((error) => (error?.code === "is_directory" ? this.#enter(folders) : Promise.reject(error)));
      if (!file) return;
      const text = file.text ?? (file.size > maxViewed ? textOf(file.base64) : undefined);
      setText(byId("viewer-title"), visible(name));
      setText(byId("viewer-text"), visible(text ?? ""));
      setText(byId("viewer-note"), text === undefined ? `${size(file.size)}, not text. Download it to open it.`
        : file.size > maxViewed ? `The first ${size(maxViewed)} of ${size(file.size)}` : size(file.size));
      viewer.showModal();
      byId("viewer-text").scrollTo(0, 0);
    });
  }

  /** @param {Entry} entry */
  #download({ name, type }) {
    const { api, name: session } = this.#bench;
    const [path, archive] = [this.#path(name), type === "dir"];
    return this.#bench.act(`download ${visible(name)}`, async () => {
      save([await promptly((queue) => api.readFile(session, { path, archive, queue }))], archive ? `${name}.tar` : name);
    }, `Downloading ${visible(name)}…`);
  }

  /** @param {File[]} files */
  async #upload(files) {
    const bench = this.#bench;
    const folder = this.#path();
    /** @type {Promise<undefined>} Answers come by the session's stream, which ends with its view. */
    const gone = new Promise((resolve) => bench.signal.addEventListener("abort", () => resolve(undefined)));
    let replaceAll = false;
    for (const [i, file] of files.entries()) {
      const [name, path, left] = [visible(file.name), `${folder}/${file.name}`, files.length - i - 1];
      let stored = false;
      await bench.act(`upload ${name}`, async () => {
        const risk = replaceAll ? "" : await Promise.race([gone, this.#riskAt(path)]);
        if (risk === undefined) return;
        if (risk) {
          const agreed = await confirm({
            title: `Replace ${clip(name, 100)}?`, action: "Replace", text: risk,
            option: left > 0 ? `Do not ask about the ${counted(left, "file")} after it` : undefined,
          }, bench.signal);
          if (!agreed) return i > 0 ? `Uploaded ${i} of ${counted(files.length, "file")}.` : undefined;
          replaceAll = agreed.option;
        }
        await promptly((queue) => bench.api.writeFile(bench.name, { path, queue }, file));
        stored = true;
        if (left === 0) return `Uploaded ${i === 0 ? name : counted(files.length, "file")}.`;
      }, `Uploading ${name}, ${size(file.size)}…`);
      if (stored) continue;
      if (bench.signal.aborted) tellUnsent(`You left ${bench.name} with ${i} of ${counted(files.length, "file")} uploaded. The upload stopped at ${clip(name, 100)}.`);
      return;
    }
  }

  /**
   * Says what a write would put at risk, if anything. The listing cannot tell: it may be partial or out of date.
   * @param {string} path
   */
  async #riskAt(path) {
    try {
      await promptly((queue) => this.#bench.ask("file.stat", { path, queue }, this.#bench.awake));
      return "This folder already has something of that name.";
    } catch (error) {
      if (error instanceof Refusal && error.code === "not_found") return "";
      return `Could not tell whether this folder already has it: ${messageOf(error)}`;
    }
  }
}

/** @param {string} text Stays until it is dismissed, whatever is on show. */
function tellUnsent(text) {
  byId("unsent").hidden = false;
  byId("unsent-text").append(el("p", {}, text));
}

/** @param {string} base64 The start of a file, which may end within a character. */
function textOf(base64) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytesOf(base64), { stream: true });
  } catch {
    return undefined;
  }
}

byId("viewer-close").addEventListener("click", () => viewer.close());
byId("unsent-dismiss").addEventListener("click", () => {
  byId("unsent").hidden = true;
  byId("unsent-text").replaceChildren();
});
