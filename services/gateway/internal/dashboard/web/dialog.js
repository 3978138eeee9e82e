// The one dialog, in which the user agrees to something that is hard to undo.

import { byId, setText } from "./dom.js";

const dialog = byId("confirm", HTMLDialogElement);
const option = byId("confirm-option", HTMLInputElement);
const name = byId("confirm-name", HTMLInputElement);

/**
 * Resolves with what the user chose, or with nothing if they declined or signal aborts.
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.text
 * @param {string} question.action The label of the button that agrees.
 * @param {string} [question.option] The label of a checkbox.
 * @param {string} [question.name] If set, a session's name is asked for, starting with this one. Nothing is at stake then.
 * @param {AbortSignal} signal
 * @returns {Promise<{option: boolean, name: string} | undefined>}
 */
export function confirm(question, signal) {
  const naming = question.name !== undefined;
  setText(byId("confirm-title"), question.title);
  setText(byId("confirm-text"), question.text);
  setText(byId("agree"), question.action);
  setText(byId("confirm-option-text"), question.option ?? "");
  byId("agree").classList.toggle("danger", !naming);
  byId("confirm-option-label").hidden = !question.option;
  byId("confirm-name-label").hidden = name.disabled = !naming;
  [option.checked, name.value, dialog.returnValue] = [false, question.name ?? "", ""];
  dialog.showModal();
  (naming ? name : byId("decline")).focus();
  name.select();
  const decline = () => dialog.close();
  signal.addEventListener("abort", decline);
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    signal.removeEventListener("abort", decline);
    resolve(dialog.returnValue ? { option: option.checked, name: name.value } : undefined);
  }, { once: true }));
}

byId("decline").addEventListener("click", () => dialog.close());
byId("confirm-form").addEventListener("submit", (event) => {
  event.preventDefault();
  dialog.close("agreed");
});
