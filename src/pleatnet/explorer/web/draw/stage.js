// The stage: the main plot, which animates the rows through one step.

import { getPoint } from "../maths/network.js";
import { clamp, findMax, findMin, lerpVector, range, smoothstep } from "../maths/numbers.js";
import { getById } from "../text/dom.js";
import { formatDecimal, formatRowName, getAxisNames } from "../text/format.js";
import { Plot, clampToPlot, createRectangle, createVerticalLine, subdividePath } from "./plot.js";
import { bindRowSelection, drawOutlierCount, drawRows } from "./rows.js";

/** Mount the stage and return its Plot. */
export function mountStage(store) {
  const plot = new Plot(getById("stage"));
  bindRowSelection(plot, store);
  store.watchNet(["position", "row"], ({ scene, progress, row }) => {
    const state = scene.interpolateState(progress);
    const { netView, step } = scene;
    plot.clear();
    plot.withOpacity(1 - smoothstep(state.affineProgress, 0, 0.35), () => {
      drawBackground(plot, netView, scene.previousStep, scene.startAxes, 1);
      drawAxes(plot, netView, scene.previousStep, scene.startAxes, true);
    });
    plot.withOpacity(smoothstep(state.affineProgress, 0.65, 1), () => {
      drawBackground(plot, netView, step, state.axes, state.reluProgress);
      drawAxes(plot, netView, step, state.axes, state.reluProgress > 0.5 || !scene.hasRelu);
    });
    drawSceneState(plot, scene, state, {
      selectedRow: row,
      highlightedRows: scene.highlightedRows,
    });
    if (row !== null && progress === 1) drawRowCoordinates(plot, scene, state, row);
    if (netView.data.rowWord.length === 1) drawRowNames(plot, netView.data);
    plot.drawBorder();
  });
  return plot;
}

/**
 * Draw the polylines and rows of `scene` at `state`, a result of `scene.interpolateState`.
 * `options` go to `drawRows`; `options.isThumbnail` selects thin lines and omits the outlier count.
 */
export function drawSceneState(plot, scene, state, options) {
  const paths = scene.polylines.map((tracks) => subdividePath(tracks, state.projectTrack));
  const [colour, width] = paths.length > 1 ? ["faint", 1] : ["muted", 1.2];
  plot.withClip(() =>
    plot.drawLines(paths, plot.colours[colour], options.isThumbnail ? 0.5 : width),
  );
  const positions = scene.tracks.map((track) => state.projectTrack(track, clampToPlot));
  drawRows(plot, scene.netView, positions, options);
  if (options.isThumbnail || state.affineProgress < 1 || state.reluProgress % 1) return;
  const drawnTracks = scene.tracks.filter((_, row) => !scene.netView.undrawn.has(row));
  drawOutlierCount(
    plot,
    drawnTracks.map((track) => state.projectTrack(track)),
  );
}

/** Draw the name of every row beside its marker. Rows on the same pixel share a label. */
function drawRowNames(plot, data) {
  const rowsByPixel = Map.groupBy(
    range(data.ids.length),
    (row) => `${plot.pixels[row].map(Math.round)}`,
  );
  for (const rows of rowsByPixel.values()) {
    const [x, y] = plot.pixels[rows[0]];
    const position = [(x - plot.left) / plot.width, 1 - (y - plot.top) / plot.height];
    const style = { shift: [1.1, -1.3], colour: plot.colours.foreground, halo: true };
    plot.drawText(rows.map((row) => formatRowName(data, row)).join(", "), position, style);
  }
}

/** Draw the values of `row` beside its marker, if the step has at most two. */
function drawRowCoordinates(plot, { netView, step, tracks, values }, state, row) {
  const width = netView.net.widths[step];
  if (width > 2 || netView.usesLanes(step)) return;
  const coordinates = [...getPoint(values, width, row)].map((value) => formatDecimal(value));
  const position = state.projectTrack(tracks[row], clampToPlot);
  const [xSign, ySign] = position.map((fraction) => (fraction > 0.6 ? -1 : 1));
  const style = { align: xSign > 0 ? "left" : "right", shift: [1.1 * xSign, -1.3 * ySign] };
  plot.drawText(`(${coordinates.join(", ")})`, position, {
    ...style,
    colour: plot.colours.foreground,
    halo: true,
  });
}

