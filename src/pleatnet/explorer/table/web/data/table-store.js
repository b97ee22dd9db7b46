// The view state of the table's page, and its representation in the URL hash.

import { clamp, range } from "../../../web/maths/numbers.js";
import { Observable } from "../../../web/state/observable.js";
import { syncUrlHash } from "../../../web/state/url-hash.js";
import { TableAxis } from "./table-axis.js";

// A sparse table with more axes than this opens as a list of states.
const MAX_SPARSE_SLICE_AXES = 3;
const MIN_VIEWPORT_CELLS = 4;

/** Return the integer span of `length` cells that starts nearest to `start` within `size` cells. */
function fitSpan(start, length, size) {
  length = clamp(Math.round(length), 1, size);
  start = clamp(Math.round(start), 0, size - length);
  return [start, start + length];
}

export class TableStore extends Observable {
  /** `decoder` is null if the page omits the program. */
  constructor(data, decoder, entries) {
    super();
    Object.assign(this, { data, decoder, entries });
    const { axis_sizes: sizes, first_inputs: firstInputs } = data.layout;
    this.axes = data.axes.map((axis, i) => new TableAxis(axis, sizes[i], firstInputs[i]));
    this.hasRegions = data.testCount > 0;
    this.hasCorrections = data.layout.net_format?.length_size > 0;
    this.readParameters(new URLSearchParams());
  }

  /** Set the view from URL `parameters`. An absent or invalid one gets its default. */
  readParameters(parameters) {
    const { axes, data, entries } = this;
    const readIntegers = (name, count) => {
      const texts = parameters.get(name)?.split(/[_-]/);
      const isValid = texts?.length === count && texts.every((text) => /^\d{1,10}$/.test(text));
      return isValid ? texts.map(Number) : null;
    };
    const longestAxes = range(axes.length).sort((a, b) => axes[b].size - axes[a].size);
    let plane = readIntegers("axes", 2);
    if (!plane?.every((axis) => axis < axes.length) || plane[0] === plane[1])
      plane = longestAxes.slice(0, 2).sort((a, b) => a - b);
    [this.xAxis, this.yAxis = null] = plane;
    const cell = readIntegers("cell", axes.length) ?? data.initialCell;
    const [x0, x1, y0, y1] = readIntegers("zoom", 4) ?? [0, Infinity, 0, Infinity];
    const [width, height] = this.sliceSize;
    const defaultView = axes.length > MAX_SPARSE_SLICE_AXES ? "list" : "slice";
    this.set({
      cell: cell.map((offset, axis) => Math.min(offset, axes[axis].size - 1)),
      // The visible [start, end) offsets along x and y.
      viewport: [fitSpan(x0, x1 - x0, width), fitSpan(y0, y1 - y0, height)],
      showsRegions: this.hasRegions && parameters.has("regions"),
      showsCorrections: this.hasCorrections && parameters.has("corrections"),
      view: entries.isList && (parameters.get("view") ?? defaultView) === "list" ? "list" : "slice",
      query: parameters.get("search") ?? "",
    });
  }

  toParameters() {
    const parameters = new URLSearchParams({ cell: this.cell.join("_") });
    if (this.yAxis !== null) parameters.set("axes", `${this.xAxis}_${this.yAxis}`);
    if (this.isZoomed)
      parameters.set("zoom", this.viewport.map((span) => span.join("-")).join("_"));
    if (this.showsRegions) parameters.set("regions", 1);
    if (this.showsCorrections) parameters.set("corrections", 1);
    if (this.entries.isList) parameters.set("view", this.view);
    if (this.query) parameters.set("search", this.query);
    return parameters;
  }

  bindUrlHash() {
    const keys = ["cell", "viewport", "showsRegions", "showsCorrections", "view", "query"];
    const scheduleWrite = syncUrlHash(
      (parameters) => this.readParameters(parameters),
      () => this.toParameters(),
    );
    this.watchData(keys, scheduleWrite);
  }

  /** The number of cells along x and y. */
  get sliceSize() {
    return [this.axes[this.xAxis].size, this.axes[this.yAxis]?.size ?? 1];
  }

  /** The selected cell's offsets along x and y. */
  get slicePoint() {
    return [this.cell[this.xAxis], this.cell[this.yAxis] ?? 0];
  }

  get isZoomed() {
    return this.viewport.some(([start, end], dimension) => end - start < this.sliceSize[dimension]);
  }

  /** Return the selected cell with its offsets along x and y replaced by `point`, clamped. */
  getCellAt(point) {
    const [x, y] = point.map((offset, i) => clamp(Math.floor(offset), 0, this.sliceSize[i] - 1));
    const cell = this.cell.with(this.xAxis, x);
    return this.yAxis === null ? cell : cell.with(this.yAxis, y);
  }

  /** Select `cell`, and scroll the viewport to it. */
  selectCell(cell) {
    const point = [cell[this.xAxis], cell[this.yAxis] ?? 0];
    const viewport = this.viewport.map(([start, end], i) =>
      fitSpan(clamp(start, point[i] + 1 - (end - start), point[i]), end - start, this.sliceSize[i]),
    );
    this.set({ cell, viewport });
  }

  /** Show `axis` along `dimension`. If it is on the other dimension, swap the two. */
  setSliceAxis(dimension, axis) {
    const plane = [this.xAxis, this.yAxis];
    [this.xAxis, this.yAxis] =
      plane.includes(axis) && plane[dimension] !== axis
        ? plane.toReversed()
        : plane.with(dimension, axis);
    this.resetZoom();
  }

  resetZoom() {
    this.set({ viewport: this.sliceSize.map((size) => [0, size]) });
  }

  /** Magnify by `factor`, around the selected cell. */
  zoomBy(factor) {
    const lengths = this.viewport.map(([start, end]) => end - start);
    // A short axis stays whole until the long one has been reduced to the same length.
    const maxLength = Math.max(Math.max(...lengths) / factor, MIN_VIEWPORT_CELLS);
    const viewport = this.sliceSize.map((size, i) =>
      fitSpan(this.slicePoint[i] + 0.5 - maxLength / 2, maxLength, size),
    );
    this.set({ viewport });
  }

  /** Move the viewport so that it starts at the x and y offsets `starts`. */
  panTo(starts) {
    const viewport = this.viewport.map(([start, end], i) =>
      fitSpan(starts[i], end - start, this.sliceSize[i]),
    );
    this.set({ viewport });
  }
}
