// Wake, doze, suspend and close, and what came of them.

import { messageOf } from "./api.js";
import { byId, setText } from "./dom.js";
import { workName } from "./entry.js";
import { groupOf } from "./session.js";
import { joined } from "./text.js";

/** @import { Api } from "./api.js" */
/** @import { Journal } from "./journal.js" */
/** @import { Session } from "./session.js" */

const source = "/lullwake/dashboard";
const dialog = byId("confirm", HTMLDialogElement);
const force = byId("force", HTMLInputElement);

/** The groups of states in which each action has nothing to do. */
const pointless = {
  wake: ["waking", "running", "closed"],
  doze: ["dozing", "asleep", "failed", "closed"],
  suspend: ["asleep", "failed", "closed"],
  close: ["closed"],
};

/** @typedef {keyof typeof pointless} Action */

/** The buttons of one session, which work until signal aborts. */
export class Actions {
  /** @type {{action: Action, work: string, problem: string} | undefined} */
  #last;

  /**
   * @param {Api} api
   * @param {string} name
   * @param {AbortSignal} signal
   * @param {() => void} changed
   */
  constructor(api, name, signal, changed) {
    /**
     * @param {Action} action
     * @param {object} data
     */
    const send = async (action, data = {}) => {
      // randomUUID is missing where the gateway is reached by plain HTTP.
      const id = `${action}-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
      const sent = (this.#last = { action, work: workName(source, id), problem: "" });
      const type = `dev.lullwake.session.${action === "doze" ? "suspend" : action}`;
      changed();
      try {
        await api.send(name, { specversion: "1.0", id, source, type, data });
      } catch (error) {
        sent.problem = messageOf(error);
        changed();
      }
    };
    /**
     * @param {string} id
     * @param {() => void} act
     */
    const on = (id, act) => byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || act(), { signal });

    on("wake", () => send("wake"));
    on("doze", () => send("doze", { depth: "doze" }));
    on("suspend", () => send("suspend"));
    on("close", () => {
      setText(byId("confirm-title"), `Close ${name}?`);
      force.checked = false;
      dialog.showModal();
    });
    on("keep", () => dialog.close());
    on("confirm-close", () => {
      dialog.close();
      send("close", { force: force.checked });
    });
    signal.addEventListener("abort", () => dialog.close());
  }

  /**
   * @param {Session} session
   * @param {Journal} journal
   * @param {boolean} live
   */
  show(session, journal, live) {
    for (const [action, groups] of Object.entries(pointless)) {
      byId(action).ariaDisabled = String(!live || groups.includes(groupOf(session.state).id));
    }
    const [tone, text] = this.#answer(journal);
    byId("answer").dataset.tone = tone;
    setText(byId("answer"), text);
  }

  /** @param {Journal} journal */
  #answer(journal) {
    if (!this.#last) return ["", ""];
    const { action, work, problem } = this.#last;
    const result = journal.entries.result.findLast((entry) => entry.work === work);
    if (result?.title === "ok") {
      this.#last = undefined;
      return ["", ""];
    }
    if (result) return ["failed", `Could not ${action}: ${joined(result.title, result.summary)}`];
    if (problem) return ["failed", `Could not ask it to ${action}: ${problem}`];
    return ["waking", `Asked it to ${action}. Work that was sent earlier goes first.`];
  }
}
