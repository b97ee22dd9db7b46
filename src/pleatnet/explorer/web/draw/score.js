// The score panel: the runs and cuts along the score, and above them the tail's current heights.

import { Axis } from "../maths/axis.js";
import {
  clamp,
  computeJitter,
  countBelow,
  findMax,
  lerp,
  range,
  smoothstep,
} from "../maths/numbers.js";
import { Profile, createScoreAxis, interpolateVertex } from "../maths/profile.js";
import { getLabelCssColour } from "../style/label-colours.js";
import { getById, setChildren } from "../text/dom.js";
import { formatCount, formatRowName } from "../text/format.js";
import { Plot, clampToPlot, createRectangle, createVerticalLine, subdividePath } from "./plot.js";
import { bindRowSelection, drawRows } from "./rows.js";

const MAX_DRAWN_CUTS = 120;
const NEURON_SAMPLE_COUNT = 700; // samples per neuron along the score axis
const MAX_DRAWN_NEURONS = 12;

/** Mount the score panel and its overview histogram, and return the main Plot. */
export function mountScore(store, player) {
  const plot = new Plot(getById("score"), [4.6, 0.6, 0.4, 3.1]);
  const overview = new Plot(getById("score-overview"), [4.6, 0.3, 0.4, 0.3]);
  bindRowSelection(plot, store);
  overview.onDrag(([x]) =>
    player.jumpTo(
      store.netView.findNearestTailStep(createScoreAxis(store.netView).fromFraction(x)),
    ),
  );

  let transition;
  store.watchNet([], ({ netView }) => {
    getById("score-card").hidden = !netView.head;
    if (!netView.head) return;
    const { runs } = netView.head;
    const exceptionCount = runs.exception.filter(Boolean).length;
    const source = netView.frontDepth ? `layer ${netView.frontDepth}'s neurons` : "its inputs";
    const runCountText = formatCount(runs.size.length, "run");
    const counts = `${runCountText}, ${formatCount(exceptionCount, "exception")}`;
    getById("score-card").classList.toggle("tailless", !netView.head.spans.some(Boolean));
    setChildren(
      getById("score-note"),
      `each row as one number, a weighted sum of ${source} · ${counts}`,
    );
    const [noColour, yesColour] = [0, 1].map((answer) =>
      getLabelCssColour(netView.getAnswerLabel(answer)),
    );
    getById("run-swatch").style.background =
      `linear-gradient(90deg, ${noColour} 50%, ${yesColour} 0)`;
    overview.canvas.hidden = !netView.head.windowed;
  });
  store.watchNet(["step"], ({ netView, step }) => {
    if (!netView.head) return;
    const [from, to] = [Math.max(step - 1, 0), step].map(
      (profileStep) => new Profile(netView, profileStep),
    );
    const axes = from.window && to.window ? [from.xAxis, to.xAxis] : [to.xAxis];
    const scoreRange = new Axis(
      Math.min(axes[0].low, to.xAxis.low),
      findMax(axes.map((a) => a.high)),
    );
    transition = {
      from,
      to,
      line: to.heights && to.buildOutline(scoreRange),
      neurons: to.sampleNeurons(NEURON_SAMPLE_COUNT),
    };
  });
  store.watchNet(["position", "row"], ({ netView, progress, row }) => {
    if (!netView.head) return;
    const transitionProgress = smoothstep(progress, 0.1, 0.85);
    const xAxis = transition.from.xAxis.interpolateTo(transition.to.xAxis, transitionProgress);
    plot.xAxis = xAxis;
    drawSpan(plot.clear(), netView, transition.to.step, xAxis);
    if (transition.neurons)
      plot.withOpacity(smoothstep(transitionProgress, 0.6, 1), () =>
        drawNeurons(plot, transition.neurons),
      );
    drawProfile(plot, transition, xAxis, transitionProgress, row);
    drawRuns(plot, netView, xAxis);
    if (netView.head.windowed) drawOverview(overview.clear(), netView, xAxis);
  });
  return plot;
}

