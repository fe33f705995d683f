// Building the page. Every string becomes a text node, so nothing from a log can be markup.

const HIDDEN = /([^\P{C}\n\t]|[\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]|(?<=\p{M}{3})\p{M})/u;

/** @param {string} character */
const spelled = (character) => `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/**
 * For an attribute or an option, where there can be no element.
 * @param {string} text
 */
export function visible(text) {
  return text.split(HIDDEN).map((part, at) => (at % 2 ? `<${spelled(part)}>` : part)).join("");
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  if (child == null || child === false) return [];
  return String(child).split(HIDDEN).map((part, at) => (at % 2 ? h("span", { class: "hidden-character" }, spelled(part)) : part));
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number | boolean | undefined | EventListener>} attributes
 * @param {Child[]} children
 */
function built(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Parameters<typeof built>[1]} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return built(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Parameters<typeof built>[1]} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return built(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * The focus stays on the element with the same `data-key`. Once the reader has scrolled, so does their place.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const key = focused && parent.contains(focused) && focused.getAttribute("data-key");
  const places = scrollY > 0 && !parent.closest("dialog") ? inSight(parent) : new Map();
  parent.replaceChildren(...nodes(children));
  const twin = key && keyed(parent, key);
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
  for (const [key, top] of places) {
    const moved = keyed(parent, key);
    if (moved) return scrollBy(0, moved.getBoundingClientRect().top - top);
  }
}

/**
 * @param {Element} parent
 * @param {string} key
 */
const keyed = (parent, key) => parent.querySelector(`[data-key="${CSS.escape(key)}"]`);

/**
 * How far down the window each element with a key is, for those that are in it.
 * @param {Element} parent
 */
function inSight(parent) {
  /** @type {Map<string, number>} */
  const tops = new Map();
  for (const element of parent.querySelectorAll("[data-key]")) {
    const { top } = element.getBoundingClientRect();
    if (top > 0 && top < innerHeight) tops.set(element.getAttribute("data-key") ?? "", top);
  }
  return tops;
}

/**
 * Returns a function that redraws `parent`, but only if its data has changed.
 * @template T
 * @param {Element} parent
 * @param {(data: T) => Child} draw
 */
export function drawing(parent, draw) {
  let drawn = "";
  return (/** @type {T} */ data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) fill(parent, draw(data));
    drawn = text;
  };
}
