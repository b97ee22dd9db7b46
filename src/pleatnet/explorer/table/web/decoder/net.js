// A net leaf, as docs/lookup-format.md defines it. Weights are unpacked once for each net.

import { readField } from "./bits.js";
import { Corrections, findArgmax } from "./corrections.js";

const FEATURE_ONE = 4096;

const countKnots = (size, shift) => (size + (1 << shift) - 2) >> shift;

/** Parse the layer at `position`, which has `inputCount` inputs besides the constant. */
function parseLayer(bytes, position, inputCount, weightBits) {
  const width = bytes[position] & 127;
  const riceBits = bytes[position + 1] >> 5;
  const weights = new Int32Array((inputCount + 1) * width);
  let bitOffset = 0;
  let unaryBitCount = 0;
  const readBits = (count) => readField(bytes, position + 2, (bitOffset += count) - count, count);
  for (let index = 0; index < weights.length; index++) {
    if (weightBits) {
      weights[index] = (readBits(weightBits) << (32 - weightBits)) >> (32 - weightBits);
      if ((index + 1) % width === 0) bitOffset = 8 * Math.ceil(bitOffset / 8);
    } else {
      let quotient = 0;
      while (readBits(1)) quotient++;
      unaryBitCount += quotient;
      const zigzag = (quotient << riceBits) + readBits(riceBits);
      weights[index] = zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
    }
  }
  const isLast = bytes[position] >= 128;
  return {
    width,
    weights,
    unaryBitCount,
    isLast,
    shift: bytes[position + 1] & 31,
    // The last layer's sums are followed by the constant logit 0.
    outputs: new Int32Array(width + isLast),
    end: position + 2 + Math.ceil(bitOffset / 8),
  };
}

/** Write the outputs of `layer` for `inputs` to `layer.outputs`, and return that array. */
function applyLayer({ width, weights, outputs, isLast, shift, unaryBitCount }, inputs, trace) {
  for (let unit = 0; unit < width; unit++) outputs[unit] = FEATURE_ONE * weights[unit];
  let activeCount = 1;
  for (let row = 0; row < inputs.length; row++) {
    const input = inputs[row];
    if (input <= 0) continue;
    activeCount++;
    const start = (row + 1) * width;
    for (let unit = 0; unit < width; unit++)
      outputs[unit] += Math.imul(input, weights[start + unit]);
  }
  if (isLast) outputs[width] = 0;
  else for (let unit = 0; unit < width; unit++) outputs[unit] >>= shift;
  if (trace) {
    trace.count("LAYER");
    trace.count("UNIT", width);
    trace.count("ROW", inputs.length + 1);
    trace.count("ACTIVE_ROW", activeCount);
    trace.count("WEIGHT", activeCount * width);
    trace.count("SKIPPED_WEIGHT", (inputs.length + 1 - activeCount) * width);
    trace.count("UNARY_BIT", unaryBitCount);
  }
  return outputs;
}

export class NetLeaf {
  /** `position` is that of the first byte after the opcode. */
  constructor(bytes, position, axisCount, format) {
    Object.assign(this, { bytes, format, isCorrected: false });
    this.knotShifts = Uint8Array.from({ length: axisCount }, (_, axis) =>
      readField(bytes, position, 4 * axis, 4),
    );
    this.layerPosition = position + Math.ceil(axisCount / 2);
  }

  /** Parse the layers, the palette and the corrections, for a box with `featureCount` features. */
  parse(featureCount) {
    const { bytes, format } = this;
    this.features = new Int32Array(featureCount);
    this.layers = [];
    let layer = { end: this.layerPosition, width: featureCount };
    while (!layer.isLast) {
      layer = parseLayer(bytes, layer.end, layer.width, format.weight_bits);
      this.layers.push(layer);
    }
    const paletteEnd = layer.end + layer.width + 1;
    this.palette = bytes.subarray(layer.end, paletteEnd);
    this.corrections = format.length_size
      ? new Corrections(bytes, paletteEnd, format, layer.shift)
      : null;
  }

  computeFeatures(offsets, sizes) {
    const { knotShifts } = this;
    let featureCount = 0;
    for (let axis = 0; axis < sizes.length; axis++)
      featureCount += countKnots(sizes[axis], knotShifts[axis]);
    if (featureCount !== this.features?.length) this.parse(featureCount);
    let index = 0;
    for (let axis = 0; axis < sizes.length; axis++) {
      const position = (offsets[axis] << 12) >> knotShifts[axis];
      const knotCount = countKnots(sizes[axis], knotShifts[axis]);
      for (let knot = 1; knot <= knotCount; knot++)
        this.features[index++] = FEATURE_ONE - Math.abs(position - knot * FEATURE_ONE);
    }
    return this.features;
  }

  /** Return the code of the cell at `offsets` in a box of `sizes`, and set `isCorrected`. */
  findCode(offsets, sizes, cellIndex, trace) {
    let values = this.computeFeatures(offsets, sizes);
    trace?.count("FEATURE", values.length);
    for (const layer of this.layers) values = applyLayer(layer, values, trace);
    const { palette } = this;
    const best = findArgmax(values, trace);
    const logits = trace && [...values];
    const choice = this.corrections?.selectLogit(values, best, cellIndex, trace) ?? best;
    this.isCorrected = palette[choice] !== palette[best];
    if (trace) {
      const widths = [this.features.length, ...this.layers.map(({ width }) => width)];
      trace.net = { widths, logits, codes: [...palette], best, choice };
    }
    return palette[choice];
  }
}
