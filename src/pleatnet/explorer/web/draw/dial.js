// The dial, which rotates the projection of two columns. dial.py precomputes the cost per angle.

import { Axis } from "../maths/axis.js";
import { dot } from "../maths/network.js";
import { clamp, findMax, range } from "../maths/numbers.js";
import { getById, renderDefinitions, setChildren } from "../text/dom.js";
import { formatDecimal, formatInteger } from "../text/format.js";
import { Plot, clampToPlot, createVerticalLine } from "./plot.js";
import { computeMarkerRadius, drawRows } from "./rows.js";

export function mountDial(store) {
  const plot = new Plot(getById("dial"), [0.3, 0.3, 0.3, 0.3]);
  const chart = new Plot(getById("sweep"), [4.7, 0.6, 1, 3]);
  const slider = getById("angle");
  const setAngle = (degrees) => store.set({ dialAngle: Math.min(Math.round(degrees), 179) });
  slider.addEventListener("input", () => setAngle(slider.valueAsNumber));
  plot.onDrag(([x, y]) => setAngle(((Math.atan2(y - 0.5, x - 0.5) * 180) / Math.PI + 180) % 180));
  chart.onDrag(([x]) => setAngle(180 * clamp(x, 0, 1)));
  getById("best-angle").addEventListener("click", () => {
    // In play, null makes the dial track the best angle across edits.
    store.set({ dialAngle: store.data.board ? null : store.data.dial.best });
  });

  store.watchData(["angle", "row", "stale"], ({ data, angle, row, stale }) => {
    if (!data.dial) return;
    const counts = data.dial.counts[data.dial.angles.indexOf(angle)];
    slider.value = angle;
    slider.ariaValueText = `${formatDecimal(angle, 4)} degrees`;
    drawDial(plot.clear(), data, angle, row);
    drawSweep(chart.clear(), data.dial, angle, counts);
    // In play, the depths come from the two nets built at this angle with the user's settings.
    const [changes, ...depths] = counts ?? [];
    const [paper, pleat] = data.board ? data.routes.map(({ depth }) => depth) : depths;
    const formatOptionalCount = (count) => (count === undefined ? "none" : formatInteger(count));
    const layers = [
      ["layers, folded", stale ? "…" : formatOptionalCount(paper)],
      ["layers, pleated", stale ? "…" : formatOptionalCount(pleat)],
    ];
    const pairs = [
      ["angle", `${formatDecimal(angle, 4)}°`],
      ["label changes", formatOptionalCount(changes)],
    ];
    setChildren(
      getById("dial-counts"),
      renderDefinitions([...pairs, ...(data.classes.length > 2 ? [] : layers)]),
    );
    getById("dial-note").hidden = data.classes.length > 2;
    getById("merged").hidden = Boolean(counts);
  });
}

/** Draw the normalized rows and their orthogonal projections onto the line at `degrees`. */
function drawDial(plot, { dial: { centre, scale }, values, codes, undrawn }, degrees, selectedRow) {
  const rows = { trueLabels: codes, undrawn: new Set(undrawn) };
  const direction = [Math.cos((degrees * Math.PI) / 180), Math.sin((degrees * Math.PI) / 180)];
  const toPosition = (point) => point.map((value) => clampToPlot(0.5 + 0.47 * value));
  const distanceToPosition = (distance) =>
    toPosition(direction.map((component) => component * distance));
  const points = codes.map((_, row) =>
    range(2).map(
      (dimension) => (values[2 * row + dimension] - centre[dimension]) / scale[dimension],
    ),
  );
  const positions = points.map(toPosition);
  const projections = points.map((point) =>
    distanceToPosition(clamp(dot(direction, point), -1.04, 1.04)),
  );
  const isSparse = points.length <= 60;
  const connectedRows = range(points.length).filter((row) => isSparse || row === selectedRow);
  const radius = computeMarkerRadius(plot, points.length);
  plot.drawLines(
    connectedRows.map((row) => [positions[row], projections[row]]),
    plot.colours.muted,
    1,
    [3, 3],
  );
  plot.withOpacity(isSparse ? 0.5 : 0.35, () => drawRows(plot, rows, positions, { radius }));
  plot.drawLines(
    [[distanceToPosition(-1.04), distanceToPosition(1.04)]],
    plot.colours.foreground,
    1.5,
  );
  drawRows(plot, rows, projections, { selectedRow, radius: Math.max(radius, 2.6) });
}

/** Plot the label changes against the angle, and mark `angle` (in degrees). */
function drawSweep(plot, { angles, counts }, angle, currentCounts) {
  const validSamples = counts.flatMap((count, index) => (count ? [[angles[index], count[0]]] : []));
  const maxChanges = findMax([1, ...validSamples.map(([, changes]) => changes)]);
  const [xAxis, yAxis] = [new Axis(0, 180), new Axis(0, 1.1 * maxChanges)];
  const toPosition = ([degrees, changes]) => [xAxis.toFraction(degrees), yAxis.toFraction(changes)];
  plot.drawBorder();
  plot.drawAxis(0, xAxis, "angle in degrees", { tickValues: [0, 90, 180] });
  plot.drawAxis(1, yAxis, "label changes", { integersOnly: true });
  plot.drawLines([validSamples.map(toPosition)], plot.colours.foreground, 1.5);
  plot.drawLines([createVerticalLine(xAxis.toFraction(angle))], plot.colours.muted, 1, [3, 3]);
  if (currentCounts) plot.drawDot(toPosition([angle, currentCounts[0]]));
}
