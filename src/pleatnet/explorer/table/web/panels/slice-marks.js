// The layers of the slice's picture. Each draws a Raster on a Plot.

import { createRectangle } from "../../../web/draw/plot.js";
import { getLabelRgb } from "../../../web/style/label-colours.js";
import { CellStatus } from "../data/entries.js";

const MIN_CELL_PIXELS_FOR_TEXT = 20;
const MIN_CELL_PIXELS_FOR_GRID = 12;
const MAX_CROSS_COUNT = 5000;

/** Return the [x, y] position of a point given in samples. */
const toSamplePosition = (raster, column, row) => [column / raster.width, row / raster.height];

const getSampleCentre = (raster, index) =>
  toSamplePosition(raster, (index % raster.width) + 0.5, Math.floor(index / raster.width) + 0.5);

/** Return the length of a sample's shorter side, in CSS pixels. */
const getSampleSize = (plot, raster) =>
  Math.min(plot.width / raster.width, plot.height / raster.height);

/** Fill each sample with its answer's colour, and leave it transparent if it is blank. */
export function drawAnswers(plot, raster) {
  const { width, height, answers } = raster;
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = [];
  const packColour = (label) =>
    new Uint32Array(Uint8Array.of(...getLabelRgb(label), 255).buffer)[0];
  for (let row = 0, index = 0; row < height; row++)
    for (let column = 0; column < width; column++, index++)
      if (!raster.isBlank(index))
        pixels[(height - 1 - row) * width + column] = colours[answers[index]] ??= packColour(
          answers[index],
        );
  const source = Object.assign(document.createElement("canvas"), { width, height });
  source.getContext("2d").putImageData(image, 0, 0);
  plot.context.imageSmoothingEnabled = false;
  plot.context.drawImage(source, plot.left, plot.top, plot.width, plot.height);
}

/** Separate large cells by lines, and write in each its label if that fits. */
export function drawCellDetails(plot, raster, labels) {
  const { width, height, answers } = raster;
  const size = getSampleSize(plot, raster);
  if (size < MIN_CELL_PIXELS_FOR_GRID) return;
  const lines = [];
  for (let column = 1; column < width; column++)
    lines.push([0, height].map((row) => toSamplePosition(raster, column, row)));
  for (let row = 1; row < height; row++)
    lines.push([0, width].map((column) => toSamplePosition(raster, column, row)));
  plot.withOpacity(0.4, () => plot.drawLines(lines, plot.colours.card));
  if (size < MIN_CELL_PIXELS_FOR_TEXT) return;
  answers.forEach((answer, index) => {
    if (raster.isBlank(index)) return;
    if (plot.context.measureText(labels[answer]).width > plot.width / width - 6) return;
    const [red, green, blue] = getLabelRgb(answer);
    const colour = 0.3 * red + 0.59 * green + 0.11 * blue > 135 ? "#000" : "#fff";
    plot.drawText(labels[answer], getSampleCentre(raster, index), { colour });
  });
}

/** Draw the borders between samples that lie in different leaves of the tree. */
export function drawRegions(plot, raster) {
  const { width, height, regionIds } = raster;
  const { context } = plot;
  const [sampleWidth, sampleHeight] = [plot.width / width, plot.height / height];
  const thickness = getSampleSize(plot, raster) > 6 ? 2 : 1;
  context.fillStyle = plot.colours.foreground;
  for (let row = 0, index = 0; row < height; row++)
    for (let column = 0; column < width; column++, index++) {
      const x = plot.left + column * sampleWidth;
      const y = plot.top + plot.height - row * sampleHeight;
      if (column && regionIds[index] !== regionIds[index - 1])
        context.fillRect(x - thickness / 2, y - sampleHeight, thickness, sampleHeight);
      if (row && regionIds[index] !== regionIds[index - width])
        context.fillRect(x, y - thickness / 2, sampleWidth, thickness);
    }
}

/** Draw a dot on each corrected sample: in its centre, or beside its text if it is large. */
export function drawCorrections(plot, raster) {
  const size = getSampleSize(plot, raster);
  const radius = Math.min(Math.max(0.3 * size, 0.8), 3);
  const shift = size < MIN_CELL_PIXELS_FOR_TEXT ? 0 : 0.3;
  raster.corrections.forEach((isCorrected, index) => {
    if (!isCorrected) return;
    const [x, y] = getSampleCentre(raster, index);
    plot.drawDot([x + shift / raster.width, y + shift / raster.height], radius);
  });
}

/** Draw a cross on each failing sample, including the listed `failures` that sampling skipped. */
export function drawFailures(plot, raster, { failures, verification }) {
  const { answers, statuses } = raster;
  const indices = failures.map((cell) => raster.findSample(cell)).filter((index) => index >= 0);
  for (let index = 0; index < answers.length; index++) {
    const isExtra = statuses[index] === CellStatus.NO_ENTRY && answers[index] >= 0;
    if (statuses[index] === CellStatus.WRONG || (isExtra && verification.checksEmptyCells))
      indices.push(index);
  }
  if (indices.length > MAX_CROSS_COUNT) {
    for (const index of indices) plot.drawDot(getSampleCentre(raster, index), 0.8);
    return;
  }
  const radius = Math.min(Math.max(0.35 * getSampleSize(plot, raster), 3.5), 10);
  const [dx, dy] = [radius / plot.width, radius / plot.height];
  const strokes = indices.flatMap((index) => {
    const [x, y] = getSampleCentre(raster, index);
    return [1, -1].map((sign) => [
      [x - dx, y - sign * dy],
      [x + dx, y + sign * dy],
    ]);
  });
  plot.drawLines(strokes, plot.colours.card, 4);
  plot.drawLines(strokes, plot.colours.foreground, 2);
}

/** Outline the cell at the x and y offsets `point`. The outline is never too small to see. */
export function drawSelection(plot, viewport, point) {
  const corners = [-1, 1].map((sign) =>
    viewport.map(([start, end], dimension) => {
      const radius = Math.max(0.5 / (end - start), 6 / (dimension ? plot.height : plot.width));
      return (point[dimension] + 0.5 - start) / (end - start) + sign * radius;
    }),
  );
  const outline = [createRectangle(...corners)];
  plot.drawLines(outline, plot.colours.card, 4.5);
  plot.drawLines(outline, plot.colours.foreground, 2);
}
