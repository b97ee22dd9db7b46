// One net applied to the page's rows, with the derived values that the panels share.

import { Model } from "../maths/model.js";
import { Net, Trace, getPoint } from "../maths/network.js";
import { clamp, findMax, findMin, lerpVector, range } from "../maths/numbers.js";
import { Scene } from "../maths/scene.js";
import { createSegment, propagatePolyline } from "../maths/polyline.js";
import { REST_LABEL, getLabelColour } from "../style/label-colours.js";
import { sortLabelIndices } from "../text/label-order.js";

const GRID_LINE_COUNT = 13;
// Size limits for polylines, above which stepping would be slow.
const MAX_GRID_WEIGHTS = 30_000;
const MAX_POLYLINE_LAYERS = 200;

/**
 * A `step` is 0 for the input, 1 to `net.depth` for a hidden layer, and `lastStep` for the output.
 * Steps 1 to `frontDepth` are the front, and the other hidden layers are the tail. `head` describes
 * the score (cuts, runs and spans), and is null for a net without one. `answers` holds the names
 * of this net's answers. `trueLabels` (rowCount) indexes `data.classes`, as does `labelOrder`.
 */
export class NetView {
  /**
   * @param {object} data The page payload; see payload.py.
   * @param {number} route An index into `data.routes`.
   * @param {number} netIndex An index into that route's `nets`.
   * @param {boolean} plainAxes Whether to disable log-like scales and sheared axes.
   */
  constructor(data, route, netIndex, plainAxes) {
    this.route = data.routes[route];
    // A route with its own encoder overrides the page's columns and values.
    Object.assign(this, { data: { ...data, ...this.route.table }, plainAxes });
    this.netPayload = this.route.nets[netIndex];
    const { head, network, front, answers } = this.netPayload;
    Object.assign(this, { head, answers, net: new Net(network) });
    this.trace = new Trace(this.net, Float64Array.from(this.data.values));
    this.lastStep = this.net.depth + 1;
    this.frontDepth = head ? front.widths.length - 2 : this.net.depth;
    this.trueLabels = data.codes;
    this.labelOrder = sortLabelIndices(data.classes);
    this.model = new Model(this.route.nets);
    this.groups = this.route.groups;
    this.undrawn = new Set(data.undrawn);
    this.hasTail = this.frontDepth < this.net.depth;
    this.inputScene = new Scene(this, 0);
  }

  /** Return the index in `answers` of the class `code`. A one-vs-rest net has indices 0 and 1. */
  getAnswerIndex(code) {
    return this.netPayload.code === null ? code : Number(code === this.netPayload.code);
  }

  /** Return the label index whose colour shows the index `answer` in `answers`. */
  getAnswerLabel(answer) {
    const { code } = this.netPayload;
    return code === null ? answer : [REST_LABEL, code][answer];
  }

  /** Return the canvas colour of the index `answer` in `answers`. */
  getAnswerColour(answer) {
    return getLabelColour(this.getAnswerLabel(answer));
  }

  /** Return whether `step` is drawn with one horizontal lane per class. */
  usesLanes(step) {
    return step === this.lastStep && this.net.outputCount > 2;
  }

  /** Return the values of `step` before its ReLU, with shape (rowCount, widths[step]). */
  computePreactivations(step) {
    return step
      ? this.net.applyLayer(step, this.trace.getActivations(step - 1))
      : this.trace.getActivations(0);
  }

  /** Return the Scene of `step`. Only the most recent one is cached. */
  getScene(step) {
    if (this.cachedScene?.step !== step) this.cachedScene = new Scene(this, step);
    return this.cachedScene;
  }

  /** Return the 2D projection of a wide step, the shear of a width-2 step, or undefined. */
  getProjection(step) {
    return this.plainAxes && this.net.widths[step] === 2 ? undefined : this.netPayload.views[step];
  }

  /**
   * Return the [x, y] ranges of `step` before and after its ReLU, each [low, high, linearWidth].
   */
  getAxisRanges(step) {
    return this.getProjection(step)?.frame ?? this.netPayload.frames[step];
  }

  /** Return the `title` and `caption` of `step`, and its `height` rule (see `getHeightRule`). */
  getRole(step) {
    return this.netPayload.roles[this.netPayload.roleAt[step]];
  }

  /** Return whether `step` is the first step with its caption. */
  hasNewCaption(step) {
    return step > 0 && this.netPayload.roleAt.indexOf(this.netPayload.roleAt[step]) === step;
  }