/** Shade the score interval that `step` acts on. */
function drawSpan(plot, netView, step, xAxis) {
  const span = netView.getSpan(step);
  if (!span) return;
  const [left, right] = span.map((score) => clamp(xAxis.toFraction(score), 0, 1));
  const bottom = (-1.55 * plot.em) / plot.height;
  plot.withOpacity(0.13, () => plot.fillBox([left, bottom], [right, 1], plot.colours.muted, 3));
}

/**
 * Draw up to MAX_DRAWN_NEURONS rows of `neurons` (width, sampleCount), each in its own lane and
 * scale. A cube root keeps low peaks visible beside high ones.
 */
function drawNeurons(plot, neurons) {
  const lanes = Math.min(neurons.length, MAX_DRAWN_NEURONS);
  for (const lane of range(lanes)) {
    const values = neurons[Math.round((lane * (neurons.length - 1)) / Math.max(1, lanes - 1))];
    const [maxValue, baseline] = [findMax(values) || 1, 0.98 - (0.76 * (lane + 1)) / lanes];
    const outline = values.map((value, index) => [
      index / (values.length - 1),
      baseline + (0.68 / lanes) * Math.cbrt(value / maxValue),
    ]);
    plot.withOpacity(0.35, () =>
      plot.fillPolygon([[0, baseline], ...outline, [1, baseline]], plot.colours.muted),
    );
    plot.drawLines([outline], plot.colours.muted, 0.7);
  }
}

/** Draw the outline and the rows at `transitionProgress` (0 to 1) between two Profiles. */
function drawProfile(plot, { from, to, line }, xAxis, transitionProgress, selectedRow) {
  const { netView } = to;
  const { scores } = netView.head;
  const isSameZone = to.zone && from.zone === to.zone;
  plot.withOpacity(isSameZone ? 0 : 1 - smoothstep(transitionProgress, 0, 0.4), () =>
    drawHeights(plot, from),
  );
  plot.withOpacity(isSameZone ? 1 : smoothstep(transitionProgress, 0.6, 1), () =>
    drawHeights(plot, to),
  );

  const vertexToPosition = ([score, before, after]) => [
    xAxis.toFraction(score),
    lerp(
      (from.yAxis ?? to.yAxis).toFraction(before),
      to.yAxis.toFraction(after),
      transitionProgress,
    ),
  ];
  const radius = clamp(1.7 * Math.sqrt(plot.width / scores.length), 0.13 * plot.em, 0.5 * plot.em);
  if (line) {
    const draw = () =>
      plot.drawLines([subdividePath(line, vertexToPosition)], plot.colours.muted, 1.2);
    plot.withClip(() =>
      plot.withOpacity(from.yAxis ? 1 : smoothstep(transitionProgress, 0.6, 1), draw),
    );
    if (to.window && scores.length < netView.data.rowCount)
      drawRunEnds(plot, netView, line, vertexToPosition, xAxis);
  }
  const computeRowY = ({ yAxis, heights, step }, row) => {
    if (yAxis) return yAxis.toFraction(heights[row]);
    const answer = netView.getAnswerIndex(netView.trueLabels[row]);
    const labelY = 0.08 + 0.48 * answer + 0.36 * computeJitter(row);
    return netView.isTailStep(step) ? 0.2 * labelY : labelY;
  };
  const unclampedPositions = scores.map((score, row) => [
    xAxis.toFraction(score),
    lerp(computeRowY(from, row), computeRowY(to, row), transitionProgress),
  ]);
  const positions = unclampedPositions.map(([x, y], row) => {
    const isOutOfView = y > 1 || ((from.window || to.window) && (x < 0 || x > 1));
    return isOutOfView && row !== selectedRow ? null : [clamp(x, 0.003, 0.997), clampToPlot(y)];
  });
  const outOfViewCount = positions.filter((position) => !position).length;
  if (outOfViewCount && transitionProgress === 1 && !netView.head.windowed) {
    const note = `${formatCount(outOfViewCount, "row")} out of view`;
    plot.drawText(note, [1, 1], { align: "right", shift: [-0.5, 0.9], halo: true });
  }
  drawRows(plot, netView, positions, {
    selectedRow,
    highlightedRows: to.window ? null : netView.getScene(to.step).highlightedRows,
    radius: to.window && netView.head.windowed ? Math.max(radius, 0.28 * plot.em) : radius,
  });
  if (selectedRow !== null)
    drawOutOfViewCue(
      plot,
      formatRowName(netView.data, selectedRow),
      unclampedPositions[selectedRow],
    );
  plot.drawBorder();
}

