"""Linear bounds on a box, by back-substitution: CROWN (Zhang et al., 2018) with rounding errors.

Inputs: single dense layers, boxes, and linear combinations of the last layer's sums. A unit's *sum*
is its value before the ReLU. A unit is *unstable* on a box if its sum may take either sign there.

1. Layer by layer, bound each sum, and enclose each ReLU between a lower and an upper line.
2. To bound a combination from below, go backwards. Replace each ReLU by its lower line where its
   coefficient is positive, and by its upper line otherwise. Subtract each unit's rounding error.
   The expression remains a lower bound throughout, and ends as a linear function of the inputs,
   whose minimum is at a corner of the box.
3. If that bound misses its target, tune the slopes of the unstable units' lower lines.
4. If it still does, branch on the last hidden layer's loosest upper line, and bound both cases.

Where no unit is unstable, the bound is exact up to rounding. One back-substitution costs about one
forward pass. Each unstable unit after the first layer needs at least two, and steps 3 and 4
multiply that by a bounded factor.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pleatnet.certificate.dense_layers import Bounds, Dense
from pleatnet.certificate.intervals import iterate_chunks
from pleatnet.certificate.rounding import FLOAT64_ROUNDOFF, FLOAT64_UNDERFLOW_ERROR
from pleatnet.utils.arrays import Bools, Floats, Ints

_SLOPE_STEP_SIZES = (
    0.5,
    0.3,
    0.2,
    0.1,
)  # One for each iteration that tunes the lower lines' slopes.
_MAX_REFINED_UNITS = 4  # Unstable units per layer and box; with more, refinement gains too little.
_MAX_SPLIT_DEPTH = 5
_MIN_SPLIT_GAIN = 0.03  # A split's minimum possible gain, as a fraction of `_Bound.decrease`.


@dataclass
class _LayerBounds:
    """Bounds on one layer's sums, before the ReLU. The arrays are shaped (boxes, units)."""

    layer: Dense
    slack: Floats  # Covers the layer's rounding error and that of substituting through it.
    low: Floats
    high: Floats

    @property
    def is_unstable(self) -> Bools:
        return (self.low < 0) & (self.high > 0)


class _Lines(NamedTuple):
    """The lines ``lower_slope * z <= relu(z) <= upper_slope * z + intercept``, for one layer.

    The arrays are shaped (boxes, units).
    """

    lower_slope: Floats  # Any slope from 0 to 1 is valid.
    upper_slope: Floats
    intercept: Floats
    is_unstable: Bools

    @classmethod
    def from_bounds(cls, bounds: _LayerBounds) -> _Lines:
        low, high, is_unstable = bounds.low, bounds.high, bounds.is_unstable
        lower_slope = (high > -low).astype(float)
        upper_slope = np.where(is_unstable, high / (high - low), lower_slope)
        error = 8 * FLOAT64_ROUNDOFF * (high - low)
        intercept = np.maximum(-upper_slope * low, (1 - upper_slope) * high) + error
        return cls(lower_slope, upper_slope, np.where(is_unstable, intercept, 0.0), is_unstable)

    def select_boxes(self, indices: Ints | Bools) -> _Lines:
        """Return a copy of the lines of the boxes at `indices`."""
        return _Lines(
            self.lower_slope[indices],
            self.upper_slope[indices],
            self.intercept[indices],
            self.is_unstable[indices],
        )


class _Bound(NamedTuple):
    """The result of one back-substitution for each of n combinations."""

    value: Floats  # The lower bounds, shaped (n,).
    corner: Floats  # The input at which each linear bound is minimal, shaped (n, inputs).
    decrease: Floats  # The linear bound at the box's centre minus that at `corner`; shaped (n,).
    uses_upper: list[Bools]  # For each hidden layer, shaped (n, units).


