// Exact images of line segments under ReLU layers. A layer is affine between the zero crossings of
// its units, so inserting a vertex at every crossing keeps the image exact.
// A polyline is `{ points, parameters }`: vertices of shape (vertexCount, width), and the ascending
// parameter of each vertex along the original segment.

import { getPoint, relu } from "./network.js";
import { lerp, lerpVector } from "./numbers.js";

/** Create a two-vertex polyline with parameters 0 and 1. */
export function createSegment(from, to) {
  return { points: Float64Array.of(...from, ...to), parameters: [0, 1] };
}

/** Return `polyline`, an input of `step`, with a vertex wherever a preactivation changes sign. */
function splitAtZeroCrossings(net, step, polyline) {
  const [inputCount, unitCount] = [net.widths[step - 1], net.widths[step]];
  const preactivations = net.applyLayer(step, polyline.points);
  const points = [...getPoint(polyline.points, inputCount, 0)];
  const parameters = [polyline.parameters[0]];
  for (let end = 1; end < polyline.parameters.length; end++) {
    const [from, to] = [end - 1, end].map((vertex) =>
      getPoint(polyline.points, inputCount, vertex),
    );
    const fractions = [];
    for (let unit = 0; unit < unitCount; unit++) {
      const [before, after] = [
        preactivations[(end - 1) * unitCount + unit],
        preactivations[end * unitCount + unit],
      ];
      if (before * after < 0) fractions.push(before / (before - after));
    }
    for (const fraction of new Set(fractions.sort((a, b) => a - b))) {
      points.push(...lerpVector(from, to, fraction));
      parameters.push(lerp(polyline.parameters[end - 1], polyline.parameters[end], fraction));
    }
    points.push(...to);
    parameters.push(polyline.parameters[end]);
  }
  return { points: Float64Array.from(points), parameters };
}

// A fold can double the vertex count. A polyline that exceeds this limit is not drawn.
const MAX_VERTICES = 4000;

/**
 * Map `polyline` from the activations of step `from` to the inputs of `step`, and split it at the
 * zero crossings of `step`. Return null if it exceeds MAX_VERTICES.
 */
export function propagatePolyline(net, polyline, from, step) {
  let current = splitAtZeroCrossings(net, from + 1, polyline);
  for (let layer = from + 1; layer < step; layer++) {
    const points = relu(net.applyLayer(layer, current.points));
    current = splitAtZeroCrossings(net, layer + 1, { points, parameters: current.parameters });
    if (current.parameters.length > MAX_VERTICES) return null;
  }
  return current;
}