/** Draw both axes of `step`. Before the ReLU, the titles use u instead of h. */
export function drawAxes(plot, netView, step, axes, afterRelu) {
  getAxisNames(netView, step).forEach((name, dimension) => {
    const isPreactivation = !afterRelu && netView.net.widths[step] <= 2;
    if (name !== null)
      plot.drawAxis(dimension, axes[dimension], isPreactivation ? name.replaceAll("h", "u") : name);
  });
}

/**
 * Draw the background of `step`: the negative region that the ReLU clips, or the predicted classes.
 * `reluProgress`, in [0, 1], is the opacity of the parts that only apply after the ReLU.
 */
export function drawBackground(plot, netView, step, axes, reluProgress, showLabels = true) {
  const width = netView.net.widths[step];
  if (step === 0 || width > 2) return;
  if (netView.usesLanes(step)) return drawLanes(plot, netView, showLabels);
  if (step === netView.lastStep)
    return drawAnswers(plot, netView, axes[0].toFraction(0), showLabels);
  const { shade, card, muted } = plot.colours;
  const { outline, toPosition } = computePositiveQuadrant(netView.getProjection(step), axes, width);
  const path = outline.map(toPosition);
  plot.withClip(() => {
    plot.fillBox([0, 0], [1, 1], shade);
    plot.fillPolygon(path, card);
    if (step === netView.net.depth && width === 2 && netView.net.outputCount === 1) {
      plot.withOpacity(reluProgress, () =>
        drawLastCut(plot, netView, outline, toPosition, showLabels),
      );
    }
    plot.drawLines([[path[3], path[0], path[1]]], muted);
    if (!showLabels) return;
    const baseline = path[0][1];
    if (step > netView.frontDepth + 1)
      drawLevels(plot, netView, step, axes[0], baseline, reluProgress);
    if (baseline * plot.height > 1.9 * plot.em && path[1][1] === baseline) {
      plot.drawText("grey: below 0, pressed onto the edge", [0, 0], {
        align: "left",
        shift: [0.5, -0.75],
      });
    }
  });
}

/**
 * Return `outline`, the non-negative rectangle of activations that covers `axes`, and `toPosition`,
 * which maps activations to plot positions through the shear of `projection`.
 */
function computePositiveQuadrant(projection, axes, width) {
  const [[, a], [b]] = projection?.matrix ?? [
    [1, 0],
    [0, 1],
  ];
  const toPosition = ([x, y]) => [axes[0].toFraction(x + a * y), axes[1].toFraction(y + b * x)];
  const paddedAxes = axes.map((axis) => axis.withPadding(0.05));
  const corners = [paddedAxes[0].low, paddedAxes[0].high].flatMap((x) =>
    [paddedAxes[1].low, paddedAxes[1].high].map((y) => [x - a * y, y - b * x]),
  );
  const [[x0, x1], [y0, y1]] = range(2).map((dimension) => {
    const values = corners.map((corner) => corner[dimension]);
    return [dimension < width ? Math.max(0, findMin(values)) : findMin(values), findMax(values)];
  });
  return { outline: createRectangle([x0, y0], [x1, y1]), toPosition };
}

/** Below the h₁ axis, at the fraction `y`, draw the final answer for each interval of heights. */
function drawLevels(plot, netView, step, axis, y, opacity) {
  const [top, bottom] = [0.65, 1.05].map((lines) => y - (lines * plot.em) / plot.height);
  for (const [low, high, answer] of netView.getZone(step)?.levels ?? []) {
    const corners = [
      [axis.toFraction(low), top],
      [axis.toFraction(high), bottom],
    ];
    const colour = netView.getAnswerColour(answer);
    plot.withOpacity(0.6 * opacity, () => plot.fillBox(...corners, colour, 2));
  }
}

