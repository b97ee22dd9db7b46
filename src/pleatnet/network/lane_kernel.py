"""The kernel that applies one layer in the order of summation that `reproducible` defines.

This module imports numba, so it is imported only when its kernel is needed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import nonallocating_kernel

_LANE_COUNT = 4
_BLOCK_ROWS = 8  # These rows stay in the first-level cache while every unit passes over them.
_intrinsic: Any = intrinsic  # numba's stubs do not drop the `typing_context` parameter.


@_intrinsic
def _add_lane_products(
    typing_context: Any, sums: Any, row: Any, weights: Any, start: Any, stop: Any
) -> tuple[Any, Any]:
    """Return the four `sums`, with ``row[i] * weights[i]`` added to sum i % 4 for each i.

    i runs from `start` to `stop`, both multiples of 4. The sums are the lanes of one SIMD register.
    numba vectorises a sum only under fastmath, which would let the order depend on the processor.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(context.get_value_type(row.dtype), _LANE_COUNT)
        lanes = [context.get_constant(types.intp, lane) for lane in range(_LANE_COUNT)]

        def pack_vector(values: list[Any]) -> Any:
            vector = vector_type(None)
            for lane, value in zip(lanes, values, strict=True):
                vector = builder.insert_element(vector, value, lane)
            return vector

        def load_vector(array_type: Any, value: Any, index: Any) -> Any:
            array = context.make_array(array_type)(context, builder, value)
            pointers = [
                cgutils.get_item_pointer(
                    context, builder, array_type, array, [builder.add(index, lane)]
                )
                for lane in lanes
            ]
            if array_type.is_contig:
                return builder.load(builder.bitcast(pointers[0], vector_type.as_pointer()), align=1)
            return pack_vector([builder.load(pointer, align=1) for pointer in pointers])

        sums_value, row_value, weights_value, start_value, stop_value = arguments
        initial_sums = pack_vector(cgutils.unpack_tuple(builder, sums_value))
        total_pointer = cgutils.alloca_once_value(builder, initial_sums)
        step = context.get_constant(types.intp, _LANE_COUNT)
        with cgutils.for_range_slice(builder, start_value, stop_value, step) as (index, _):
            product = builder.fmul(
                load_vector(row, row_value, index), load_vector(weights, weights_value, index)
            )
            builder.store(builder.fadd(builder.load(total_pointer), product), total_pointer)
        total = builder.load(total_pointer)
        lane_sums = [builder.extract_element(total, lane) for lane in lanes]
        return context.make_tuple(builder, signature.return_type, lane_sums)

    return sums(sums, row, weights, types.intp, types.intp), generate_code


def bind_layer(weights: Floats, bias: Floats, has_relu: bool) -> Callable[[Floats], Floats]:
    """Return a function from rows (n, in), in any layout, to outputs (n, out).

    `weights` is shaped (out, in). It is scanned for zeros once, not for each chunk of rows.
    """
    max_spans_per_unit = weights.shape[1] // (2 * _LANE_COUNT) + 1
    spans = np.empty((len(bias) * max_spans_per_unit, 2), np.intp)
    span_offsets = np.empty(len(bias) + 1, np.uintp)
    _write_spans(weights, spans, span_offsets)

    def apply_layer(rows: Floats) -> Floats:
        outputs = np.empty((len(rows), len(bias)), rows.dtype)
        _write_outputs(rows, weights, bias, has_relu, spans, span_offsets, outputs)
        return outputs

    return apply_layer


@nonallocating_kernel
def _write_spans(weights: Floats, spans: Ints, span_offsets: Ints) -> None:
    """Write the (start, stop) of each run of consecutive input vectors that a unit reads.

    Unit u has ``spans[span_offsets[u] : span_offsets[u + 1]]``. It skips each vector whose weights
    are all zero, except that unit 0 reads every input.
    """
    span_count = span_offsets[0] = 0
    for unit in range(len(weights)):
        previous_stop = -1
        for start in range(0, weights.shape[1] - _LANE_COUNT + 1, _LANE_COUNT):
            is_read = unit == 0
            for lane in range(_LANE_COUNT):
                is_read |= weights[unit, start + lane] != 0
            if not is_read:
                continue
            if start != previous_stop:
                spans[span_count, 0] = start
                span_count += 1
            previous_stop = spans[span_count - 1, 1] = start + _LANE_COUNT
        span_offsets[unit + 1] = span_count


@nonallocating_kernel
def _write_outputs(
    rows: Floats,
    weights: Floats,
    bias: Floats,
    has_relu: bool,
    spans: Ints,
    span_offsets: Ints,
    outputs: Floats,
) -> None:
    """Write the layer's `outputs`. `spans` and `span_offsets` are from `_write_spans`.

    If an input is not finite, unit 0 is NaN or infinite, and that makes the other units NaN.
    """
    zero = outputs.dtype.type(0)
    remainder = rows.shape[1] % _LANE_COUNT
    vector_columns = rows.shape[1] - remainder
    for block_start in range(0, len(rows), _BLOCK_ROWS):
        block_stop = min(block_start + _BLOCK_ROWS, len(rows))
        for unit in range(len(bias)):
            unit_weights = weights[unit]
            unit_spans = range(span_offsets[unit], span_offsets[unit + 1])
            for index in range(np.uint64(block_start), np.uint64(block_stop)):
                row, sums = rows[index], (zero, zero, zero, zero)
                for span in unit_spans:
                    start, stop = spans[span, 0], spans[span, 1]
                    sums = _add_lane_products(sums, row, unit_weights, start, stop)
                sum_0, sum_1, sum_2, sum_3 = sums
                if remainder > 0:
                    sum_0 += row[vector_columns] * unit_weights[vector_columns]
                if remainder > 1:
                    sum_1 += row[vector_columns + 1] * unit_weights[vector_columns + 1]
                if remainder > 2:
                    sum_2 += row[vector_columns + 2] * unit_weights[vector_columns + 2]
                total = ((sum_0 + sum_2) + (sum_1 + sum_3)) + bias[unit]
                if unit > 0:
                    total += outputs[index, 0] - outputs[index, 0]
                # Unlike 0, total - total is NaN after an overflow to -inf.
                outputs[index, unit] = total - total if has_relu & (total < 0) else total
