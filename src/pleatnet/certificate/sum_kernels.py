"""Kernels that bound a layer's weighted sums, given an interval for each input.

Each unit accumulates `Totals` over its terms. Those give the sum's minimum and maximum and a bound
on its rounding error in any order, by which the interval is widened. Adding 0 is exact, so only
nonzero terms count as roundings. Where overflow is possible, the bounds are NaN.

The three kernels compute the same bound with different loop orders, for different layer shapes.
Each takes constant time for each row and stored weight.
"""

from functools import partial

import numpy as np

from pleatnet.certificate.rounding import Arithmetic, bound_sum_error, inline_kernel, relu
from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import nonallocating_kernel

_ROWS_PER_BLOCK = 256  # These stay in the L1 cache while every layer is applied to them.

# Running totals of a sum: its minimum, its maximum, the total magnitudes of the positive terms, of
# the negative terms and of the rounded products, and the number of nonzero terms.
Totals = tuple[float, float, float, float, float, float]
_ZERO_TOTALS = (0.0,) * 6


@partial(inline_kernel, fastmath={"reassoc"})
def _add_term(totals: Totals, weight: float, left: float, right: float) -> Totals:
    """Return `totals` with the term ``weight * x`` added, for x in [`left`, `right`].

    The error bounds cover these additions in any order, so the compiler may reassociate them.
    """
    left_product = weight * left
    right_product = weight * right
    weight_magnitude = abs(weight)
    input_magnitude = max(-left, right)
    lower, upper = (
        (left_product, right_product)
        if left_product < right_product
        else (right_product, left_product)
    )
    return (
        totals[0] + lower,
        totals[1] + upper,
        totals[2] + relu(upper),
        totals[3] + relu(-lower),
        totals[4] + (0.0 if weight_magnitude == 1.0 else weight_magnitude * input_magnitude),
        totals[5] + (1.0 if (weight_magnitude > 0.0) & (input_magnitude > 0.0) else 0.0),
    )


@inline_kernel
def _classify_interval(left: float, right: float, overflow_limit: float) -> tuple[bool, bool]:
    """Return two flags: [`left`, `right`] is within `overflow_limit`; it is a single integer."""
    is_finite = (-left <= overflow_limit) & (right <= overflow_limit)
    is_integer = (left == right) & (left == np.floor(left))
    return is_finite, is_integer


@inline_kernel
def _bound_errors(
    totals: Totals, bias: float, exact_limit: float, all_finite: bool, arithmetic: Arithmetic
) -> tuple[float, float, float]:
    """Bound the rounding error at the minimum sum, at the maximum, and anywhere between them.

    Rounding is monotonic. So the computed sum is minimal where each term is minimal, and the lower
    bound needs only the error there; likewise for the upper bound. `exact_limit` is the magnitude
    up to which the sum is exact, or -1 if a weight, an input or the bias is not an integer.
    """
    lower, upper, positive, negative, products, n_terms = totals
    roundoff, underflow_error, overflow_limit = arithmetic
    lower, upper = lower + bias, upper + bias
    positive_total, negative_total = positive + relu(bias), negative + relu(-bias)
    # A bias alone is exact, and so is a sum of integers within `exact_limit`.
    is_exact = (n_terms == 0.0) | (max(positive_total, negative_total) <= exact_limit)
    is_copy = (n_terms == 1.0) & (products == 0.0) & (bias == 0.0)  # Exact, unless flushed to 0.
    is_safe = all_finite & (products + positive_total + negative_total + abs(bias) < overflow_limit)
    base_error = (0.0 if is_exact else n_terms * underflow_error) if is_safe else np.nan
    # The positive terms of the minimum sum, and the negative terms of the maximum sum.
    positive_at_low, negative_at_high = abs(lower + negative_total), abs(positive_total - upper)
    low_error = bound_sum_error(
        n_terms,
        min(products, positive_at_low + negative_total),
        positive_at_low,
        negative_total,
        abs(lower),
        roundoff,
    )
    high_error = bound_sum_error(
        n_terms,
        min(products, positive_total + negative_at_high),
        positive_total,
        negative_at_high,
        abs(upper),
        roundoff,
    )
    max_error = bound_sum_error(
        n_terms, products, positive_total, negative_total, max(-lower, upper), roundoff
    )
    return (
        (base_error, base_error, base_error)
        if is_exact | is_copy
        else (low_error + base_error, high_error + base_error, max_error + base_error)
    )


