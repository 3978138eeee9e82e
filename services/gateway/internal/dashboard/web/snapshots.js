// The Snapshots tab: those of the session, to take, roll back to, fork from and delete.

import { eventOf, succeeded } from "./bench.js";
import { confirm } from "./dialog.js";
import { button, byId, el, onSubmit, setChildren, setText } from "./dom.js";
import { Polled } from "./polled.js";
import { go } from "./route.js";
import { groupOf } from "./session.js";
import { counted, joined, moment, size, visible } from "./text.js";

/** @import { Bench } from "./bench.js" */

/** @typedef {{id: string, name?: string, createdAt: string, expiresAt?: string, size: number, files: number}} Snapshot */

const nameField = byId("snapshot-name", HTMLInputElement);

/** @param {Snapshot} snapshot */
const titleOf = ({ id, name }) => visible(name ?? id.slice(0, 13));

export class Snapshots {
  #bench;
  #list;

  /** @param {Bench} bench */
  constructor(bench) {
    const { api, name, signal } = (this.#bench = bench);
    this.#list = new Polled(() => api.snapshots(name, signal), bench.changed, 10_000);
    bench.listen(({ event }) => event.type === "dev.lullwake.result" && event.data.snapshot && this.#list.expire());
    nameField.value = "";
    onSubmit("snapshot-form", signal, () => bench.act("take a snapshot", async () => {
      await bench.ask("snapshot.create", { name: nameField.value || undefined });
      nameField.value = "";
    }));
  }

  show() {
    const bench = this.#bench;
    const open = groupOf(bench.session.state).id !== "closed";
    this.#list.update();
    const { value, problem } = this.#list;
    setText(byId("snapshot-take"), bench.awake || !open ? "Take a snapshot" : "Wake and take one");
    bench.allow(byId("snapshot-take"), "manage", open);
    const snapshots = value?.toSorted((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt)) ?? [];
    setChildren(byId("snapshots"), snapshots, ({ id }) => id, (snapshot) => this.#createRow(snapshot), (row) => {
      const [rollBack, fork, remove] = row.querySelectorAll("button");
      bench.allow(rollBack, "manage", open);
      bench.allow(fork, "manage", !bench.grant.session);
      bench.allow(remove, "manage");
    });
    setText(byId("snapshots-note"), problem ? `Could not list them: ${problem}` : !value ? "Loading…"
      : value.length === 0 ? "No snapshots yet. One keeps the workspace as it is now, to roll back to or to fork new sessions from." : "");
  }

  /** @param {Snapshot} snapshot */
  #createRow(snapshot) {
    const { id, createdAt, expiresAt, files, size: bytes } = snapshot;
    const title = titleOf(snapshot);
    const facts = joined(moment(Date.parse(createdAt)), counted(files, "file"), size(bytes), expiresAt && `until ${moment(Date.parse(expiresAt))}`);
    return el("li", {},
      el("div", { class: "clip" }, el("b", { title: id }, title), el("p", { class: "clip caption" }, facts)),
      el("div", { class: "actions" },
        button("Roll back…", () => this.#rollBack(snapshot), { "aria-label": `Roll back to ${title}` }),
        button("Fork…", () => this.#fork(snapshot), { "aria-label": `Fork from ${title}` }),
        button("Delete…", () => this.#remove(snapshot), { class: "danger", "aria-label": `Delete ${title}` })));
  }

  /** @param {Snapshot} snapshot */
  async #rollBack(snapshot) {
    const bench = this.#bench;
    const agreed = await confirm({
      title: `Roll back to ${titleOf(snapshot)}?`, action: "Roll back",
      text: "Once earlier work is done, the session's processes end, and every change to its workspace since then is lost.",
    }, bench.signal);
    if (!agreed) return;
    await bench.act("roll back", async () => {
      await bench.ask("snapshot.restore", { snapshot: snapshot.id });
      return `Rolled back to ${titleOf(snapshot)}.`;
    });
  }

  /** @param {Snapshot} snapshot */
  async #fork(snapshot) {
    const { api, name, signal } = this.#bench;
    const agreed = await confirm({
      title: `Fork from ${titleOf(snapshot)}`, action: "Fork", name: `${name.slice(0, 120)}-fork`,
      text: "The new session starts with a copy of the snapshot's files and variables.",
    }, signal);
    if (!agreed) return;
    await this.#bench.act("fork", async () => {
      const answer = await api.send(agreed.name, eventOf("session.open", { from: snapshot.id }), "20s");
      if (answer.data) succeeded(answer.data);
      if (!signal.aborted) go({ session: agreed.name, tab: "" });
    });
  }

  /** @param {Snapshot} snapshot */
  async #remove(snapshot) {
    const { api, signal } = this.#bench;
    const agreed = await confirm({
      title: `Delete ${titleOf(snapshot)}?`, action: "Delete snapshot", text: "It cannot be undone. Sessions that were forked from it keep their files.",
    }, signal);
    if (agreed) await this.#bench.act("delete the snapshot", () => api.deleteSnapshot(snapshot.id).then(() => this.#list.expire()));
  }
}
