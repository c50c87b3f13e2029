// Makes and finds elements. Strings among their children become text, never markup.
/* exported make, shape, button, one, all, key, onKeys, showTip, hideTip */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties).append(...children);
  return element;
}

/**
 * @param {string} tag An SVG element's.
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {string} title
 */
function button(label, onclick, title = "") {
  return make("button", { type: "button", onclick, title }, label);
}

/**
 * An element that the page is known to have.
 * @param {ParentNode} root
 * @param {string} selector
 */
function one(root, selector) {
  return /** @type {HTMLElement} */ (root.querySelector(selector));
}

/**
 * @param {ParentNode} root
 * @param {string} selector
 */
function all(root, selector) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/**
 * A case's cause with its colour, and its culprit.
 * @param {Case} it
 */
function key(it) {
  return make("span", { className: "key" }, make("i", { className: it.cause }), it.cause + (it.culprit && `: ${it.culprit}`));
}

/**
 * Acts on the keys that are named, and leaves all others and the browser's shortcuts alone.
 * @param {HTMLElement} element
 * @param {Record<string, () => unknown>} actions
 */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.key in actions && !event.ctrlKey && !event.metaKey && !event.altKey && !event.defaultPrevented) {
      event.preventDefault();
      actions[event.key]();
    }
  });
}

const tip = make("div", { id: "tip", role: "tooltip", hidden: true });
document.body.append(tip);
addEventListener("scroll", hideTip, { passive: true });

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {(Node | string)[]} lines
 */
function showTip({ clientX, clientY }, ...lines) {
  tip.replaceChildren(...lines.map((line) => make("div", {}, line)));
  tip.hidden = false;
  const left = clamp(clientX + 14, 4, document.documentElement.clientWidth - tip.offsetWidth - 4);
  const fitsBelow = clientY + 20 + tip.offsetHeight < innerHeight;
  tip.style.translate = `${left}px ${fitsBelow ? clientY + 16 : clientY - 12 - tip.offsetHeight}px`;
}

function hideTip() {
  tip.hidden = true;
}
