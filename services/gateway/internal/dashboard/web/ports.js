// The Ports tab: opens a server of the sandbox in a window of its own, and keeps the links that last.

import { confirm } from "./dialog.js";
import { button, byId, el, onClick, onSubmit, setChildren, setText } from "./dom.js";
import { Polled } from "./polled.js";
import { groupOf } from "./session.js";
import { joined, moment, visible } from "./text.js";

/** @import { Bench } from "./bench.js" */

/** @typedef {{id?: string, url?: string, name?: string, port: number, path?: string, createdAt?: string, expiresAt?: string}} PortLink */

const port = byId("port", HTMLInputElement);
const path = byId("port-path", HTMLInputElement);
const localhost = byId("port-localhost", HTMLInputElement);
const anchor = byId("port-link", HTMLAnchorElement);

export class Ports {
  #bench;
  #links;

  /** @param {Bench} bench */
  constructor(bench) {
    const { api, name, signal } = (this.#bench = bench);
    this.#links = new Polled(() => api.links(name, signal), bench.changed, 10_000);
    byId("port-made").hidden = true;
    // A page that is reached by plain HTTP has no clipboard.
    byId("port-copy").hidden = !isSecureContext;
    onClick("port-copy", signal, () => bench.act("copy the link", () => navigator.clipboard.writeText(anchor.href).then(() => "Copied the link.")));
    onSubmit("port-form", signal, (submitter) => bench.act(`make a link to port ${port.value}`, async () => {
      const lasting = submitter === byId("port-share");
      const { url = "" } = await api.makeLink(name, { port: port.valueAsNumber, path: path.value || "/", localhost: localhost.checked, lasting: lasting || undefined });
      if (signal.aborted) return;
      // It stays on the page, for sharing and for a browser that blocks the window.
      anchor.href = anchor.textContent = url;
      setText(byId("port-terms"), lasting ? "Whoever has this link reaches the port, until it is revoked:" : "If no window has opened, follow this link within two minutes:");
      byId("port-made").hidden = false;
      if (lasting) this.#links.expire();
      else open(url, "_blank", "noopener,noreferrer");
    }));
  }

  show() {
    const bench = this.#bench;
    for (const id of ["port-open", "port-share"]) bench.allow(byId(id), "ports", groupOf(bench.session.state).id !== "closed");
    if (bench.may("ports")) this.#links.update();
    const { value = [], problem } = this.#links;
    setChildren(byId("links"), value, ({ id }) => String(id), (link) => this.#createRow(link));
    setText(byId("ports-note"), !bench.may("ports") ? "The token lacks the scope “ports”." : problem ? `Could not list the lasting links: ${problem}`
      : value.length === 0 ? "A server in the sandbox opens on an origin of its own. A visit wakes the session." : "");
  }

  /** @param {PortLink} link */
  #createRow({ id = "", name, port, createdAt, expiresAt }) {
    const { api, name: session, signal } = this.#bench;
    const title = visible(joined(name, `Port ${port}`));
    const revoke = async () => {
      if (!(await confirm({ title: "Revoke this link?", action: "Revoke", text: `Whoever has it can no longer reach port ${port}.` }, signal))) return;
      await this.#bench.act("revoke the link", () => api.revokeLink(session, id).then(() => this.#links.expire()));
      byId("port-made").hidden = true;
    };
    return el("li", {},
      el("div", { class: "clip" }, el("b", {}, title), el("p", { class: "clip caption" },
        joined(`Shared ${moment(Date.parse(createdAt ?? ""))}`, expiresAt ? `until ${moment(Date.parse(expiresAt))}` : "until it is revoked"))),
      el("div", { class: "actions" }, button("Revoke…", revoke, { class: "danger", "aria-label": `Revoke ${title}` })));
  }
}