class Relaxation:
    """The linear relaxation of single `layers` on boxes with corners shaped (boxes, inputs).

    It holds lines around the ReLUs of every layer but the last. With `coarse`, the sums keep their
    interval bounds and no bound is refined, so a combination costs one back-substitution.
    """

    def __init__(
        self, low: Floats, high: Floats, layers: list[Dense], coarse: bool = False
    ) -> None:
        self._box, self._is_coarse = (low, high), coarse
        self._layer_bounds: list[_LayerBounds] = []
        self._lines: list[_Lines] = []
        self._max_width = max(low.shape[1], *(layer.width for layer in layers))
        # The relative error of this class's float64 sums: twice the roundings of any one term.
        self._relative_error = (4 * self._max_width + 8 * len(layers) + 32) * FLOAT64_ROUNDOFF
        self.inputs: Bounds = low, high  # Bounds on the last layer's inputs.
        for layer in layers:
            if self._layer_bounds:
                self.inputs = self.bound_activations()
                self._lines.append(_Lines.from_bounds(self._layer_bounds[-1]))
            self._append_layer(layer)

    def bound_activations(self) -> Bounds:
        """Return bounds on the last layer after its ReLU, each shaped (boxes, units).

        The stored bounds of its unstable units are first tightened in place by back-substitution.
        """
        last = self._layer_bounds[-1]
        boxes, units = np.nonzero(last.is_unstable & (bool(self._lines) and not self._is_coarse))
        # A target of inf always refines a bound, and one of -inf never does.
        should_refine = np.bincount(boxes)[boxes] <= _MAX_REFINED_UNITS
        for selected, target_value in ((should_refine, np.inf), (~should_refine, -np.inf)):
            for chunk in iterate_chunks(int(selected.sum()), self._max_width):
                indices = boxes[selected][chunk], units[selected][chunk]
                one_hot = np.zeros((len(indices[0]), last.layer.width))
                one_hot[np.arange(len(one_hot)), indices[1]] = 1
                lines = [layer_lines.select_boxes(indices[0]) for layer_lines in self._lines]
                target = np.full(len(one_hot), target_value)
                last.low[indices] = np.fmax(
                    last.low[indices], self._bound_and_refine(one_hot, indices[0], lines, target)
                )
                last.high[indices] = np.fmin(
                    last.high[indices], -self._bound_and_refine(-one_hot, indices[0], lines, target)
                )
        return np.maximum(last.low, 0), np.maximum(last.high, 0)

    def bound_below(self, coefficients: Floats, target: Floats | float = np.inf) -> Floats:
        """Return lower bounds on ``coefficients[box, k] @ sums`` of the last layer; (boxes, k).

        `coefficients` is shaped (boxes, k, units). A bound above its `target`, which broadcasts to
        (boxes, k), is not tightened further.
        """
        n_boxes, n_combinations, width = coefficients.shape
        flat, boxes = coefficients.reshape(-1, width), np.repeat(np.arange(n_boxes), n_combinations)
        lower_bounds = np.empty(len(flat))
        target = np.broadcast_to(target, (n_boxes, n_combinations)).ravel()
        for chunk in iterate_chunks(len(flat), self._max_width):
            lines = [layer_lines.select_boxes(boxes[chunk]) for layer_lines in self._lines]
            lower_bounds[chunk] = self._bound_and_refine(
                flat[chunk], boxes[chunk], lines, target[chunk]
            )
        return lower_bounds.reshape(n_boxes, n_combinations)

    def _append_layer(self, layer: Dense) -> None:
        low, high = self.inputs
        sum_low, sum_high, error = layer.bound_sums(low, high)
        input_magnitudes = np.maximum(-low, high)
        sum_magnitudes = input_magnitudes @ abs(layer.matrix).T + np.abs(layer.biases[0]) + error
        underflow = FLOAT64_UNDERFLOW_ERROR * (1 + input_magnitudes.sum(axis=1, keepdims=True))
        slack = error + self._relative_error * sum_magnitudes + underflow
        self._layer_bounds.append(_LayerBounds(layer, slack, sum_low, sum_high))

    def _bound_and_refine(
        self,
        coefficients: Floats,
        boxes: Ints,
        lines: list[_Lines],
        target: Floats,
        max_splits: int = _MAX_SPLIT_DEPTH,
    ) -> Floats:
        """Return one lower bound for each row of `coefficients`, shaped (n, units).

        `boxes` holds each row's box index, and `lines` is already selected for those boxes. Bounds
        that do not exceed `target`, shaped (n,), are refined by slope tuning and splitting.
        """
        lower_bounds = (bound := self._back_substitute(coefficients, boxes, lines)).value
        if self._is_coarse:
            return lower_bounds
        pending = np.flatnonzero(lower_bounds <= target)
        if np.isfinite(target[pending]).all():  # Skip combinations with a counterexample.
            corner_values = np.vecdot(
                coefficients[pending], self._evaluate_sums(bound.corner[pending])
            )
            pending = pending[corner_values >= target[pending]]
        has_unstable = np.zeros(len(pending), bool)
        for layer_lines in lines:
            has_unstable |= layer_lines.is_unstable[pending].any(axis=1)
        if not len(pending := pending[has_unstable]):
            return lower_bounds
        coefficients = coefficients[pending]
        boxes = boxes[pending]
        lines = [layer_lines.select_boxes(pending) for layer_lines in lines]
        uses_upper = [upper[pending] for upper in bound.uses_upper]
        bound = _Bound(
            lower_bounds[pending], bound.corner[pending], bound.decrease[pending], uses_upper
        )
        for step_size in _SLOPE_STEP_SIZES:
            # A lower line should be steep where its unit is active at the minimising corner.
            for layer_lines, sums in zip(
                lines, self._evaluate_relaxed_sums(bound, lines), strict=True
            ):
                slope_change = np.where(sums > 0, step_size, -step_size) * layer_lines.is_unstable
                np.clip(layer_lines.lower_slope + slope_change, 0, 1, out=layer_lines.lower_slope)
            bound = self._back_substitute(coefficients, boxes, lines)
            lower_bounds[pending] = np.fmax(lower_bounds[pending], bound.value)
        if not max_splits:
            return lower_bounds

        # -relu(z) = min(0, -z), so bound both cases on the entire box and take the minimum.
        last, sums = lines[-1], self._evaluate_relaxed_sums(bound, lines)[-1]
        weights = (
            np.maximum(-(coefficients @ self._layer_bounds[-1].layer.matrix), 0) * last.is_unstable
        )
        gaps = weights * (last.upper_slope * sums + last.intercept - np.maximum(sums, 0))
        should_split = gaps.sum(axis=1) > _MIN_SPLIT_GAIN * bound.decrease
        should_split &= lower_bounds[pending] <= target[pending]
        if len(split := np.flatnonzero(should_split & (gaps.max(axis=1) > 0))):
            repeated = np.tile(split, 2)
            cases = [layer_lines.select_boxes(repeated) for layer_lines in lines]
            split_units = np.arange(len(repeated)), gaps[repeated].argmax(axis=1)
            cases[-1].upper_slope[split_units] = np.repeat([0, 1], len(split))
            cases[-1].intercept[split_units], cases[-1].is_unstable[split_units] = 0, False
            case_bounds = self._bound_and_refine(
                coefficients[repeated],
                boxes[repeated],
                cases,
                target[pending[repeated]],
                max_splits - 1,
            )
            lower_bounds[pending[split]] = np.fmax(
                lower_bounds[pending[split]], np.minimum(*np.split(case_bounds, 2))
            )
        return lower_bounds

    def _evaluate_sums(self, values: Floats) -> Floats:
        """Return the last layer's sums in plain float64, for `values` shaped (n, inputs)."""
        for bounds in self._layer_bounds:
            sums = values @ bounds.layer.matrix.T + bounds.layer.biases[0]
            values = np.maximum(sums, 0)
        return sums

    def _evaluate_relaxed_sums(self, bound: _Bound, lines: list[_Lines]) -> list[Floats]:
        """Return each hidden layer's sums at `bound.corner`, with `lines` replacing the ReLUs."""
        values, layer_sums = bound.corner, []
        for bounds, layer_lines, uses_upper in zip(
            self._layer_bounds, lines, bound.uses_upper, strict=False
        ):
            layer_sums.append(sums := values @ bounds.layer.matrix.T + bounds.layer.biases[0])
            values = np.where(
                uses_upper,
                layer_lines.upper_slope * sums + layer_lines.intercept,
                layer_lines.lower_slope * sums,
            )
        return layer_sums

    def _back_substitute(self, coefficients: Floats, boxes: Ints, lines: list[_Lines]) -> _Bound:
        """Substitute `lines` from the last layer to the inputs, and minimise over each box."""
        total, uses_upper = np.zeros(len(boxes)), []
        for index in reversed(range(len(self._layer_bounds))):
            bounds = self._layer_bounds[index]
            slack = np.vecdot(np.abs(coefficients), bounds.slack[boxes])
            total += coefficients @ bounds.layer.biases[0] - slack
            coefficients = coefficients @ bounds.layer.matrix
            if index:
                lower_slope, upper_slope, intercept, _ = lines[index - 1]
                uses_upper.append(coefficients < 0)
                total += np.vecdot(np.minimum(coefficients, 0), intercept) * (
                    1 + self._relative_error
                )
                coefficients = coefficients * np.where(uses_upper[-1], upper_slope, lower_slope)
        low, high = self._box[0][boxes], self._box[1][boxes]
        corner = np.where(coefficients > 0, low, high)
        decrease = np.vecdot(np.abs(coefficients), high - low) / 2
        total += np.vecdot(coefficients, corner) - FLOAT64_UNDERFLOW_ERROR * (
            1 + np.abs(corner).sum(axis=1)
        )
        return _Bound(total, corner, decrease, uses_upper[::-1])
