// Small numeric helpers.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Interpolate linearly: `from` at `fraction` 0, and `to` at 1. */
export const lerp = (from, to, fraction) => from + (to - from) * fraction;

export const lerpVector = (from, to, fraction) =>
  from.map((value, i) => lerp(value, to[i], fraction));

export const range = (count) => Array.from({ length: count }, (_, index) => index);

export const findMax = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

export const findMin = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

/** Return 0 for `progress` below `start`, 1 above `end`, and a cubic transition between them. */
export function smoothstep(progress, start, end) {
  const fraction = clamp((progress - start) / (end - start), 0, 1);
  return fraction * fraction * (3 - 2 * fraction);
}

/** Count the elements of the sorted array `ascending` that are below `value`, by binary search. */
export function countBelow(ascending, value) {
  let [low, high] = [0, ascending.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ascending[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Hash `row` to a pseudo-random number in [0, 1), used to spread one-dimensional rows. */
export function computeJitter(row) {
  const noise = Math.sin(row * 12.9898 + 1) * 43758.5453;
  return noise - Math.floor(noise);
}
