"""Interval bounds on dense layers: the weight layout, and the choice of a `sum_kernels` kernel."""

from functools import cached_property
from typing import Any

import numpy as np

from pleatnet.certificate.rounding import Arithmetic
from pleatnet.certificate.sum_kernels import bound_by_inputs, bound_by_rows, bound_by_units
from pleatnet.utils.arrays import Floats, Ints, sparsify_for_products

Bounds = tuple[Floats, Floats]

_MAX_SPAN_STEP = 8  # The maximum index difference between consecutive nonzero weights of a span.
_MIN_DEEP_STACK_DEPTH = 64  # From this many 2x2 layers, a dedicated kernel is worth compiling.
_MIN_LONG_SUM_INPUTS = 100  # Likewise, from this many inputs of a single linear unit.


class Dense:
    """Consecutive layers of one shape, stored so that zero inputs and zero weights are skipped.

    `weights` is shaped (layers, units, inputs) and `biases` (layers, units). `linear` units have no
    ReLU. The methods take `low` and `high` shaped (rows, inputs), and return arrays shaped
    (rows, units). `columns` holds the weights transposed, shaped (layers, inputs, units).
    """

    def __init__(
        self, weights: Floats, biases: Floats, arithmetic: Arithmetic, linear: bool = False
    ) -> None:
        self.depth, self.width, n_inputs = weights.shape
        self.arithmetic, self.linear = arithmetic, linear
        # Process only the nonzero weights: a patched net has few of them among millions.
        nonzero_indices = np.flatnonzero(weights != 0)
        values = weights.flat[nonzero_indices]
        unit, input_index = np.divmod(nonzero_indices, n_inputs)
        column_indices = (
            unit // self.width * n_inputs + input_index
        ) * self.width + unit % self.width
        self.columns = np.zeros((self.depth, n_inputs, self.width))
        self.columns.ravel()[column_indices] = values
        self.biases = biases.astype(np.float64, order="C")
        # Infinity times 0 is NaN, but inputs of 0 are skipped. So make the bias NaN instead.
        self.biases.ravel()[unit[~np.isfinite(values)]] = np.nan
        is_integer = self.biases == np.floor(self.biases)
        is_integer.ravel()[unit[values != np.floor(values)]] = False
        # On integer inputs, a unit is exact while no partial sum exceeds this; -1 means never.
        self._exact_limit = np.where(is_integer, min(1 / arithmetic.roundoff, 2.0**52), -1.0)
        self._spans, self._first_span = _find_spans(np.sort(column_indices), self.columns.shape)
        # An estimate, in operations.
        self.cost_per_row = len(column_indices) + 4 * len(self._spans) + 8 * is_integer.size
        # The paper's tail is such a stack.
        self.is_deep = self.width == n_inputs == 2 and self.depth >= _MIN_DEEP_STACK_DEPTH

    def __getitem__(self, layer_slice: slice) -> Dense:
        """Return a slice of the layers. A single layer is returned unchanged."""
        if self.depth == 1:
            return self
        return Dense(
            self.columns[layer_slice].transpose(0, 2, 1), self.biases[layer_slice], self.arithmetic
        )

    @cached_property
    def matrix(self) -> Any:
        """A single layer's weights, shaped (units, inputs), in the form that multiplies fastest."""
        return sparsify_for_products(self.columns[0].T)

    def __call__(self, low: Floats, high: Floats) -> Bounds:
        """Bound the last layer's units on each row; NaN where overflow is possible."""
        if self.is_deep:
            bounds = np.array([*low.T, *high.T], np.float64, order="C")
            bound_by_rows(bounds, self.columns, self.biases, self._exact_limit, self.arithmetic)
            return bounds[:2].T, bounds[2:].T
        if self.linear and self.width == 1 and low.shape[1] >= _MIN_LONG_SUM_INPUTS:
            unit = self.columns.ravel(), self.biases.item(), self._exact_limit.item()
            bounds = np.empty((2, len(low)))
            bound_by_inputs(_make_contiguous(low, high), unit, self.arithmetic, bounds)
            return bounds[:1].T, bounds[1:].T
        return self._run_kernel(low, high, -np.inf if self.linear else 0.0, 0)[:2]

    def bound_sums(self, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
        """For a single layer, return (low, high) before the ReLU, and the rounding error bound."""
        return self._run_kernel(low, high, -np.inf, len(low))

    def compute_extremes(self, low: Floats, high: Floats) -> Bounds:
        """For a single layer, return the minimum and maximum sums, without their rounding error."""
        return self._run_kernel(low, high, -np.inf, 0, error_scale=0.0)[:2]

    def _run_kernel(
        self, low: Floats, high: Floats, floor: float, n_error_rows: int, error_scale: float = 1.0
    ) -> tuple[Floats, Floats, Floats]:
        """Call `bound_by_units`. With `n_error_rows` 0, the returned error array is empty."""
        shape = len(low), self.width
        results = np.empty(shape), np.empty(shape), np.empty((n_error_rows, self.width))
        bound_by_units(
            *_make_contiguous(low, high),
            self.columns,
            self.biases,
            self._spans,
            self._first_span,
            self._exact_limit,
            self.arithmetic,
            floor,
            error_scale,
            np.zeros((6, shape[1] + 8)),
            *results,
        )
        return results


def _make_contiguous(*arrays: Floats) -> tuple[Floats, ...]:
    """Return writable C-contiguous float64 arrays, as numba recompiles for any other array type."""
    return tuple(np.require(array, np.float64, ["C", "W"]) for array in arrays)


def _find_spans(flat_indices: Ints, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Cover the nonzero weights with *spans*: ranges of units that read the same input.

    `flat_indices` are ascending indices into an array of `shape` (layers, inputs, units). Return
    the spans' (start, stop) units, shaped (spans, 2), and offsets into them as in a CSR matrix:
    ``layer * inputs + input`` indexes the first span of that input.
    """
    column, unit = np.divmod(flat_indices, shape[2])
    is_boundary = np.ones(len(flat_indices) + 1, bool)  # Whether a span ends before each weight.
    is_boundary[1:-1] = (column[1:] != column[:-1]) | (unit[1:] - unit[:-1] > _MAX_SPAN_STEP)
    spans = np.array([unit[is_boundary[:-1]], unit[is_boundary[1:]] + 1], np.uint32).T.copy()
    return spans, column[is_boundary[:-1]].searchsorted(np.arange(shape[0] * shape[1] + 1))