@nonallocating_kernel
def bound_by_units(
    low: Floats,
    high: Floats,
    columns: Floats,
    biases: Floats,
    spans: Ints,
    first_span: Ints,
    exact_limit: Floats,
    arithmetic: Arithmetic,
    floor: float,
    error_scale: float,
    scratch: Floats,
    new_low: Floats,
    new_high: Floats,
    errors: Floats,
) -> None:
    """Bound layers row by row, adding each nonzero input to the units that read it.

    `low` and `high` are shaped (rows, inputs); `columns` to `exact_limit` are the arrays of a
    `Dense`. `scratch` is zero, shaped (6, at least units). The bounds are widened by `error_scale`
    times the rounding error, clipped below at `floor`, and written to `new_low` and `new_high`,
    shaped (rows, units). `errors` receives the last layer's rounding errors, unless it is empty.
    """
    depth, n_inputs, width = columns.shape
    # The fields of `Totals` for every unit j, in separate arrays.
    lows = scratch[0]
    highs = scratch[1]
    positive = scratch[2]
    negative = scratch[3]
    products = scratch[4]
    counts = scratch[5]
    for row in range(len(low)):
        for layer in range(depth):
            all_finite, all_integer = True, True
            for input_index in range(n_inputs):
                left = new_low[row, input_index] if layer else low[row, input_index]
                right = new_high[row, input_index] if layer else high[row, input_index]
                if left == 0.0 and right == 0.0:
                    continue
                is_finite, is_integer = _classify_interval(left, right, arithmetic.overflow_limit)
                all_finite, all_integer = all_finite & is_finite, all_integer & is_integer
                column = layer * n_inputs + input_index
                for span in range(first_span[column], first_span[column + 1]):
                    for j in range(spans[span, 0], spans[span, 1]):
                        totals = lows[j], highs[j], positive[j], negative[j], products[j], counts[j]
                        totals = _add_term(totals, columns[layer, input_index, j], left, right)
                        lows[j], highs[j], positive[j], negative[j], products[j], counts[j] = totals
            for j in range(width):
                totals = lows[j], highs[j], positive[j], negative[j], products[j], counts[j]
                bias = biases[layer, j]
                limit = exact_limit[layer, j] if all_integer else -1.0
                low_error, high_error, max_error = _bound_errors(
                    totals, bias, limit, all_finite, arithmetic
                )
                lower = lows[j] + bias - error_scale * low_error
                upper = highs[j] + bias + error_scale * high_error
                new_low[row, j] = floor if lower < floor else lower
                new_high[row, j] = floor if upper < floor else upper
                if len(errors):
                    errors[row, j] = max_error
                lows[j] = highs[j] = positive[j] = negative[j] = products[j] = counts[j] = 0.0


@nonallocating_kernel
def bound_by_inputs(
    bounds: tuple[Floats, Floats], unit: tuple, arithmetic: Arithmetic, out: Floats
) -> None:
    """Bound the sum of one linear unit on each row, vectorised over its many inputs.

    `bounds` is (low, high), each shaped (rows, inputs), and `unit` is (weights, bias, exact limit).
    The lower and upper bounds are written to `out`, shaped (2, rows).
    """
    (low, high), (weights, bias, exact_limit) = bounds, unit
    for row in range(len(low)):
        totals, all_finite, all_integer = _ZERO_TOTALS, True, True
        for input_index in range(len(weights)):
            left, right = low[row, input_index], high[row, input_index]
            is_finite, is_integer = _classify_interval(left, right, arithmetic.overflow_limit)
            all_finite, all_integer = all_finite & is_finite, all_integer & is_integer
            totals = _add_term(totals, weights[input_index], left, right)
        low_error, high_error, _ = _bound_errors(
            totals, bias, exact_limit if all_integer else -1.0, all_finite, arithmetic
        )
        out[0, row], out[1, row] = totals[0] + bias - low_error, totals[1] + bias + high_error


@nonallocating_kernel
def bound_by_rows(
    bounds: Floats, columns: Floats, biases: Floats, exact_limit: Floats, arithmetic: Arithmetic
) -> None:
    """For 2x2 layers with their ReLU: apply each layer to a block of rows in turn, in place.

    `bounds` holds the two units' lower bounds and then their upper ones, shaped (4, rows).
    """
    for start in range(0, bounds.shape[1], _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        first_low = bounds[0][block]
        first_high = bounds[2][block]
        second_low = bounds[1][block]
        second_high = bounds[3][block]
        for layer in range(len(biases)):
            first = (
                columns[layer, 0, 0],
                columns[layer, 1, 0],
                biases[layer, 0],
                exact_limit[layer, 0],
            )
            second = (
                columns[layer, 0, 1],
                columns[layer, 1, 1],
                biases[layer, 1],
                exact_limit[layer, 1],
            )
            for row in range(len(first_low)):
                inputs = first_low[row], first_high[row], second_low[row], second_high[row]
                first_low[row], first_high[row] = _bound_two_input_unit(inputs, first, arithmetic)
                second_low[row], second_high[row] = _bound_two_input_unit(
                    inputs, second, arithmetic
                )


@inline_kernel
def _bound_two_input_unit(
    inputs: tuple, unit: tuple, arithmetic: Arithmetic
) -> tuple[float, float]:
    """Bound one unit after its ReLU, given the intervals of its two inputs."""
    first_low, first_high, second_low, second_high = inputs
    first_weight, second_weight, bias, exact_limit = unit
    first_flags = _classify_interval(first_low, first_high, arithmetic.overflow_limit)
    second_flags = _classify_interval(second_low, second_high, arithmetic.overflow_limit)
    all_finite, all_integer = first_flags[0] & second_flags[0], first_flags[1] & second_flags[1]
    totals = _add_term(
        _add_term(_ZERO_TOTALS, first_weight, first_low, first_high),
        second_weight,
        second_low,
        second_high,
    )
    low_error, high_error, _ = _bound_errors(
        totals, bias, exact_limit if all_integer else -1.0, all_finite, arithmetic
    )
    return relu(totals[0] + bias - low_error), relu(totals[1] + bias + high_error)