/** Draw one tinted horizontal lane per class. */
function drawLanes(plot, netView, showLabels) {
  const { answers, labelOrder } = netView;
  const height = 1 / answers.length;
  const showNames = showLabels && height * plot.height > 0.75 * plot.em;
  const style = { align: "right", shift: [-0.45, 0], maxWidth: 4.2 * plot.em };
  labelOrder.forEach((answer, lane) => {
    const [low, high] = [lane * height, (lane + 1) * height];
    plot.withOpacity(0.13, () =>
      plot.fillBox([0, low], [1, high], netView.getAnswerColour(answer)),
    );
    if (showNames) plot.drawText(answers[answer], [0, (low + high) / 2], style);
  });
}

/** Tint both sides of the decision threshold, which is at the x fraction `threshold`. */
function drawAnswers(plot, netView, threshold, showLabels) {
  const { answers, net, lastStep } = netView;
  const labels = answers.map((name) => `says ${name}`);
  const labelFits = (answer) =>
    plot.context.measureText(labels[answer]).width <
    Math.abs(answer - threshold) * plot.width - plot.em;
  labels.forEach((label, answer) => {
    plot.withOpacity(0.13, () =>
      plot.fillBox([threshold, 0], [answer, 1], netView.getAnswerColour(answer)),
    );
    if (!showLabels) return;
    const style = { colour: plot.colours.foreground, halo: true };
    if (labelFits(0) && labelFits(1)) {
      return plot.drawText(label, [(threshold + answer) / 2, 1], { ...style, shift: [0, 1.3] });
    }
    // The labels do not fit side by side, so one goes at the top and one at the bottom.
    const [align, sign] = answer ? ["right", -1] : ["left", 1];
    const layout = { align, maxWidth: plot.width - plot.em, shift: [0.5 * sign, -1.3 * sign] };
    plot.drawText(label, [answer, answer], { ...style, ...layout });
  });
  if (net.getUnit(lastStep, 0).weights.some(Boolean) || net.outputCount > 1)
    plot.drawLines([createVerticalLine(threshold)], plot.colours.foreground, showLabels ? 1.5 : 1);
}

/**
 * Draw the decision boundary in the last hidden layer's rectangle `corners`, and tint both sides.
 */
function drawLastCut(plot, netView, corners, toPosition, showLabels) {
  const { weights, bias } = netView.net.getUnit(netView.lastStep, 0);
  const computeOutput = ([x, y]) => weights[0] * x + weights[1] * y + bias;
  const sides = [[], []];
  const cut = [];
  for (const edge of range(4)) {
    const [from, to] = [corners[edge], corners[(edge + 1) % 4]];
    sides[Number(computeOutput(from) > 0)].push(from);
    if (computeOutput(from) > 0 === computeOutput(to) > 0) continue;
    const crossing = lerpVector(
      from,
      to,
      computeOutput(from) / (computeOutput(from) - computeOutput(to)),
    );
    for (const outline of [...sides, cut]) outline.push(crossing);
  }
  sides.forEach((outline, answer) => {
    if (!outline.length) return;
    const path = subdividePath([...outline, outline[0]], toPosition);
    plot.withOpacity(0.13, () => plot.fillPolygon(path, netView.getAnswerColour(answer)));
  });
  if (!cut.length) return;
  plot.drawLines([subdividePath(cut, toPosition)], plot.colours.foreground, 1.2);
  const middle = toPosition(lerpVector(...cut, 0.5)).map((fraction) => clamp(fraction, 0.05, 0.9));
  const style = { align: "left", shift: [0.5, -0.6], colour: plot.colours.foreground, halo: true };
  if (showLabels) plot.drawText("the cut", middle, style);
}
