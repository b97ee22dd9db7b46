"""Evaluating a network with the same roundings as its C header, whatever the batch or the BLAS.

Each product is rounded, and that of input i is added to partial sum i % 4. A unit's value is then
((sum 0 + sum 2) + (sum 1 + sum 3)) + bias. Skipping a zero weight does not change the result.
Small evaluations use numpy, and large or frequent ones use the kernel in `lane_kernel`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.network.network import Network
from pleatnet.utils.arrays import Floats
from pleatnet.utils.threads import run_on_row_slices

_LANE_COUNT = 4
_CHUNK_VALUES = 1 << 17  # One layer's outputs for a chunk of rows stay in the cache.
_MIN_CHUNK_ROWS = 64
# Loading the kernel takes longer than a small evaluation. So a process uses numpy until its
# evaluations add up to this many products, and the kernel from then on.
_MIN_KERNEL_PRODUCTS = 1 << 22
_PRODUCTS_PER_CALL = 1 << 13  # numpy's overhead for one evaluation, as a count of products.

type _LayerFunction = Callable[[Floats], Floats]

_product_count = 0


def evaluate_reproducibly(net: Network, X: ArrayLike) -> Floats:
    """Return the outputs, shaped like `net.forward(X)`.

    A row's outputs are not finite if one of its values is not, or if any sum overflows.
    """
    rows = net.check_rows(X)
    if rows.dtype != net.output[0].dtype:
        with np.errstate(over="ignore"):
            rows = rows.astype(net.precision)
    outputs = np.empty((len(rows), net.n_outputs), rows.dtype)
    parameter_count = net.n_parameters
    bind_layer = _select_layer_binder(len(rows) * parameter_count)
    layer_functions = [bind_layer(weights, bias, True) for weights, bias in net.layers]
    layer_functions.append(bind_layer(*net.readout, False))
    chunk_rows = max(_MIN_CHUNK_ROWS, _CHUNK_VALUES // max(1, net.width))

    def evaluate_rows(row_slice: slice) -> None:
        for start in range(row_slice.start, row_slice.stop, chunk_rows):
            chunk = slice(start, min(start + chunk_rows, row_slice.stop))
            values = rows[chunk]
            for apply_layer in layer_functions:
                values = apply_layer(values)
            outputs[chunk] = values

    if bind_layer is _bind_numpy_layer:
        evaluate_rows(slice(0, len(rows)))
    else:
        run_on_row_slices(evaluate_rows, len(rows), parameter_count)
    return outputs.reshape(len(rows), *net.output[1].shape)


def _select_layer_binder(product_count: int) -> Callable[[Floats, Floats, bool], _LayerFunction]:
    """Add `product_count` to the process's total, and return numpy's function or the kernel's."""
    global _product_count
    _product_count += product_count + _PRODUCTS_PER_CALL
    if _product_count < _MIN_KERNEL_PRODUCTS:
        return _bind_numpy_layer
    from pleatnet.network.lane_kernel import bind_layer

    return bind_layer


def _bind_numpy_layer(weights: Floats, bias: Floats, has_relu: bool) -> _LayerFunction:
    return partial(_apply_layer_with_numpy, weights=weights, bias=bias, has_relu=has_relu)


@np.errstate(over="ignore", invalid="ignore")
def _apply_layer_with_numpy(rows: Floats, weights: Floats, bias: Floats, has_relu: bool) -> Floats:
    products = rows[:, None, :] * weights
    lanes = np.zeros((_LANE_COUNT, len(rows), len(bias)), rows.dtype)
    for lane in range(min(_LANE_COUNT, rows.shape[1])):
        # Unlike sum, cumsum adds strictly from left to right.
        lanes[lane] = products[..., lane::_LANE_COUNT].cumsum(axis=-1)[..., -1]
    sums = ((lanes[0] + lanes[2]) + (lanes[1] + lanes[3])) + bias
    return np.maximum(sums, 0) + sums * 0 if has_relu else sums  # -inf becomes NaN.