  isTailStep(step) {
    return step > this.frontDepth && step < this.lastStep;
  }

  /** Return the score interval [low, high] that `step` acts on, or null if it is not local. */
  getSpan(step) {
    return this.isTailStep(step) ? this.head.spans[step - this.frontDepth - 1] : null;
  }

  /** Return the Set of the page's row indices that the caption of `step` refers to, or null. */
  findHighlightedRows(step) {
    const [span, { overruled }] = [this.getSpan(step), this.groups];
    if (overruled && step > 0 && step < this.lastStep) return new Set(overruled.rows);
    if (!span) return null;
    const { scores } = this.head;
    const isInSpan = (row) => scores[row] >= span[0] && scores[row] <= span[1];
    return new Set(range(scores.length).filter(isInSpan));
  }

  /** Return the tail step whose span is nearest to `score`, preferring narrow spans. */
  findNearestTailStep(score) {
    const distances = this.head.spans.map((span) =>
      span ? Math.abs(score - clamp(score, ...span)) + (span[1] - span[0]) / 2 : Infinity,
    );
    return this.frontDepth + 1 + distances.indexOf(findMin(distances));
  }

  /** Return the zone of a zigzag step, or null. Its `levels` are [low, high, answer] in heights. */
  getZone(step) {
    if (this.getRole(step).height !== "zigzag") return null;
    return this.head.zones.find(({ until }) => step <= until);
  }

  /**
   * Return the background polylines as inputs of `step`: the input grid through the front, then the
   * score line through the tail. The result is empty above the size limits.
   */
  buildPolylines(step) {
    const { net, frontDepth } = this;
    if (step === this.lastStep || net.widths[step] < 2) return [];
    let polylines = [];
    if (net.widths[0] === 2 && step <= frontDepth + (net.widths[step] === 2)) {
      if (net.weights.length > MAX_GRID_WEIGHTS && !this.head) return [];
      if (step > MAX_POLYLINE_LAYERS) return [];
      polylines = this.buildGridLines().map((line) =>
        step ? propagatePolyline(net, line, 0, step) : line,
      );
    } else if (
      step > frontDepth &&
      step <= frontDepth + MAX_POLYLINE_LAYERS &&
      net.widths[step] === 2
    ) {
      polylines = [this.buildScorePolyline(this.head.edges[0], this.head.edges.at(-1), step)];
    }
    return polylines.filter(Boolean);
  }

  /** Return GRID_LINE_COUNT vertical and as many horizontal segments in input space. */
  buildGridLines() {
    const [xAxis, yAxis] = this.inputScene.postReluAxes;
    const toInputPoint = (x, y) => [
      xAxis.fromFraction(0.04 + 0.92 * x),
      yAxis.fromFraction(0.04 + 0.92 * y),
    ];
    return range(GRID_LINE_COUNT)
      .map((line) => line / (GRID_LINE_COUNT - 1))
      .flatMap((fraction) => [
        createSegment(toInputPoint(fraction, 0), toInputPoint(fraction, 1)),
        createSegment(toInputPoint(0, fraction), toInputPoint(1, fraction)),
      ]);
  }

  /**
   * Return tail inputs with `targetScores`, of shape (targetScores.length, widths[frontDepth]), or
   * null if all rows have one score. The tail depends only on the score, so interpolating between
   * two rows with different scores is sufficient.
   */
  computeTailInputs(targetScores) {
    const { scores, edges } = this.head;
    const inlierScores = scores.filter((score) => score >= edges[0] && score <= edges.at(-1));
    const ends = [findMin(inlierScores), findMax(inlierScores)];
    if (!(ends[1] > ends[0])) return null;
    const inputs = this.trace.getActivations(this.frontDepth);
    const width = this.net.widths[this.frontDepth];
    const [first, last] = ends.map((score) => getPoint(inputs, width, scores.indexOf(score)));
    const interpolateInput = (score) => [
      ...lerpVector(first, last, (score - ends[0]) / (ends[1] - ends[0])),
    ];
    return Float64Array.from(targetScores.flatMap(interpolateInput));
  }

  /** Return the scores from `low` to `high` as a polyline of inputs of `step`, or null. */
  buildScorePolyline(low, high, step) {
    const points = this.computeTailInputs([low, high]);
    return (
      points &&
      propagatePolyline(this.net, { points, parameters: [low, high] }, this.frontDepth, step)
    );
  }
}
