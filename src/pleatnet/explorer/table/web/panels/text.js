// Text that several panels share.

import { createElement, renderClassLabel } from "../../../web/text/dom.js";
import { formatCount, formatSuperscript } from "../../../web/text/format.js";

const MAX_EXACT_DIGITS = 15;

/** Render the label index `answer`, which may be -1. */
export const renderAnswer = ({ labels }, answer) =>
  answer < 0 ? createElement("span.muted", "no label") : renderClassLabel(answer, labels[answer]);

/** Like `formatCount`, for a BigInt `count` that may exceed the range of a number. */
export function formatBigCount(count, noun) {
  const digits = String(count);
  if (digits.length <= MAX_EXACT_DIGITS) return formatCount(Number(count), noun);
  return `about ${digits[0]}.${digits[1]}×10${formatSuperscript(digits.length - 1)} ${noun}s`;
}

/** Return a new element for `selector` with the DOM `properties` assigned. */
export const createWithProperties = (selector, properties, ...children) =>
  Object.assign(createElement(selector, ...children), properties);

export const renderTableRow = (tag, cells) =>
  createElement(
    "tr",
    cells.map((cell) => createElement(tag, cell)),
  );

export const renderSwatchKey = (className, text) =>
  createElement("span.key", createElement(`i.swatch.${className}`), text);
