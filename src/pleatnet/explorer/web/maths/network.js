// Evaluation of ReLU networks.
// A batch of points is a row-major Float64Array of shape (pointCount, width).
// Step 0 is the input, steps 1 to `depth` are the hidden layers, and `depth + 1` is the output.

export class Net {
  /**
   * Two outputs are reduced to one value, output 1 minus output 0. Three or more are reduced to two
   * values: the margin of the largest over the second largest, and the index of the largest.
   * @param {object} network The payload of a network.
   * @param {number[]} network.widths The width of every step, from the input to the output.
   * @param {number[]} network.weights For each layer, W (units, inputs) row-major, then b (units).
   * @param {string} network.precision "float32" rounds every operation to single precision.
   */
  constructor({ widths, weights, precision }) {
    this.outputCount = widths.at(-1);
    this.widths = [...widths.slice(0, -1), this.outputCount > 2 ? 2 : 1];
    this.weights = Float64Array.from(weights);
    this.isFloat32 = precision === "float32";
    this.depth = widths.length - 2;
    this.weightOffsets = [0, 0];
    for (let step = 1; step < widths.length; step++) {
      this.weightOffsets.push(this.weightOffsets[step] + widths[step] * (widths[step - 1] + 1));
    }
  }

  /** Return the number of weighted sums that `step` computes, before outputs are reduced. */
  countUnits(step) {
    return step > this.depth ? this.outputCount : this.widths[step];
  }

  /** Return the `weights` (one per input) and the `bias` of unit `index` of `step`. */
  getUnit(step, index) {
    const inputCount = this.widths[step - 1];
    const start = this.weightOffsets[step];
    return {
      weights: this.weights.subarray(start + index * inputCount, start + (index + 1) * inputCount),
      bias: this.weights[start + this.countUnits(step) * inputCount + index],
    };
  }

  /**
   * Apply the affine map of `step`.
   * @param {number} step From 1 to `depth + 1`.
   * @param {Float64Array} points Shape (pointCount, widths[step - 1]).
   * @param {number} lowerBound The minimum result; 0 applies the ReLU.
   * @param {?Float64Array} buffer Overwritten with the result if its length matches.
   * @returns {Float64Array} Shape (pointCount, widths[step]).
   */
  applyLayer(step, points, lowerBound = -Infinity, buffer = null) {
    const { weights, isFloat32 } = this;
    const inputCount = this.widths[step - 1];
    const unitCount = this.countUnits(step);
    const pointCount = points.length / inputCount;
    const result =
      buffer?.length === pointCount * unitCount ? buffer : new Float64Array(pointCount * unitCount);
    for (let unit = 0; unit < unitCount; unit++) {
      const weightOffset = this.weightOffsets[step] + unit * inputCount;
      const bias = weights[this.weightOffsets[step] + unitCount * inputCount + unit];
      for (let point = 0; point < pointCount; point++) {
        let sum = 0;
        for (let input = 0; input < inputCount; input++) {
          const value = points[point * inputCount + input];
          sum = isFloat32
            ? Math.fround(sum + Math.fround(weights[weightOffset + input] * Math.fround(value)))
            : sum + weights[weightOffset + input] * value;
        }
        sum = isFloat32 ? Math.fround(sum + bias) : sum + bias;
        result[point * unitCount + unit] = sum > lowerBound ? sum : lowerBound;
      }
    }
    return step > this.depth && unitCount > 1 ? this.computeMargins(result) : result;
  }

  /** Reduce `outputs` (pointCount, outputCount) to 1 or 2 columns, as the constructor describes. */
  computeMargins(outputs) {
    const width = this.widths.at(-1);
    const result = new Float64Array((width * outputs.length) / this.outputCount);
    for (let point = 0; point < result.length / width; point++) {
      const pointOutputs = getPoint(outputs, this.outputCount, point);
      const [secondLargest, largest] = pointOutputs.toSorted().slice(-2);
      result.set(
        width > 1
          ? [largest - secondLargest, pointOutputs.indexOf(largest)]
          : [pointOutputs[1] - pointOutputs[0]],
        point * width,
      );
    }
    return result;
  }

  /** Map activations of step `from` (pointCount, widths[from]) to activations of step `to`. */
  applyHiddenLayers(points, from, to) {
    let values = points;
    let buffer = null;
    for (let step = from + 1; step <= to; step++) {
      [values, buffer] = [
        this.applyLayer(step, values, 0, buffer),
        values === points ? null : values,
      ];
    }
    return values;
  }

  /** Map inputs (pointCount, widths[0]) to reduced outputs (pointCount, widths.at(-1)). */
  forward(points) {
    return this.applyLayer(this.depth + 1, this.applyHiddenLayers(points, 0, this.depth));
  }

  /** Return the predicted class index of every point, with shape (pointCount). */
  predictClasses(points) {
    return this.selectClasses(this.forward(points));
  }

  /** Return the class index of every point, given the `result` of `forward`. */
  selectClasses(result) {
    return this.outputCount > 2
      ? result.filter((_, index) => index % 2)
      : result.map((margin) => margin > 0);
  }
}

/**
 * The activations of fixed rows at any layer. A checkpoint is cached every `stride` layers, so a
 * repeated lookup evaluates O(sqrt(depth)) layers.
 */
export class Trace {
  constructor(net, inputs) {
    this.net = net;
    this.stride = Math.max(1, Math.floor(Math.sqrt(net.depth) / 2));
    this.checkpoints = [inputs];
  }

  /** Return the activations (rowCount, widths[step]) for `step` in 0..depth. Do not modify them. */
  getActivations(step) {
    const { net, stride, checkpoints } = this;
    const nearest = Math.floor(step / stride);
    for (let next = checkpoints.length; next <= nearest; next++) {
      checkpoints.push(
        net.applyHiddenLayers(checkpoints.at(-1), (next - 1) * stride, next * stride),
      );
    }
    return net.applyHiddenLayers(checkpoints[nearest], nearest * stride, step);
  }
}

export const relu = (points) => points.map((value) => Math.max(value, 0));

/** Return a view of row `index` of `points`, which has shape (pointCount, width). */
export const getPoint = (points, width, index) =>
  points.subarray(index * width, (index + 1) * width);

export function dot(weights, values) {
  return weights.reduce((sum, weight, index) => sum + weight * values[index], 0);
}
