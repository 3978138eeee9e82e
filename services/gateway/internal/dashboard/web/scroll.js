// Keeps the end of something that grows in view, unless its reader is busy with it.

/** @param {Node} node */
export function isSelected(node) {
  const selection = getSelection();
  return Boolean(selection && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node));
}

export class Follower {
  #element;
  /** Where it was last put. Scrolling back from there ends the following, and reaching the end starts it again. */
  #followedTo = 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
  }

  get following() {
    const { scrollTop, scrollHeight, clientHeight } = this.#element;
    return scrollTop >= this.#followedTo - 1 || scrollHeight - scrollTop - clientHeight < 4;
  }

  /** @param {(held: boolean) => void} change Is told whether what is in view has to stay as it is. */
  around(change) {
    const { following } = this;
    const held = !following || isSelected(this.#element);
    change(held);
    if (!held) this.toEnd();
    else if (!following) this.stop();
  }

  toEnd() {
    this.#element.scrollTop = this.#element.scrollHeight;
    this.#followedTo = this.#element.scrollTop;
  }

  stop() {
    this.#followedTo = Infinity;
  }
}
