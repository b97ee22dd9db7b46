// The equations of a step: abbreviated beside the stage, and at full precision in a dialog.

import { range } from "../maths/numbers.js";
import { createElement } from "./dom.js";
import {
  formatCount,
  formatDecimal,
  formatExact,
  formatSubscript,
  formatValueName,
} from "./format.js";

const MAX_TERMS = 3;
const MAX_NAME_CHARACTERS = 14; // the total length of input names that fits on one line
const SIGNIFICANT_DIGITS = 3;

const formatSign = (value, isFirst) => (isFirst ? (value < 0 ? "−" : "") : value < 0 ? "− " : "+ ");

const findNonzeroInputs = (weights) =>
  range(weights.length).filter((input) => weights[input] !== 0);

function formatPreactivationName({ net, lastStep, data }, step, unit) {
  if (step < lastStep) return `u${formatSubscript(unit + 1)}`;
  return net.outputCount > 1 ? `output for ${data.classes[unit]}` : "output";
}

/** Render the rounded equation of `unit`, with at most MAX_TERMS of its largest input terms. */
function renderEquation(netView, step, unit) {
  const { weights, bias } = netView.net.getUnit(step, unit);
  const nonzeroInputs = findNonzeroInputs(weights);
  const getInfluence = (input) =>
    Math.abs(step === 1 ? netView.netPayload.columnWeights[input] : weights[input]);
  let displayedInputs = nonzeroInputs;
  if (nonzeroInputs.length > MAX_TERMS) {
    displayedInputs = nonzeroInputs
      .toSorted((a, b) => getInfluence(b) - getInfluence(a))
      .slice(0, MAX_TERMS - 1);
    const names = displayedInputs
      .map((input) => formatValueName(netView, step - 1, input))
      .join("");
    if (step < netView.lastStep && names.length > MAX_NAME_CHARACTERS) displayedInputs.pop();
  }
  const terms = displayedInputs.map((input) => {
    const magnitude = Math.abs(weights[input]);
    const name = createElement(
      "var",
      createElement("bdi", formatValueName(netView, step - 1, input)),
    );
    return [
      weights[input],
      magnitude === 1 ? name : [formatDecimal(magnitude, SIGNIFICANT_DIGITS), "\u2009", name],
    ];
  });
  if (nonzeroInputs.length > displayedInputs.length) {
    terms.push([
      1,
      createElement(
        "span.muted",
        formatCount(nonzeroInputs.length - displayedInputs.length, "more term"),
      ),
    ]);
  }
  if (bias !== 0 || !terms.length)
    terms.push([bias, formatDecimal(Math.abs(bias), SIGNIFICANT_DIGITS)]);
  const coefficients = [bias, ...displayedInputs.map((input) => weights[input])];
  const isRounded = coefficients.some(
    (value) => Number(value.toPrecision(SIGNIFICANT_DIGITS)) !== value,
  );
  const sum = terms.map(([value, text], index) => [
    createElement("span.term", formatSign(value, !index), text),
    " ",
  ]);
  const name = createElement("bdi", formatPreactivationName(netView, step, unit));
  return createElement(
    "span.equation",
    createElement("var", name),
    isRounded ? "≈" : "=",
    createElement("span", sum),
  );
}

/** Render the equations of the first one or two units of `step`, and a count of the rest. */
export function renderAffineFormula(netView, step) {
  const { net, lastStep } = netView;
  const unitCount = net.countUnits(step);
  const maxEquations = net.widths[step - 1] > 2 ? 1 : 2; // Long sums take two lines each.
  const displayedUnits = range(step === lastStep ? 1 : unitCount > 2 ? maxEquations : unitCount);
  const remainderText = formatCount(
    unitCount - displayedUnits.length,
    step === lastStep ? "other output" : "more neuron",
  );
  return [
    displayedUnits.map((unit) => renderEquation(netView, step, unit)),
    unitCount > displayedUnits.length && createElement("span.muted", `and ${remainderText}`),
  ];
}

/** Render the equation of every unit of `step` at full precision. */
export function renderFullFormula(netView, step) {
  const source = step > 1 ? `Each h is a neuron of layer ${step - 1}: h = max(0, u).` : "";
  const sums = range(netView.net.countUnits(step)).map((unit) => {
    const { weights, bias } = netView.net.getUnit(step, unit);
    const terms = findNonzeroInputs(weights).map((input) => [
      weights[input],
      `\u00a0·\u00a0\u2068${formatValueName(netView, step - 1, input)}\u2069`,
    ]);
    if (bias !== 0 || !terms.length) terms.push([bias, ""]);
    const texts = terms.map(
      ([value, name], index) => formatSign(value, !index) + formatExact(Math.abs(value)) + name,
    );
    return createElement(
      "p",
      createElement("b", formatPreactivationName(netView, step, unit)),
      ` = ${texts.join(" ")}`,
    );
  });
  return [createElement("p.muted", source), sums];
}
