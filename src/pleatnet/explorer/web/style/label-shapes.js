// The marker shape of each label index, which colour-blind users can distinguish.

import { range } from "../maths/numbers.js";
import { REST_LABEL } from "./label-colours.js";

const createPolygon = (cornerCount, turns) =>
  range(cornerCount).map((corner) => {
    const angle = 2 * Math.PI * (turns + corner / cornerCount);
    return [1.3 * Math.sin(angle), -1.3 * Math.cos(angle)];
  });

// A shape is an array of [x, y] vertices in radii, with y pointing down, or null for the circle.
export const CIRCLE = null;
export const SQUARE = createPolygon(4, 1 / 8);
const LABEL_SHAPES = [
  CIRCLE,
  createPolygon(4, 0),
  createPolygon(3, 0),
  SQUARE,
  createPolygon(3, 1 / 2),
  createPolygon(3, 1 / 4),
  createPolygon(3, 3 / 4),
];

/** Return the shape of the index `label`. Shapes repeat, but colours do not. */
export const getLabelShape = (label) =>
  label === REST_LABEL ? SQUARE : LABEL_SHAPES[label % LABEL_SHAPES.length];

/** Return the shape of the index `label` as a CSS clip path for a square of 2.6 radii. */
export function getLabelClipPath(label) {
  const toPercentage = (radii) => `${(50 + (50 * radii) / 1.3).toFixed(1)}%`;
  const vertices = getLabelShape(label)?.map((vertex) => vertex.map(toPercentage).join(" "));
  return vertices ? `polygon(${vertices})` : "circle(40%)";
}