/** If the position [x, y] is outside the plot, draw `rowName` and an arrow that points to it. */
function drawOutOfViewCue(plot, rowName, [x, y]) {
  if (x >= 0 && x <= 1 && y <= 1) return;
  const arrow = x < 0 ? "←" : x > 1 ? "→" : "↑";
  const text = `${rowName} is out of view`;
  const isAtLeft = x < 0.5;
  const position = [clamp(x, 0, 1), clamp(y, 0.1, 0.72)];
  plot.drawText(isAtLeft ? `${arrow} ${text}` : `${text} ${arrow}`, position, {
    align: isAtLeft ? "left" : "right",
    shift: [isAtLeft ? 1.4 : -1.4, 0],
    colour: plot.colours.foreground,
    halo: true,
  });
}

/** Draw the y axis of a Profile, and tint each interval of heights by its final answer. */
function drawHeights(plot, { netView, step, yAxis, name, zone }) {
  if (!yAxis) {
    const width = netView.net.widths[step];
    const lanes = width > MAX_DRAWN_NEURONS ? `${MAX_DRAWN_NEURONS} of ${width}` : width;
    const text = netView.isTailStep(step) ? `${lanes} neurons` : "rows, by label";
    return plot.drawText(text, [0, 0.5], { rotated: true, shift: [-1, 0] });
  }
  plot.drawAxis(1, yAxis, name);
  let levels = zone?.levels ?? [];
  if (step === netView.lastStep)
    levels = [
      [yAxis.low, 0, 0],
      [0, yAxis.high, 1],
    ];
  if (step === netView.net.depth && !zone) {
    const { weights, bias } = netView.net.getUnit(netView.lastStep, 0);
    const [cut, above] = [-bias / weights[0], Number(weights[0] > 0)];
    levels = [
      [0, cut, 1 - above],
      [cut, yAxis.high, above],
    ];
  }
  plot.withClip(() => {
    for (const [low, high, answer] of levels) {
      const [bottom, top] = [low, high].map((height) => yAxis.toFraction(height));
      const isThin = (top - bottom) * plot.height < 3;
      plot.withOpacity(isThin ? 0.5 : 0.12, () =>
        plot.fillBox([0, bottom], [1, top], netView.getAnswerColour(answer), 1.5),
      );
    }
  });
  if (!zone || levels.length < 3) return;
  const [low, high] = levels[1].map((height) => yAxis.toFraction(height));
  const isThin = (high - low) * plot.height < 3;
  const style = { align: "right", shift: [-0.5, isThin ? -0.6 : 0], halo: true };
  plot.drawText(isThin ? "slot" : "band", [1, (low + high) / 2], {
    ...style,
    colour: plot.colours.foreground,
  });
}

/** Return the indices of the runs that overlap `xAxis`. */
function findVisibleRuns({ head: { runs } }, xAxis) {
  const first = countBelow(runs.high, xAxis.low);
  return range(countBelow(runs.low, xAxis.high) - first).map((index) => first + index);
}

