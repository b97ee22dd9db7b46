// The input panel: the rows in input space, over the model's decision regions.

import { clamp } from "../maths/numbers.js";
import { computeRegions } from "../maths/regions.js";
import { getLabelRgb } from "../style/label-colours.js";
import { getById, setChildren } from "../text/dom.js";
import { formatInteger } from "../text/format.js";
import { Plot, clampToPlot, createRectangle } from "./plot.js";
import { bindRowSelection, drawRows } from "./rows.js";
import { drawAxes } from "./stage.js";

/** Mount the input panel and return its Plot. */
export function mountInput(store) {
  const plot = new Plot(getById("input"));
  bindRowSelection(plot, store);
  store.watchNet(["row"], ({ netView, row }) => {
    const { data, route } = netView;
    const hasRegions = data.columns.length <= 2;
    const boxNote = route.patched
      ? "; patches are boxed, true to size"
      : "; proven boxes are drawn";
    plot.clear();
    const resolution = 100 * Math.ceil((plot.width * devicePixelRatio) / 80);
    const regions = hasRegions && drawRegions(plot, netView, resolution);
    setChildren(
      getById("input-note"),
      hasRegions
        ? "tinted by what the model says"
        : `${formatInteger(data.columns.length)} numbers each, flattened to two`,
      regions.enlargedCount > 0 && ", with thin regions widened at their rows",
      route.boxes.length > 0 && boxNote,
    );
    drawAxes(plot, netView, 0, netView.inputScene.postReluAxes, true);
    drawRows(plot, netView, computeInputPositions(netView), { selectedRow: row });
    drawBoxes(plot, netView.inputScene.postReluAxes, route.boxes);
    plot.drawBorder();
  });
  return plot;
}

/** Outline `boxes`, of shape (boxCount, 2, 2): the low and the high corner in data units. */
export function drawBoxes(plot, axes, boxes) {
  const toPosition = (corner) =>
    axes.map((axis, dimension) => clamp(axis.toFraction(corner[dimension]), -1, 2));
  const outlines = boxes.map((corners) => createRectangle(...corners.map(toPosition)));
  plot.withClip(() =>
    plot.withOpacity(0.7, () => plot.drawLines(outlines, plot.colours.foreground)),
  );
}

/** Return the clamped position of every row in the input plot. */
export function computeInputPositions({ inputScene }) {
  const { projectTrack } = inputScene.interpolateState(1);
  return inputScene.tracks.map((track) => projectTrack(track, clampToPlot));
}

/**
 * Tint the decision regions of the whole model and draw their borders. `maxResolution` is in cells
 * per side, and `strength` scales the opacity. Return the regions, which are cached on `netView`.
 */
export function drawRegions(plot, netView, maxResolution, strength = 1) {
  netView.regions ??= {};
  netView.regions[maxResolution] ??= computeRegions(
    netView,
    maxResolution,
    computeInputPositions(netView),
  );
  const regions = netView.regions[maxResolution];
  const drawImage = (image, opacity) =>
    plot.withOpacity(opacity, () =>
      plot.context.drawImage(image, plot.left, plot.top, plot.width, plot.height),
    );
  plot.context.imageSmoothingQuality = "high";
  drawImage(createTintImage(regions, netView.data.classes.length), 0.17 * strength);
  // The opacity of borders decreases with their coverage, so that they never hide the plot.
  const borderOpacity = Math.min(0.5, 0.05 / regions.borderFraction) * Math.min(strength, 1);
  drawImage(createBorderImage(regions, plot.colours.foreground), borderOpacity);
  return regions;
}

function createCanvas(image) {
  const { width, height } = image;
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Return a canvas with one pixel per cell, in the colour of the cell's predicted label. */
function createTintImage({ size, answers }, labelCount) {
  const colours = Array.from({ length: labelCount }, (_, label) => [...getLabelRgb(label), 255]);
  const packedColours = new Uint32Array(Uint8Array.from(colours.flat()).buffer);
  const image = new ImageData(size, size);
  new Uint32Array(image.data.buffer).set(answers.map((label) => packedColours[label]));
  return createCanvas(image);
}

/** Return a canvas with one pixel per cell, which is `colour` on a border and else transparent. */
function createBorderImage({ size, borderCells }, colour) {
  const image = new ImageData(size, size);
  for (const cell of borderCells) image.data[4 * cell + 3] = 255;
  const canvas = createCanvas(image);
  const context = canvas.getContext("2d");
  Object.assign(context, { globalCompositeOperation: "source-in", fillStyle: colour });
  context.fillRect(0, 0, size, size);
  return canvas;
}
