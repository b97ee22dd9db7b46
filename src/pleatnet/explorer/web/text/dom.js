// DOM helpers. Strings are only inserted as text nodes, so table content is never parsed as HTML.

import { getLabelCssColour } from "../style/label-colours.js";
import { getLabelClipPath } from "../style/label-shapes.js";

export const getById = (id) => document.getElementById(id);

/** Create an element from `selector`, a tag with optional classes such as "span.muted". */
export function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return setChildren(node, ...children);
}

/**
 * Replace the children of `node` and return it. Arrays are flattened; falsy values but 0 are
 * dropped.
 */
export function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function createButton(className, onClick, ...children) {
  const node = createElement(`button.${className}`, ...children);
  node.addEventListener("click", onClick);
  return node;
}

/** Render the marker of the index `label`, followed by `name`. */
export function renderClassLabel(label, name) {
  const marker = createElement("i.marker");
  marker.style.backgroundColor = getLabelCssColour(label);
  marker.style.clipPath = getLabelClipPath(label);
  return createElement("span.key", marker, createElement("bdi", name));
}

/** Render [term, value] `pairs` as the children of a <dl>. */
export function renderDefinitions(pairs) {
  return pairs.map(([term, value]) =>
    createElement("div", createElement("dt", term), createElement("dd", value)),
  );
}

/** Scroll the stage into view. On a small screen it may be far from its controls. */
export function scrollToStage() {
  const fits = getById("stage-card").offsetHeight <= innerHeight;
  getById("stage-card").scrollIntoView({ block: fits ? "nearest" : "start" });
}
