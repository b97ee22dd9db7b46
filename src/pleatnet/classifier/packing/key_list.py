"""Storing the misclassified points as a sorted list of keys, which works for any points.

A point's key is a weighted sum of its inputs' offsets from their minimums. The weights are random,
and as small as separates the listed points from all points with other labels.
"""

import numpy as np

from pleatnet.classifier.packing.fields import Field
from pleatnet.errors import PrecisionError
from pleatnet.messages import Advice, Parameter
from pleatnet.utils.arrays import Bools, Floats, Ints

MAX_TERM_BITS = 43  # Of weight times input. The tail scales these terms up, and keeps them exact.
_MAX_KEY_BITS = 40
_ATTEMPTS_PER_BIT = 4


def find_separating_weights(points: Floats, labels: Ints, needs_slot: Bools, ranges: Ints) -> Ints:
    """Return key weights under which no point that `needs_slot` collides with another label.

    `points` is shaped (points, inputs), `ranges` (inputs, 2), and the result (inputs,). Raises
    PrecisionError if keys of `_MAX_KEY_BITS` still collide.
    """
    rng, sizes = np.random.default_rng(0), np.diff(ranges)[:, 0] + 1
    offsets = points - ranges[:, 0]
    exact_limits = 2**MAX_TERM_BITS / np.abs(ranges).max(axis=1).clip(1)
    min_bits = min(int(needs_slot.sum() * len(points) // 64).bit_length(), _MAX_KEY_BITS - 1)
    for key_bits in np.arange(min_bits, _MAX_KEY_BITS, 1 / _ATTEMPTS_PER_BIT):
        weight_limits = np.minimum(2**key_bits / sizes, exact_limits)
        weights = rng.integers(1, weight_limits // len(sizes) + 2, endpoint=True)
        keys = offsets @ weights
        slot_keys, first_indices = np.unique(keys[needs_slot], return_index=True)
        slot_labels = labels[needs_slot][first_indices]
        slot_indices = np.searchsorted(slot_keys, keys).clip(max=len(slot_keys) - 1)
        collides = (slot_keys[slot_indices] == keys) & (slot_labels[slot_indices] != labels)
        if not collides.any():
            return weights
    advice = Advice(t"set {Parameter('tolerance')}", otherwise="scale wide columns down")
    raise PrecisionError(np.flatnonzero(collides), t"share a key with others; {advice}.")


def encode_key_list(keys: Ints, labels: Ints) -> dict[str, Field]:
    """Return the fields that store the ascending `keys` and their `labels`.

    A key's offset from the first is split in two. Its low bits, the remainder, are stored. Its
    high bits are the index of a bucket, which holds the position of its first remainder.
    """
    offsets, position_bits = keys - keys[0], len(keys).bit_length()
    max_offset = int(offsets[-1])
    remainder_bits = min(
        range(_MAX_KEY_BITS),
        key=lambda width: len(keys) * width + (max_offset >> width) * position_bits,
    )
    bucket_count = (max_offset >> remainder_bits) + 1
    bucket_starts = np.searchsorted(offsets >> remainder_bits, np.arange(bucket_count + 1))
    return {
        "buckets": Field.from_values(bucket_starts),
        "remainders": Field(offsets % 2**remainder_bits, remainder_bits),
        "labels": Field.from_values(labels),
    }
