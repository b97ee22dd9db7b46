// Row markers. Each class has a shape as well as a colour, for colour-blind users.

import { clamp, computeJitter, findMin, range } from "../maths/numbers.js";
import { getLabelColour } from "../style/label-colours.js";
import { CIRCLE, SQUARE, getLabelShape } from "../style/label-shapes.js";

// Above this many highlighted rows, the other rows are dimmed instead of drawing rings.
const MAX_HIGHLIGHT_RINGS = 12;

/** Start a new path with `shape`. The centre and `radius` are in pixels. */
function traceMarker(context, [x, y], shape, radius) {
  context.beginPath();
  if (shape === CIRCLE) return context.arc(x, y, radius, 0, 2 * Math.PI);
  for (const [dx, dy] of shape) context.lineTo(x + radius * dx, y + radius * dy);
  context.closePath();
}

/** Return a radius in pixels that suits `count` markers on `plot`. */
export function computeMarkerRadius(plot, count) {
  const meanSideLength = Math.sqrt(plot.width * plot.height);
  return clamp(
    (0.19 * meanSideLength) / Math.sqrt(count),
    meanSideLength / 190,
    meanSideLength / 42,
  );
}

/**
 * Draw the rows in a fixed shuffled order, so that no class hides another, and store their pixels
 * in `plot.pixels` for hit testing.
 * @param {Plot} plot
 * @param {object} dataset A NetView, or any `{ trueLabels, undrawn?, groups? }`.
 * @param {Array<?number[]>} positions One position per row, or null to omit the row.
 * @param {object} options `selectedRow` (an index), `highlightedRows` (a Set of indices), `radius`
 *   (in pixels) and `showGroupSymbols`.
 */
export function drawRows(plot, dataset, positions, options = {}) {
  const { selectedRow = null, highlightedRows = null, radius, showGroupSymbols = true } = options;
  const { context, colours } = plot;
  const size = radius ?? computeMarkerRadius(plot, positions.length);
  dataset.drawOrder ??= range(positions.length).sort(
    (a, b) => computeJitter(a + 0.5) - computeJitter(b + 0.5),
  );
  const isDrawn = (row) => row === selectedRow || !dataset.undrawn?.has(row);
  const pixels = positions.map((position, row) =>
    position && isDrawn(row) ? plot.toPixel(position) : null,
  );
  const drawnKeys = new Set();
  Object.assign(context, { strokeStyle: colours.card, lineWidth: size / 4 });
  const isDimmed = (row) =>
    highlightedRows?.size > MAX_HIGHLIGHT_RINGS && !highlightedRows.has(row);
  for (const row of dataset.drawOrder) {
    if (!pixels[row]) continue;
    // Folds make rows coincide. One marker per pixel is faster and keeps edges antialiased.
    const markerKey = `${dataset.trueLabels[row]} ${isDimmed(row)} ${pixels[row].map(Math.round)}`;
    if (drawnKeys.has(markerKey)) continue;
    drawnKeys.add(markerKey);
    traceMarker(context, pixels[row], getLabelShape(dataset.trueLabels[row]), size);
    context.fillStyle = getLabelColour(dataset.trueLabels[row]);
    plot.withOpacity(isDimmed(row) ? 0.25 : 1, () => {
      if (size > 2.2) plot.withOpacity(0.7, () => context.stroke());
      context.fill();
    });
  }
  const getRowPixels = (rows = []) => [...rows].map((row) => pixels[row]).filter(Boolean);
  if (highlightedRows?.size <= MAX_HIGHLIGHT_RINGS)
    drawOutlines(plot, getRowPixels(highlightedRows), CIRCLE, size);
  const { changed, unproven, wrong } = (showGroupSymbols && dataset.groups) || {};
  drawOutlines(plot, getRowPixels(changed?.rows), CIRCLE, size);
  drawOutlines(plot, getRowPixels(unproven?.rows), SQUARE, size);
  drawCrosses(plot, getRowPixels(wrong?.rows), size);
  if (pixels[selectedRow])
    drawSelectedMarker(plot, pixels[selectedRow], dataset.trueLabels[selectedRow], size);
  plot.pixels = pixels;
}

function drawOutlines({ context, colours }, pixels, shape, size) {
  Object.assign(context, { strokeStyle: colours.foreground, lineWidth: 1.2 });
  for (const pixel of pixels) {
    traceMarker(context, pixel, shape, 1.3 * size + 2.5);
    context.stroke();
  }
}

function drawCrosses({ context, colours }, pixels, size) {
  const halfLength = size * (pixels.length > 100 ? 0.8 : 1.3);
  context.beginPath();
  for (const [x, y] of pixels) {
    for (const slope of [-1, 1]) {
      context.moveTo(x - halfLength, y - slope * halfLength);
      context.lineTo(x + halfLength, y + slope * halfLength);
    }
  }
  Object.assign(context, {
    strokeStyle: colours.foreground,
    lineWidth: Math.max(0.7, halfLength / 3.5),
  });
  context.stroke();
}

function drawSelectedMarker(plot, pixel, label, size) {
  const { context, colours } = plot;
  traceMarker(context, pixel, CIRCLE, 1.6 * size + 4);
  Object.assign(context, {
    fillStyle: colours.card,
    strokeStyle: colours.foreground,
    lineWidth: 2,
  });
  context.fill();
  context.stroke();
  traceMarker(context, pixel, getLabelShape(label), size + 0.5);
  context.fillStyle = getLabelColour(label);
  context.fill();
}

/** Draw the number of unclamped `positions` that are outside the plot area, if there are any. */
export function drawOutlierCount(plot, positions) {
  const outlierCount = positions.filter((position) =>
    position.some((fraction) => fraction < 0 || fraction > 1),
  ).length;
  const style = { align: "right", shift: [-0.6, -0.9], halo: true };
  if (outlierCount) plot.drawText(`${outlierCount} far out, drawn at the edge`, [1, 0], style);
}

/**
 * Return the index of the drawn row nearest to the pointer, or null if none is within 14 pixels (24
 * for touch).
 */
export function findRowNearPointer(plot, event) {
  const [x, y] = plot.toPixel(plot.getPointerPosition(event));
  const distances = (plot.pixels ?? []).map((pixel) =>
    pixel ? Math.hypot(pixel[0] - x, pixel[1] - y) : Infinity,
  );
  const minDistance = findMin(distances);
  return minDistance < (event.pointerType === "touch" ? 24 : 14)
    ? distances.indexOf(minDistance)
    : null;
}

/** On click, select the nearest row, or clear the selection if no row is in range. */
export function bindRowSelection(plot, store) {
  plot.canvas.addEventListener("click", (event) =>
    store.set({ row: findRowNearPointer(plot, event) }),
  );
  plot.canvas.addEventListener("pointermove", (event) => {
    plot.canvas.style.cursor = findRowNearPointer(plot, event) === null ? "" : "pointer";
  });
}
