// Conversion between data values and fractions of an axis. views/axes.py chooses the ranges.

import { lerp, range } from "./numbers.js";

/** A linear or inverse-sinh axis. A "fraction" is 0 at `low` and 1 at `high`. */
export class Axis {
  /**
   * `low` and `high` are in data units. If `linearWidth` is nonzero, the scale is linear within it
   * and logarithmic beyond.
   */
  constructor(low, high, linearWidth = 0) {
    Object.assign(this, { low, high, linearWidth });
    this.start = this.applyScale(low);
    this.length = this.applyScale(high) - this.start;
  }

  applyScale(value) {
    return this.linearWidth ? Math.asinh(value / this.linearWidth) : value;
  }

  /** Map a data value to a fraction, which is outside [0, 1] if the value is out of range. */
  toFraction(value) {
    return (this.applyScale(value) - this.start) / this.length;
  }

  /** Invert `toFraction`. */
  fromFraction(fraction) {
    const scaled = this.start + fraction * this.length;
    return this.linearWidth ? this.linearWidth * Math.sinh(scaled) : scaled;
  }

  /** Return this axis extended at both ends. `below` and `above` are fractions of its length. */
  withPadding(below, above = below) {
    return new Axis(this.fromFraction(-below), this.fromFraction(1 + above), this.linearWidth);
  }

  /**
   * Return the axis at `fraction` of the transition to `other`, which has the same `linearWidth`.
   */
  interpolateTo(other, fraction) {
    const interpolateEnd = (value, endFraction) =>
      this.fromFraction(lerp(endFraction, this.toFraction(value), fraction));
    return new Axis(interpolateEnd(other.low, 0), interpolateEnd(other.high, 1), this.linearWidth);
  }

  /** Return round data values that are about `gap` (a fraction of the axis) or more apart. */
  computeTicks(gap) {
    const ticks = [];
    for (const value of this.linearWidth ? this.listLogTicks() : this.listLinearTicks(gap)) {
      const fraction = this.toFraction(value);
      const isSeparated = ticks.every(
        (other) => Math.abs(this.toFraction(other) - fraction) > 0.95 * gap,
      );
      if (fraction >= 0 && fraction <= 1 && isSeparated) ticks.push(value);
    }
    return ticks;
  }

  /** List multiples of a step of 1, 2 or 5 times a power of 10. Some may exceed `high`. */
  listLinearTicks(gap) {
    const minStep = (this.high - this.low) * gap;
    const decade = 10 ** Math.floor(Math.log10(minStep));
    const step = [1, 2, 5, 10]
      .map((multiplier) => multiplier * decade)
      .find((size) => size >= minStep);
    const first = Math.ceil(this.low / step);
    return range(Math.ceil(1 / gap) + 1).map((index) => (first + index) * step);
  }

  /** List 0 and the positive and negative powers of 10, in order of magnitude. */
  listLogTicks() {
    const first = Math.round(Math.log10(this.linearWidth));
    const last = Math.ceil(Math.log10(Math.max(-this.low, this.high)));
    const powers = range(last - first + 1).map((index) => 10 ** (first + index));
    return [0, ...powers.flatMap((power) => [power, -power])];
  }
}

/** Create an axis from a payload range. `plainAxes` forces a linear scale. */
export const createAxis = ([low, high, linearWidth], plainAxes) =>
  new Axis(low, high, plainAxes ? 0 : linearWidth);

/** Create the padded axes of the input plot from two payload ranges. */
export const createInputAxes = (axes) => axes.map((axis) => createAxis(axis).withPadding(0.09));
