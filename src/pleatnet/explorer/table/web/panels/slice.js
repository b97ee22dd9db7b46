// The picture of a slice: two axes vary, and the others keep the selected cell's values.

import { Axis } from "../../../web/maths/axis.js";
import { clamp, findMax } from "../../../web/maths/numbers.js";
import { createElement, getById, setChildren } from "../../../web/text/dom.js";
import { formatInteger } from "../../../web/text/format.js";
import { Raster } from "../data/raster.js";
import { TaskRunner } from "../data/scheduler.js";
import {
  drawAnswers,
  drawCellDetails,
  drawCorrections,
  drawFailures,
  drawRegions,
  drawSelection,
} from "./slice-marks.js";
import { renderSwatchKey } from "./text.js";

const MAX_LISTED_VALUES = 4;

const measureTicks = (plot, ticks) =>
  findMax([0, ...[...ticks.values()].map((label) => plot.context.measureText(label).width)]);

/** Clear `plot`, fit its left margin to the y labels, and draw the axes. */
function drawSliceAxes(plot, { axes, xAxis, yAxis, viewport }) {
  const drawAxis = (dimension, axis, ticks) =>
    plot.drawAxis(dimension, new Axis(...viewport[dimension].map((end) => end - 0.5)), axis.name, {
      tickValues: [...ticks.keys()],
      formatLabel: (offset) => ticks.get(offset),
    });
  plot.clear();
  const maxYTickCount = Math.max(2, plot.height / (1.7 * plot.em));
  const yTicks = axes[yAxis]?.computeTicks(...viewport[1], maxYTickCount);
  plot.margins[0] = yTicks ? clamp(measureTicks(plot, yTicks) / plot.em + 2.2, 3, 10) : 0.6;
  plot.clear();
  if (yTicks) drawAxis(1, axes[yAxis], yTicks);
  const labelWidth = measureTicks(plot, axes[xAxis].computeTicks(...viewport[0], 20));
  const maxXTickCount = Math.max(2, plot.width / (labelWidth + 1.6 * plot.em));
  drawAxis(0, axes[xAxis], axes[xAxis].computeTicks(...viewport[0], maxXTickCount));
}

function renderSliceKeys({ data, entries, showsRegions, showsCorrections }) {
  const blankText = entries.codes.length ? "no entry" : "no label";
  const cellCount = data.layout.axis_sizes.reduce((product, size) => product * size);
  return [
    (entries.codes.length
      ? data.verification.entryCount < cellCount
      : data.layout.has_empty_code) && renderSwatchKey("blank", blankText),
    data.verification?.holds === false && createElement("span.key", "✕ wrong"),
    showsRegions && renderSwatchKey("cut", "border of a region"),
    showsCorrections && renderSwatchKey("exception", "corrected"),
  ];
}

function describeSlice({ axes, cell, xAxis, yAxis, viewport, isZoomed, sliceSize }, raster) {
  const formatSize = (sizes) => sizes.slice(0, axes.length).map(formatInteger).join(" × ");
  const visibleText = formatSize(viewport.map(([start, end]) => end - start));
  const fixedValues = axes
    .map((axis, index) => `${axis.name} = ${axis.formatValue(cell[index])}`)
    .filter((_, index) => index !== xAxis && index !== yAxis);
  return [
    isZoomed ? `${visibleText} of ${formatSize(sliceSize)} cells` : `All ${visibleText} cells`,
    fixedValues.length > MAX_LISTED_VALUES
      ? " through the selected cell"
      : fixedValues.length > 0 && ` at ${fixedValues.join(", ")}`,
    ".",
    raster.isSampled && " There are more cells than pixels: zoom in to see every one.",
  ];
}

export function mountSlice(store, plot) {
  const { canvas } = plot;
  const runner = new TaskRunner();
  let raster, rasterKey;
  const paint = () => {
    drawSliceAxes(plot, store);
    plot.withClip(() => {
      drawAnswers(plot, raster);
      if (canvas.ariaBusy === "false") {
        drawCellDetails(plot, raster, store.data.labels);
        if (store.showsRegions) drawRegions(plot, raster);
        if (store.showsCorrections) drawCorrections(plot, raster);
        drawFailures(plot, raster, store.data);
      }
      drawSelection(plot, store.viewport, store.slicePoint);
    });
    plot.drawBorder();
  };
  store.watchData(["cell", "viewport", "showsRegions", "showsCorrections", "view"], () => {
    if (store.view !== "slice") return;
    drawSliceAxes(plot, store);
    const maxSize = [plot.width, plot.height].map((length, dimension) => {
      const [start, end] = store.viewport[dimension];
      return clamp(Math.floor(length * devicePixelRatio), 1, end - start);
    });
    const key = String([
      store.xAxis,
      store.yAxis,
      store.viewport,
      store.getCellAt([0, 0]),
      maxSize,
    ]);
    if (key === rasterKey) paint();
    else {
      [raster, rasterKey] = [new Raster(store, maxSize), key];
      runner.start(raster.decodeSamples(), (isDone) => {
        canvas.ariaBusy = String(!isDone);
        paint();
      });
    }
    canvas.classList.toggle("zoomed", store.isZoomed);
    setChildren(getById("slice-note"), describeSlice(store, raster));
    setChildren(getById("slice-keys"), renderSliceKeys(store));
  });
}
