// Building blocks for views. Strings only ever become text nodes.

/**
 * Returns an element of index.html.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page has no fitting #${id}`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string)} children
 */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Returns what carries out the press of a control, unless that is disabled or its last press is still
 * under way. One that is disabled by aria-disabled can keep the focus, and say why in its title.
 * @param {(control: HTMLElement | null) => unknown} act
 */
function presser(act) {
  const busy = new Set();
  return /** @param {HTMLElement | null} control */ async (control) => {
    if (control?.ariaDisabled === "true" || busy.has(control)) return;
    busy.add(control);
    try {
      await act(control);
    } finally {
      busy.delete(control);
    }
  };
}

// A double click or a held Enter is one press, even if the first is over by then or has put another button in its place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button:not([data-repeats] *)")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target instanceof Element && event.target.closest("button, form")) event.preventDefault();
}, { capture: true });

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {Record<string, string>} attributes
 */
export function button(label, act, attributes = {}) {
  const made = el("button", attributes, label);
  const press = presser(() => act());
  made.addEventListener("click", () => press(made));
  return made;
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {() => unknown} act
 */
export function onClick(id, signal, act) {
  const press = presser(() => act());
  byId(id).addEventListener("click", () => press(byId(id)), { signal });
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(submitter: HTMLElement | null) => unknown} act
 */
export function onSubmit(id, signal, act) {
  const press = presser(act);
  byId(id, HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    press(event.submitter);
  }, { signal });
}

/**
 * Hands the user a file. Its type keeps a browser from showing it as a page of this origin.
 * @param {Blob[]} parts
 * @param {string} name
 */
export function save(parts, name) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Leaves unchanged text alone, which keeps it selected and keeps screen readers from repeating it.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<Element, Map<string, HTMLElement>>} */
const childrenByKey = new WeakMap();

/**
 * Gives parent one child for each item. A child whose key stays is kept, and with it its focus,
 * its selection and a click that is under way.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => HTMLElement} create
 * @param {(child: HTMLElement, item: T) => void} [update]
 */
export function setChildren(parent, items, keyOf, create, update) {
  const before = childrenByKey.get(parent);
  /** @type {Map<string, HTMLElement>} */
  const after = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const child = after.get(key) ?? before?.get(key) ?? create(item);
    update?.(child, item);
    after.set(key, child);
  }
  before?.forEach((child, key) => after.has(key) || child.remove());
  let place = parent.firstElementChild;
  for (const child of after.values()) {
    if (child === place) place = child.nextElementSibling;
    else parent.insertBefore(child, place);
  }
  childrenByKey.set(parent, after);
}

/** @param {Element} parent Loses the children that setChildren gave it. */
export const clearChildren = (parent) => setChildren(parent, [], String, () => el("div", {}));
