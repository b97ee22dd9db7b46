// Formatting of numbers and names.

const replaceDigits = (number, digits) => String(number).replace(/\d/g, (digit) => digits[digit]);

export const formatSubscript = (number) => replaceDigits(number, "₀₁₂₃₄₅₆₇₈₉");

export const formatSuperscript = (number) => replaceDigits(number, "⁰¹²³⁴⁵⁶⁷⁸⁹").replace("-", "⁻");

export const formatInteger = (count) => count.toLocaleString("en-US");

export const formatCount = (count, noun) =>
  `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

const needsExponent = (value, digits, minMagnitude) =>
  value !== 0 && (Math.abs(value) < minMagnitude || Math.abs(value) >= 10 ** Math.max(5, digits));

/**
 * Format `value` with `digits` significant digits. `isScientific` selects the notation, and by
 * default is true at extreme magnitudes.
 */
export function formatDecimal(
  value,
  digits = 3,
  isScientific = needsExponent(value, digits, 1e-3),
) {
  const magnitude = Math.abs(value);
  const sign = value < 0 ? "−" : "";
  if (magnitude === 0 || !Number.isFinite(magnitude)) return sign + (magnitude ? "∞" : "0");
  if (!isScientific)
    return sign + magnitude.toLocaleString("en-US", { maximumSignificantDigits: digits });
  const [mantissa, exponent] = magnitude.toExponential(digits - 1).split("e");
  const power = `10${formatSuperscript(Number(exponent))}`;
  return sign + (Number(mantissa) === 1 ? power : `${Number(mantissa)}×${power}`);
}

/** Format `value` in full, without thousands separators, since it may be a year or a code. */
export const formatExact = (value) => String(value).replace(/^-/, "−");

/**
 * Format `values` with the fewest significant digits (3 to 16) that keep every rounding error below
 * 1/20 of the distance to any other value. All of them use the same notation.
 */
export function formatDistinctDecimals(values) {
  for (let digits = 3; ; digits++) {
    const isScientific = values.some((value) => needsExponent(value, digits, 0.99e-4));
    const texts = values.map((value) => formatDecimal(value, digits, isScientific));
    const isPrecise = values.every((value) => {
      const error = Math.abs(Number(value.toPrecision(digits)) - value);
      return values.every((other) => other === value || error < Math.abs(other - value) / 20);
    });
    if (isPrecise || digits === 16) return texts;
  }
}

/** Return "row 3", or "x₃" if `rowWord` is a single letter, as in the paper's examples. */
export const formatRowName = ({ rowWord, ids }, row) =>
  rowWord.length === 1 ? rowWord + formatSubscript(ids[row]) : `${rowWord} ${ids[row]}`;

export function formatStepName(netView, step) {
  if (step === 0) return "Input";
  return step === netView.lastStep ? "Output" : `Layer ${formatInteger(step)}`;
}

/** Return the name of component `index` of `step`, or null for the lane index of the output. */
export function formatValueName(netView, step, index) {
  if (step === 0) return netView.data.columns[index];
  if (step < netView.lastStep) return `h${formatSubscript(index + 1)}`;
  if (netView.usesLanes(step)) return index ? null : "lead of the largest output over the next";
  return netView.net.outputCount > 1 ? "lead over the other output" : "output";
}

export function getAxisNames(netView, step) {
  // Return the [x, y] axis titles of `step`. An axis without a title has null.
  const names = netView.getProjection(step)?.names;
  const second = netView.net.widths[step] > 1 ? formatValueName(netView, step, 1) : null;
  return names ?? [formatValueName(netView, step, 0), second];
}
