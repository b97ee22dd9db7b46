// The decoded cells of the visible part of a slice, in row-major order from the bottom left.
// There is a sample for every cell, or for every pixel where there are more cells than pixels.

import { CellStatus } from "./entries.js";

// A coarse pass gives a preview while the full pass runs.
const PASS_STRIDES = [8, 1];

export class Raster {
  /** `maxSize` is the [width, height] of the plot in device pixels. */
  constructor({ decoder, entries, cell, xAxis, yAxis, viewport }, maxSize) {
    Object.assign(this, { decoder, entries, xAxis, yAxis, viewport, cell: [...cell] });
    [this.width, this.height] = viewport.map(([start, end], dimension) =>
      Math.min(end - start, maxSize[dimension]),
    );
    const sampleCount = this.width * this.height;
    this.answers = new Int16Array(sampleCount).fill(-1);
    this.statuses = new Uint8Array(sampleCount);
    this.corrections = new Uint8Array(sampleCount);
    this.regionIds = new Float64Array(sampleCount);
    this.isSampled = this.width < viewport[0][1] - viewport[0][0];
    this.isSampled ||= this.height < viewport[1][1] - viewport[1][0];
  }

  /** Return the index of the sample that covers `offsets`, or -1 if it is not visible. */
  findSample(offsets) {
    const { xAxis, yAxis, cell, viewport } = this;
    const isInSlice = offsets.every(
      (offset, axis) => axis === xAxis || axis === yAxis || offset === cell[axis],
    );
    const [x, y] = [offsets[xAxis], offsets[yAxis] ?? 0].map(
      (offset, dimension) =>
        (offset + 0.5 - viewport[dimension][0]) / (viewport[dimension][1] - viewport[dimension][0]),
    );
    if (!isInSlice || x < 0 || x > 1 || y < 0 || y > 1) return -1;
    return Math.floor(y * this.height) * this.width + Math.floor(x * this.width);
  }

  decodeSample(index, cell) {
    const { decoder, entries, xAxis, yAxis } = this;
    const answer = decoder.findAnswer(cell);
    this.answers[index] = answer;
    this.statuses[index] = entries.getStatus(entries.findCode(cell), answer);
    this.corrections[index] = decoder.isCorrected;
    // Within a slice, the lower corner of a leaf's box identifies it.
    const yOrigin = yAxis === null ? 0 : cell[yAxis] - decoder.offsets[yAxis];
    this.regionIds[index] = (cell[xAxis] - decoder.offsets[xAxis]) * 2 ** 26 + yOrigin;
  }

  /** Fill the arrays, yielding after each row. */
  *decodeSamples() {
    const { width, height, cell, xAxis, yAxis, entries } = this;
    const [[x0, x1], [y0, y1]] = this.viewport;
    for (const stride of PASS_STRIDES) {
      for (let row = 0; row < height; row += stride) {
        if (yAxis !== null) cell[yAxis] = y0 + Math.floor(((row + 0.5) * (y1 - y0)) / height);
        for (let column = 0; column < width; column += stride) {
          cell[xAxis] = x0 + Math.floor(((column + 0.5) * (x1 - x0)) / width);
          this.decodeSample(row * width + column, cell);
          if (stride > 1) this.fillPreview(row, column, stride);
        }
        yield;
      }
    }
    if (!this.isSampled || !entries.isList) return;
    // Sampling would miss most entries of a sparse table, so each one claims its pixel.
    for (let state = 0; state < entries.codes.length; state++) {
      const offsets = entries.getState(state);
      const index = this.findSample(offsets);
      if (index >= 0) this.decodeSample(index, offsets);
      if (state % 4096 === 0) yield;
    }
  }

  /** Copy the colour of the sample at `row` and `column` to the square of side `stride`. */
  fillPreview(row, column, stride) {
    const source = row * this.width + column;
    const answer = this.isBlank(source) ? -1 : this.answers[source];
    const length = Math.min(stride, this.width - column);
    for (let line = 0; line < stride; line++) {
      const start = source + line * this.width;
      this.answers.fill(answer, start, start + length);
    }
  }

  isBlank(index) {
    return this.answers[index] < 0 || this.statuses[index] === CellStatus.NO_ENTRY;
  }
}
