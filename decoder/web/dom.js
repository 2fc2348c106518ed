// Building and updating the page. Strings become text nodes and nothing is ever parsed as HTML, so
// the names that users give their programs stay text.
import { printable } from "./format.js";

/** @typedef {Node | string | null | undefined | false | Child[]} Child */

/** @param {Child[]} children */
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/**
 * @param {string} name a tag and its classes: "td.number"
 * @param {Record<string, string | number | false | null | undefined>} [attributes]
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);

  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(key, String(value));
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children).map((child) => (typeof child === "string" ? printable(child) : child)));
  return element;
}

/** @param {string} id */
export const byId = (id) => document.getElementById(id);

/** @param {Element} old @param {Element} fresh */
function copyAttributes(old, fresh) {
  // These are the reader's or Chart.js's, and not the view's.
  const kept = old.tagName === "CANVAS" ? ["style", "width", "height"] : ["open"];

  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !kept.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

/** @param {Node} parent @param {Node[]} nodes */
function morph(parent, nodes) {
  nodes.forEach((fresh, index) => {
    const old = parent.childNodes[index];

    if (!old) {
      parent.appendChild(fresh);
    } else if (old.nodeName !== fresh.nodeName) {
      parent.replaceChild(fresh, old);
    } else if (old instanceof Element) {
      copyAttributes(old, fresh);
      morph(old, [...fresh.childNodes]);
    } else if (old.textContent !== fresh.textContent) {
      old.textContent = fresh.textContent;
    }
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

/**
 * Gives `parent` these children by changing only what differs, so that a refresh keeps focus,
 * selection, scrolling and canvases. Nodes may be reused for others: they must have no listeners.
 * @param {HTMLElement} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.getAttribute("href");

  morph(parent, [...h("div", {}, children).childNodes]);
  if (focused && document.activeElement.getAttribute("href") !== focused) {
    // Rows change places as their ranks do.
    const links = [...parent.querySelectorAll("a")];

    links.find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
}
