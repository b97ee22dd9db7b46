// The decision regions of a model with one or two inputs, sampled on a square grid.

import { clamp } from "./numbers.js";

const MAX_MULTIPLICATIONS = 6e7;

/**
 * Evaluate the whole model at the centre of every cell of the input plot.
 * @param {NetView} netView
 * @param {number} maxResolution The maximum `size`; MAX_MULTIPLICATIONS may reduce it.
 * @param {number[][]} positions The position of every row in the input plot.
 * @returns {object} `answers` holds class indices, with shape (size, size), row-major from the top
 *   left. `borderCells` lists the cells with a cut at their left or top edge, and `borderFraction`
 *   is their share. `enlargedCount` counts the rows whose region was enlarged.
 */
export function computeRegions(netView, maxResolution, positions) {
  const { model } = netView;
  const size = clamp(
    Math.floor(Math.sqrt(MAX_MULTIPLICATIONS / model.weightCount)),
    8,
    maxResolution,
  );
  const [xAxis, yAxis] = netView.inputScene.postReluAxes;
  const columnCount = netView.net.widths[0];
  const [regionIds, answers] = [new Int32Array(size * size), new Int32Array(size * size)];
  const scanline = new Float64Array(size * columnCount);
  for (let y = 0; y < size; y++) {
    for (let x = 0; x < size; x++) {
      scanline[x * columnCount] = xAxis.fromFraction((x + 0.5) / size);
      if (columnCount === 2) scanline[x * 2 + 1] = yAxis.fromFraction(1 - (y + 0.5) / size);
    }
    const prediction = model.predict(scanline);
    regionIds.set(prediction.regionIds, y * size);
    answers.set(prediction.answers, y * size);
  }
  const borderCells = [];
  regionIds.forEach((id, cell) => {
    const differsFromLeft = cell % size > 0 && id !== regionIds[cell - 1];
    if (differsFromLeft || (cell >= size && id !== regionIds[cell - size])) borderCells.push(cell);
  });
  const rows = positions
    .map(([x, y], row) => ({
      x: Math.floor(x * size),
      y: Math.floor((1 - y) * size),
      answer: netView.route.answers[row],
    }))
    .filter((_, row) => !netView.undrawn.has(row));
  const enlargedCount = enlargeMissedRegions(answers, size, rows);
  const borderFraction = borderCells.length / size ** 2;
  return { size, answers, borderCells, borderFraction, enlargedCount };
}

/**
 * Write a disc into `answers` around each of `rows` whose region the grid missed, and return their
 * count. A disc excludes the cells that are nearer to another row.
 */
function enlargeMissedRegions(answers, size, rows) {
  const missedRows = new Set(rows.filter(({ x, y, answer }) => answers[y * size + x] !== answer));
  if (!missedRows.size) return 0;
  const radius = Math.round(size * clamp(0.35 / Math.sqrt(rows.length), 1 / 120, 1 / 32));
  const sampledAnswers = answers.slice();
  const minDistances = new Float32Array(size * size).fill(radius + 0.5);
  for (const row of rows) {
    for (let y = Math.max(row.y - radius, 0); y <= Math.min(row.y + radius, size - 1); y++) {
      for (let x = Math.max(row.x - radius, 0); x <= Math.min(row.x + radius, size - 1); x++) {
        const [cell, distance] = [y * size + x, Math.hypot(x - row.x, y - row.y)];
        if (distance >= minDistances[cell]) continue;
        minDistances[cell] = distance;
        answers[cell] = missedRows.has(row) ? row.answer : sampledAnswers[cell];
      }
    }
  }
  return missedRows.size;
}
