"""The constant arrays of the int32 header of a binary or one-vs-rest classifier.

The header does not evaluate the tails. It computes each head's integer score, and looks up the
head's answer for that score in a trend and a list of exceptions (see `exceptions.py`). Every array
and accumulator gets the narrowest type that the input ranges allow.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from pleatnet.certificate import build_integer_layers
from pleatnet.classifier.fit import CutHead
from pleatnet.errors import PleatnetError
from pleatnet.exporters.c.exceptions import KEY_BITS, Exceptions, Flips, count_exception_bytes
from pleatnet.utils.arrays import Ints
from pleatnet.utils.c_source.constants import ConstantPool, find_narrowest_dtype


def store_integer(heads: list[CutHead], ranges: Ints, constants: ConstantPool) -> dict[str, Any]:
    """Add the arrays of an int32 model to `constants`; return the context of `integer.h.jinja`.

    `ranges` is (n_inputs, 2): the inclusive lower and upper bound of each input.
    Raises `PleatnetError` if a score cannot be proven free of int32 overflow within them.
    """
    nets = [build_integer_layers(head.score, ranges) or [] for head in heads]
    if not all(nets):
        raise PleatnetError(
            "This model's score may overflow int32 within its input ranges. Fit the model again."
        )
    sum_bounds = [
        [layer.min_sum, layer.max_sum, layer.max_sum - layer.min_sum]
        for net in nets
        for layer in net
    ]
    sum_type = np.promote_types(find_narrowest_dtype(np.hstack(sum_bounds), signed=True), np.int16)
    encodings = [
        _encode_answers(
            head, int(net[-1].min_sum[0]), int(net[-1].max_sum[0]), len(heads) == 1, sum_type
        )
        for head, net in zip(heads, nets, strict=True)
    ]
    trends, exception_lists, rank_coefficients = zip(*encodings, strict=True)

    key_bits = min(KEY_BITS, key=lambda bits: count_exception_bytes(exception_lists, bits))
    key_type = np.dtype(f"u{key_bits // 8}")
    index_type = find_narrowest_dtype([len(exceptions.keys) for exceptions in exception_lists])
    flip_type = np.promote_types(
        find_narrowest_dtype(np.hstack([trend.flips for trend in trends]), True), sum_type
    )
    full_key_type = find_narrowest_dtype(
        [2 * (exceptions.last - exceptions.first) + 1 for exceptions in exception_lists]
    )
    context: dict[str, Any] = {
        "sum_type": sum_type,
        "offset_type": find_narrowest_dtype(np.diff(ranges)),  # Of an input minus its lower limit.
        "key_type": key_type,
        "index_type": index_type,
        "flip_type": flip_type,
        "wide_key_type": np.dtype(f"u{max(full_key_type.itemsize, key_type.itemsize, 2)}"),
        "lowest": constants.add_array("lowest", ranges[:, 0]) if ranges[:, 0].any() else None,
        "spans": constants.add_array("spans", np.diff(ranges)),
        # All first layers are concatenated, so that each input is checked and read only once.
        "weights": constants.add_array("weights", np.vstack([net[0].weights for net in nets]).T),
        "starts": constants.add_array("starts", np.hstack([net[0].start for net in nets])),
        "heads": [],
    }
    denominator = max(
        coefficient.denominator
        for coefficients in rank_coefficients
        for coefficient in coefficients
    )
    for head_index, (trend, exceptions, coefficients) in enumerate(encodings):
        matrices = enumerate(
            (np.column_stack([layer.weights, layer.start]) for layer in nets[head_index][1:]), 2
        )
        # A single flip is inlined in the code.
        stores_flips = len(trend.flips) > 1 or len(heads) > 1
        prefix = f"net_{head_index}"
        head = {
            "unit": sum(len(net[0].start) for net in nets[:head_index]),
            "layers": [
                constants.add_array(f"{prefix}_layer_{layer_number}", matrix)
                for layer_number, matrix in matrices
            ],
            "trend": trend,
            "rank": [int(coefficient * denominator) for coefficient in coefficients],
            "flips": constants.add_array(f"{prefix}_trend", trend.flips, flip_type)
            if stores_flips
            else None,
            "exceptions": exceptions,
            "low_keys": constants.add_array(f"{prefix}_keys", exceptions.keys, key_type),
            "buckets": constants.add_array(
                f"{prefix}_buckets", exceptions.compute_bucket_offsets(key_bits), index_type
            ),
        }
        context["heads"].append(head)
    # A 16-bit size_t cannot index an array that AVR stores in chunks.
    max_length = max(array.values.size for array in constants.arrays)
    return context | {"size_type": "size_t" if max_length < 2**16 else "uint32_t"}


def _encode_answers(
    head: CutHead, min_score: int, max_score: int, is_only_head: bool, sum_type: np.dtype
) -> tuple[Flips, Exceptions, list[Fraction]]:
    """Encode the head's answers for the scores `min_score` to `max_score`, inclusive.

    Returns the trend, the exceptions to it, and three coefficients that rank the classes: the
    trend's slope, and its magnitude next to a flip on the negative and on the positive side.
    """
    trend = Flips.from_cuts(head.trend.cuts, head.trend.first_positive)
    slope = Fraction(head.trend.slope)
    intercepts = [
        Fraction(start) + slope / 2
        for start in (head.trend.negative_offset, head.trend.positive_offset)
    ]
    if len(trend.flips) == 1 and not min_score <= (flip := int(trend.flips[0])) <= max_score:
        # A cut outside the score range may overflow int32. Anchor the same line at `min_score`.
        is_above = flip > max_score
        increment = slope * (flip - 1 - min_score if is_above else min_score - flip)
        trend = Flips(trend.initial_answer != is_above, np.array([min_score]))
        slope = -slope if is_above else slope
        intercepts = [start + increment for start in intercepts]

    def find_exceptions(trend: Flips) -> Exceptions:
        return Exceptions.from_flips(
            Flips.from_cuts(head.cuts, head.first_positive), trend, min_score, max_score
        )

    def count_bytes(trend: Flips) -> int:
        exception_lists = [find_exceptions(trend)]
        exception_bytes = min(count_exception_bytes(exception_lists, bits) for bits in KEY_BITS)
        return len(trend.flips) * sum_type.itemsize + exception_bytes

    if is_only_head:  # No tie needs breaking, so a constant trend is used if it is smaller.
        trend = min(
            [trend, Flips(False, trend.flips[:0]), Flips(True, trend.flips[:0])], key=count_bytes
        )
    return trend, find_exceptions(trend), [slope, *intercepts]
