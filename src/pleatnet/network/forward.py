"""The fast forward pass: BLAS for most layers, and a numba kernel for long stacks of 2x2 layers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pleatnet.utils.arrays import Floats, Stack, sparsify_for_products
from pleatnet.utils.jit import kernel
from pleatnet.utils.threads import run_on_row_slices

_BLOCK_ROWS = 512  # Rows that stay in the first-level cache while every layer passes over them.
_MIN_KERNEL_DEPTH = 8  # A shorter stack uses numpy, which avoids compiling the kernel.

# The certificate covers fused multiply-add, so the compiler may use it.
_fused_kernel = partial(kernel, fastmath={"contract"})


def apply_layer(rows: Floats, weights: Floats, bias: Floats) -> Floats:
    """Return relu(rows @ weights.T + bias), for `rows` (n, in), `weights` (out, in)."""
    values = rows @ weights.T
    values += bias
    return np.maximum(values, 0, out=values)


def build_forward_steps(stacks: list[Stack], n_rows: int) -> Iterator[Callable[[Floats], Floats]]:
    """Yield functions that, applied in order, evaluate `stacks`. `n_rows` selects the fastest."""
    for weights, biases in stacks:
        if weights.shape[1:] == (2, 2) and len(weights) >= _MIN_KERNEL_DEPTH:
            yield partial(_apply_narrow_stack, weights=weights, biases=biases)
            continue
        for matrix, bias in zip(weights, biases, strict=True):
            yield partial(apply_layer, weights=sparsify_for_products(matrix, n_rows), bias=bias)


def _apply_narrow_stack(rows: Floats, weights: Floats, biases: Floats) -> Floats:
    """Apply `weights` (depth, 2, 2) and `biases` (depth, 2) to `rows` (n, 2), in parallel."""
    first_column, second_column = rows[:, 0].copy(), rows[:, 1].copy()
    run_on_row_slices(
        lambda row_slice: _apply_narrow_layers(
            first_column[row_slice], second_column[row_slice], weights, biases
        ),
        len(rows),
        len(weights),
    )
    return np.column_stack([first_column, second_column])


@_fused_kernel
def _get_layer_parameters(weights: Floats, biases: Floats, layer: int) -> tuple:
    w, b = weights[layer], biases[layer]
    return w[0, 0], w[0, 1], b[0], w[1, 0], w[1, 1], b[1]


@_fused_kernel
def _apply_narrow_layer(x: float, y: float, layer: tuple, zero: float) -> tuple[float, float]:
    u = layer[0] * x + (layer[1] * y + layer[2])
    v = layer[3] * x + (layer[4] * y + layer[5])
    return (zero if u < zero else u), (zero if v < zero else v)  # NaN stays NaN, as in numpy.


@_fused_kernel
def _apply_narrow_layers(
    first_column: Floats, second_column: Floats, weights: Floats, biases: Floats
) -> None:
    """Apply 2x2 layers in place to two columns, two layers per pass to halve memory traffic."""
    zero = np.zeros(1, first_column.dtype)[0]
    depth = len(weights)
    for start in range(0, len(first_column), _BLOCK_ROWS):
        xs, ys = (
            first_column[start : start + _BLOCK_ROWS],
            second_column[start : start + _BLOCK_ROWS],
        )
        for layer in range(0, depth - 1, 2):
            even_layer, odd_layer = (
                _get_layer_parameters(weights, biases, layer),
                _get_layer_parameters(weights, biases, layer + 1),
            )
            for row in range(len(xs)):
                x, y = _apply_narrow_layer(xs[row], ys[row], even_layer, zero)
                xs[row], ys[row] = _apply_narrow_layer(x, y, odd_layer, zero)
        if depth % 2:
            last_layer = _get_layer_parameters(weights, biases, depth - 1)
            for row in range(len(xs)):
                xs[row], ys[row] = _apply_narrow_layer(xs[row], ys[row], last_layer, zero)