/** Draw both end rows of the visible runs, since a sampled page has few rows within a window. */
function drawRunEnds(plot, netView, line, vertexToPosition, xAxis) {
  const { runs } = netView.head;
  const visibleRuns = findVisibleRuns(netView, xAxis).slice(0, 400);
  const trueLabels = visibleRuns.flatMap((run) => [runs.lowLabel[run], runs.highLabel[run]]);
  const positions = visibleRuns
    .flatMap((run) => [runs.low[run], runs.high[run]])
    .map((score) => vertexToPosition(interpolateVertex(line, score)))
    .map((position) =>
      position.every((fraction) => fraction >= 0 && fraction <= 1) ? position : null,
    );
  drawRows(plot, { trueLabels }, positions, { radius: 0.28 * plot.em });
}

/** Draw the runs as bars below the plot, the exceptions as dots, and the cuts as vertical lines. */
function drawRuns(plot, netView, xAxis) {
  const { runs, cuts } = netView.head;
  const emToY = (lines) => (-lines * plot.em) / plot.height;
  const scoreToX = (score) => clamp(xAxis.toFraction(score), 0, 1);
  const visibleRuns = findVisibleRuns(netView, xAxis);
  const stride = Math.ceil(visibleRuns.length / 6000) | 1; // Odd, so that both labels are sampled.
  for (const run of visibleRuns.filter((_, index) => index % stride === 0)) {
    const colour = netView.getAnswerColour(runs.yes[run]);
    const minSize = visibleRuns.length > MAX_DRAWN_CUTS ? 0.7 : 3;
    plot.fillBox(
      [scoreToX(runs.low[run]), emToY(0.3)],
      [scoreToX(runs.high[run]), emToY(0.95)],
      colour,
      minSize,
    );
    if (runs.exception[run])
      plot.drawDot([(scoreToX(runs.low[run]) + scoreToX(runs.high[run])) / 2, emToY(1.3)], 1.5);
  }
  const visible = cuts.slice(countBelow(cuts, xAxis.low), countBelow(cuts, xAxis.high));
  const drawnCuts = visible.length > MAX_DRAWN_CUTS ? netView.head.mainCuts : visible;
  const cutFractions = drawnCuts
    .map((cut) => xAxis.toFraction(cut))
    .filter((x) => x >= 0 && x <= 1);
  const createCutLines = (...ends) => cutFractions.map((x) => createVerticalLine(x, ...ends));
  plot.withOpacity(0.8, () =>
    plot.drawLines(createCutLines(emToY(0.35), emToY(-0.35)), plot.colours.foreground),
  );
  if (cutFractions.length <= 12)
    plot.withOpacity(0.3, () =>
      plot.drawLines(createCutLines(), plot.colours.foreground, 1, [3, 3]),
    );
  plot.drawText("runs", [0, emToY(0.62)], { align: "right", shift: [-0.45, 0] });
  plot.drawText("score", [0, emToY(2.3)], {
    align: "right",
    shift: [-0.45, 0],
    colour: plot.colours.foreground,
  });
  plot.drawTicks(0, xAxis, { labelOffset: 2.3 });
}

/** Draw the mirrored score histograms of both labels, and outline the range of `xAxis`. */
function drawOverview(plot, netView, xAxis) {
  const { edges, counts } = netView.head;
  const scoreAxis = createScoreAxis(netView);
  const maxRootCount = Math.sqrt(findMax(counts.flat()));
  counts.forEach((bins, answer) =>
    bins.forEach((count, bin) => {
      const height = 0.5 + (answer - 0.5) * (Math.sqrt(count) / maxRootCount);
      const corners = [
        [scoreAxis.toFraction(edges[bin]), 0.5],
        [scoreAxis.toFraction(edges[bin + 1]) - 0.001, height],
      ];
      plot.fillBox(...corners, netView.getAnswerColour(answer));
    }),
  );
  const [left, right] = [xAxis.low, xAxis.high].map((score) =>
    clamp(scoreAxis.toFraction(score), 0, 1),
  );
  plot.drawLines([createRectangle([left, 0], [right, 1])], plot.colours.foreground, 1.5);
  plot.drawText("all rows", [0, 0.5], { align: "right", shift: [-0.3, 0] });
}
