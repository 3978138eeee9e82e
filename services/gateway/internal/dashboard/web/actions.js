// Wake, doze, suspend, close and purge.

import { confirm } from "./dialog.js";
import { byId, onClick } from "./dom.js";
import { groupOf } from "./session.js";

/** @import { Bench } from "./bench.js" */

/** The groups of states in which each action has nothing to do. */
const pointless = {
  wake: ["waking", "running", "closed"],
  doze: ["dozing", "asleep", "failed", "closed"],
  suspend: ["asleep", "failed", "closed"],
  close: ["closed"],
  purge: /** @type {string[]} */ ([]),
};

export class Actions {
  #bench;

  /** @param {Bench} bench */
  constructor(bench) {
    const { name, signal } = (this.#bench = bench);
    /**
     * @param {string} action
     * @param {string} type
     * @param {object} data
     */
    const send = (action, type, data = {}) =>
      bench.act(action, () => bench.ask(type, data), `Asked it to ${action}. Work that was sent earlier goes first.`);

    onClick("wake", signal, () => send("wake", "session.wake", { resume: true }));
    onClick("doze", signal, () => send("doze", "session.suspend", { depth: "doze" }));
    onClick("suspend", signal, () => send("suspend", "session.suspend"));
    onClick("close", signal, async () => {
      const agreed = await confirm({
        title: `Close ${name}?`, action: "Close session", option: "Cancel running work instead of waiting for it",
        text: "This deletes its sandbox, its workspace with every file in it, and its alarms. It cannot be undone.",
      }, signal);
      if (agreed) send("close", "session.close", { force: agreed.option });
    });
    onClick("purge", signal, async () => {
      const agreed = await confirm({
        title: `Purge ${name}?`, action: "Purge session",
        text: "This erases its commands, output and events, and the snapshots that only it uses. It cannot be undone.",
      }, signal);
      if (agreed) send("purge", "session.purge");
    });
  }

  show() {
    const group = groupOf(this.#bench.session.state).id;
    byId("purge").hidden = group !== "closed";
    for (const [action, groups] of Object.entries(pointless)) this.#bench.allow(byId(action), "manage", !groups.includes(group));
  }
}
