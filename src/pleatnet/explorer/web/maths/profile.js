// The side view of a tail: the score on the x axis, and one "height" computed from a layer's
// activations on the y axis.

import { Axis, createAxis } from "./axis.js";
import { getPoint, relu } from "./network.js";
import { clamp, countBelow, findMax, findMin, lerp, range } from "./numbers.js";

const MAX_TRACED_LAYERS = 20_000;
// A window covers the score spans of this many layers before and after the current step.
const [LAYERS_BEHIND, LAYERS_AHEAD] = [8, 4];

/** Create the padded axis over the range of the score histogram. */
export const createScoreAxis = ({ head }) =>
  new Axis(head.edges[0], head.edges.at(-1)).withPadding(0.02);

/**
 * Return `{ name, computeHeight }`, which labels the height of `step` and computes it from one
 * point's activations, or null if the step has no single height.
 */
function getHeightRule(netView, step) {
  if (step === netView.lastStep) return { name: "output", computeHeight: ([output]) => output };
  const { height } = netView.getRole(step);
  if (height === "sum") {
    const name = netView.net.widths[step] === 2 ? "h₁ + h₂" : "all h, added";
    return { name, computeHeight: (units) => units.reduce((sum, unit) => sum + unit) };
  }
  if (height === "zigzag" && step === netView.frontDepth + 1 && netView.getZone(step + 1)) {
    // The slope of the first tail layer's line is a weight of the next layer.
    const { weights, bias } = netView.net.getUnit(step + 1, 0);
    return { name: "height", computeHeight: ([activation]) => weights[0] * activation + bias };
  }
  if (height === "zigzag")
    return { name: "height (h₁)", computeHeight: ([activation]) => activation };
  return height === "first" ? { name: "h₁", computeHeight: ([activation]) => activation } : null;
}

/** Map activations of `step` (pointCount, widths[step]) to heights (pointCount). */
function computeHeights(netView, step, points) {
  const width = netView.net.widths[step];
  const rule = getHeightRule(netView, step);
  return range(points.length / width).map((index) =>
    rule.computeHeight(getPoint(points, width, index)),
  );
}

/** Apply the affine map of `step` to `inputs`, and the ReLU unless `step` is the output. */
const applyStep = (netView, step, inputs) => {
  const preactivations = netView.net.applyLayer(step, inputs);
  return step === netView.lastStep ? preactivations : relu(preactivations);
};

/** Return the score axis to zoom to at `step`, which covers its span, or null for no zoom. */
function computeWindow(netView, step) {
  if (!netView.isTailStep(step)) return null;
  const { cuts, windowed } = netView.head;
  const span = netView.getSpan(step);
  if (span && netView.getRole(step).height === "each") return new Axis(...span).withPadding(0.1);
  if (!windowed) {
    const ends = [cuts[0], cuts.at(-1), ...(span ?? [])];
    const cutRange = new Axis(findMin(ends), findMax(ends)).withPadding(0.15);
    const isZoomUseful =
      cutRange.length < (cuts.length > 8 ? 0.7 : 0.25) * createScoreAxis(netView).length;
    return cuts.length > 2 && isZoomUseful ? cutRange : null;
  }
  if (!span) return null;
  const nearbySteps = range(LAYERS_BEHIND + LAYERS_AHEAD + 1).map(
    (index) => step + index - LAYERS_BEHIND,
  );
  const ends = nearbySteps.flatMap((other) => netView.getSpan(other)?.[1] ?? []);
  // A cumulative span includes all earlier ones and only grows, so its start is excluded.
  const isCumulative = span[0] < netView.getSpan(step - LAYERS_BEHIND)?.[1];
  const [low, high] = [findMin(isCumulative ? ends : [span[0], ...ends]), findMax(ends)];
  return high > low ? new Axis(low, high).withPadding(0.12) : null;
}

/**
 * The side view after one step. `heights` (rowCount), `yAxis` and `zone` are undefined if the step
 * has no single height, as in the front.
 */
export class Profile {
  constructor(netView, step) {
    Object.assign(this, { netView, step });
    this.window = computeWindow(netView, step);
    this.xAxis = this.window ?? createScoreAxis(netView);
    this.name = step > netView.frontDepth && netView.hasTail && getHeightRule(netView, step)?.name;
    if (!this.name) return;
    this.heights = computeHeights(
      netView,
      step,
      applyStep(netView, step, netView.trace.getActivations(step - 1)),
    );
    this.zone = netView.getZone(step);
    const axis = this.zone?.axis ?? netView.head.heights[step] ?? netView.getAxisRanges(step)[1][0];
    this.yAxis = createAxis(axis, netView.plainAxes).withPadding(0.07);
  }

  /**
   * Return the exact graph of the height for scores from `low` to `high`, as vertices `[score,
   * heightBefore, heightAfter]`, or null if it is too costly or undefined.
   */
  buildOutline({ low, high }) {
    const { netView, step } = this;
    if ((netView.head.windowed && !this.window) || step > MAX_TRACED_LAYERS) return null;
    const polyline = netView.buildScorePolyline(low, high, step);
    if (!polyline) return null;
    const after = computeHeights(netView, step, applyStep(netView, step, polyline.points));
    const before = getHeightRule(netView, step - 1)
      ? computeHeights(netView, step - 1, polyline.points)
      : after;
    return polyline.parameters.map((score, index) => [score, before[index], after[index]]);
  }

  /**
   * Sample every neuron at `count` evenly spaced scores, with shape (width, count). Return null
   * unless the role of the step asks for one curve per neuron.
   */
  sampleNeurons(count) {
    const { netView, step, xAxis } = this;
    if (netView.getRole(step).height !== "each") return null;
    const scores = range(count).map((index) => xAxis.fromFraction(index / (count - 1)));
    const inputs = netView.computeTailInputs(scores);
    if (!inputs) return null;
    const values = netView.net.applyHiddenLayers(inputs, netView.frontDepth, step);
    const width = netView.net.widths[step];
    return range(width).map((unit) => range(count).map((index) => values[index * width + unit]));
  }
}

/** Return the vertex of `outline` (see `buildOutline`) at `score`, by linear interpolation. */
export function interpolateVertex(outline, score) {
  const scores = outline.map(([vertexScore]) => vertexScore);
  const next = clamp(countBelow(scores, score), 1, outline.length - 1);
  const [from, to] = [outline[next - 1], outline[next]];
  const fraction = (score - from[0]) / (to[0] - from[0]) || 0;
  return from.map((value, component) => lerp(value, to[component], fraction));
}
