// An axis of the table: conversion between a cell's offset and its value as text.

import { Axis } from "../../../web/maths/axis.js";
import { countBelow, range } from "../../../web/maths/numbers.js";
import { formatDistinctDecimals } from "../../../web/text/format.js";

const MAX_TICK_LENGTH = 12;

/** Return the number that `text` spells, or NaN. */
export const parseNumber = (text) => (text.trim() ? Number(text.replace("−", "-")) : NaN);

export class TableAxis {
  /** `values` holds each cell's value as text. It is absent where the inputs are the values. */
  constructor({ name, isText, values }, size, firstInput) {
    Object.assign(this, { name, isText, values, size, firstInput });
    this.numbers = values && !isText ? values.map(Number) : null;
  }

  formatValue(offset) {
    return this.values?.[offset] ?? String(this.firstInput + offset);
  }

  getNumber(offset) {
    return this.numbers?.[offset] ?? this.firstInput + offset;
  }

  /** Return the offset of the cell that holds the value `text`, or -1. See `Axis.find_offsets`. */
  findOffset(text) {
    const exactOffset = this.values?.indexOf(text) ?? -1;
    if (exactOffset >= 0) return exactOffset;
    if (this.isText) return this.values.indexOf(text.trim());
    const value = parseNumber(text);
    const { numbers, size } = this;
    if (!numbers) {
      const offset = Math.floor(value + 0.5) - this.firstInput;
      return offset >= 0 && offset < size ? offset : -1;
    }
    if (size === 1) return value === numbers[0] ? 0 : -1;
    const extended = [2 * numbers[0] - numbers[1], ...numbers, 2 * numbers.at(-1) - numbers.at(-2)];
    const above = countBelow(extended, value);
    // Rounding removes the binary error from the midpoint of two short decimals.
    const boundary = Number(((extended[above - 1] + extended[above]) / 2).toPrecision(15));
    const offset = above - (value < boundary ? 2 : 1);
    return offset >= 0 && offset < size ? offset : -1;
  }

  /** Describe the offsets below `threshold` if `isBelow`, and otherwise the remaining ones. */
  formatCondition(threshold, isBelow) {
    const value = this.formatValue(threshold);
    if (this.isText) return `${this.name} is ${isBelow ? "before" : "from"} ${value}`;
    return `${this.name} ${isBelow ? "<" : "≥"} ${value}`;
  }

  /** Return a Map from offset to label, of about `maxCount` ticks in `start <= offset < end`. */
  computeTicks(start, end, maxCount) {
    const origin = this.values ? 0 : this.firstInput;
    const offsets =
      end - start <= maxCount
        ? range(end - start).map((index) => start + index)
        : new Axis(origin + start, origin + end - 1)
            .computeTicks(1 / maxCount)
            .filter(Number.isInteger)
            .map((input) => input - origin);
    let labels = offsets.map((offset) => this.formatValue(offset));
    if (this.numbers && labels.some((label) => label.length > 7))
      labels = formatDistinctDecimals(offsets.map((offset) => this.numbers[offset]));
    const truncate = (label) =>
      this.isText && label.length > MAX_TICK_LENGTH ? `${label.slice(0, MAX_TICK_LENGTH)}…` : label;
    return new Map(offsets.map((offset, index) => [offset, truncate(labels[index])]));
  }
}
