// One step of the net as a 2D animation. A "track" is six numbers in data units: a point's x and y
// before the step, after the affine map, and after the ReLU.

import { Axis, createAxis, createInputAxes } from "./axis.js";
import { dot, getPoint, relu } from "./network.js";
import { computeJitter, lerp, range, smoothstep } from "./numbers.js";

/**
 * Project `points` (pointCount, widths[step]) to an array of [x, y]. The payload's projection is
 * used if there is one. A single coordinate gets a jittered y.
 */
function projectPoints(netView, step, points) {
  const width = netView.net.widths[step];
  const projection = netView.getProjection(step);
  return range(points.length / width).map((index) => {
    const point = getPoint(points, width, index);
    if (projection)
      return projection.matrix.map(
        (weights, dimension) => dot(weights, point) + projection.offset[dimension],
      );
    if (netView.usesLanes(step))
      return [point[0], netView.labelOrder.indexOf(point[1]) + 0.15 + 0.7 * computeJitter(index)];
    return width === 2 ? [point[0], point[1]] : [point[0], computeJitter(index)];
  });
}

/** Return the [x, y] axes of `step` before its ReLU and after it. */
function createStepAxes(netView, step) {
  const [before, after] = netView.getAxisRanges(step);
  const createPaddedAxes = (ranges, ...margins) =>
    ranges.map((axis) => createAxis(axis, netView.plainAxes).withPadding(...margins));
  if (step === 0 || step === netView.lastStep) {
    const axes = step
      ? createPaddedAxes(after, 0.12)
      : createInputAxes(netView.data.board ?? after);
    if (netView.usesLanes(step)) axes[1] = createAxis(after[1]);
    return { preReluAxes: axes, postReluAxes: axes };
  }
  const postReluAxes = createPaddedAxes(after, 0.17, 0.08);
  const preReluAxes = createPaddedAxes(before, 0.06).map(
    ({ low, high, linearWidth }, dimension) => {
      return new Axis(
        Math.min(low, postReluAxes[dimension].low),
        Math.max(high, postReluAxes[dimension].high),
        linearWidth,
      );
    },
  );
  return { preReluAxes, postReluAxes };
}

/** The tracks and axes of one step. `values` has shape (rowCount, widths[step]). */
export class Scene {
  constructor(netView, step) {
    Object.assign(this, { netView, step });
    this.hasRelu = step > 0 && step < netView.lastStep;
    this.previousStep = Math.max(step - 1, 0);
    this.inputs = netView.trace.getActivations(this.previousStep);
    this.preactivations = netView.computePreactivations(step);
    this.values = this.hasRelu ? relu(this.preactivations) : this.preactivations;
    this.startAxes = createStepAxes(netView, this.previousStep).postReluAxes;
    Object.assign(this, createStepAxes(netView, step));
    this.highlightedRows = netView.findHighlightedRows(step);
    this.tracks = this.buildTracks(this.inputs);
  }

  /** Return one track per point of `inputs`, which has shape (pointCount, widths[previousStep]). */
  buildTracks(inputs) {
    const { netView, step } = this;
    const preactivations = step ? netView.net.applyLayer(step, inputs) : inputs;
    const from = projectPoints(netView, this.previousStep, inputs);
    const before = projectPoints(netView, step, preactivations);
    const after = this.hasRelu ? projectPoints(netView, step, relu(preactivations)) : before;
    return from.map((position, index) => [...position, ...before[index], ...after[index]]);
  }

  /** The background polylines, each as an array of tracks. They are computed on first use. */
  get polylines() {
    this.polylineTracks ??= this.netView
      .buildPolylines(this.step)
      .map(({ points }) => this.buildTracks(points));
    return this.polylineTracks;
  }

  /**
   * Return the animation state at `progress` in [0, 1]. The affine map takes the first half, and
   * the ReLU and a zoom take the second. `projectTrack(track, limit)` returns a plot position, with
   * `limit` applied to each of its fractions.
   */
  interpolateState(progress) {
    const affineProgress = this.hasRelu
      ? smoothstep(progress, 0.06, 0.44)
      : smoothstep(progress, 0, 0.9);
    const reluProgress = this.hasRelu ? smoothstep(progress, 0.54, 0.84) : 0;
    const axes = this.preReluAxes.map((axis, dimension) =>
      axis.interpolateTo(this.postReluAxes[dimension], smoothstep(progress, 0.74, 1)),
    );
    const projectTrack = (track, limit = (fraction) => fraction) =>
      axes.map((axis, dimension) => {
        const toFraction = (value) => limit(axis.toFraction(value));
        const destination = lerp(
          toFraction(track[2 + dimension]),
          toFraction(track[4 + dimension]),
          reluProgress,
        );
        return affineProgress < 1
          ? lerp(
              limit(this.startAxes[dimension].toFraction(track[dimension])),
              destination,
              affineProgress,
            )
          : destination;
      });
    return { affineProgress, reluProgress, axes, projectTrack };
  }
}
