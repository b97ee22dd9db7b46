// The lower bound on a model's size. Routes that get the same rows right share their best bound.

import { findMax } from "../maths/numbers.js";
import { formatCount, formatInteger } from "./format.js";

const LOWER_BOUND_PREFIX = "No net that gets the same training rows right has fewer";

/** Return the largest bound, in neurons, that any of `routes` proves for the rows of `route`. */
function findLowerBound({ lowerBound: { size, rowsKey } }, routes) {
  const peers = routes.filter(({ lowerBound }) => rowsKey && lowerBound?.rowsKey === rowsKey);
  return findMax([size, ...peers.map(({ lowerBound }) => lowerBound.size)]);
}

/** Return whether `route` is proven to be the smallest model for the page's rows. */
export const isProvenMinimal = (route, routes) =>
  route.minimal ||
  Boolean(route.lowerBound.rowsKey && route.size === findLowerBound(route, routes));

/** Return a sentence that compares the size of `route` with its lower bound, or "". */
export function formatLowerBound(route, routes) {
  const bound = findLowerBound(route, routes);
  if (route.minimal || (bound > 0 && route.size === bound))
    return `${LOWER_BOUND_PREFIX} neurons: this one is provably the smallest.`;
  if (!bound) return "";
  const depthNote = route.lowerBound.hasMinDepth ? " At width 2, none has fewer layers." : "";
  const sizeText = `This has ${formatCount(route.size, "neuron")}.`;
  return `${sizeText} ${LOWER_BOUND_PREFIX} than ${formatInteger(bound)}.${depthNote}`;
}
