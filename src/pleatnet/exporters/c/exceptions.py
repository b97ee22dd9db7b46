"""Compact storage of a boolean function of an integer score, as a trend and its exceptions.

A head's answer and its trend are both given as `Flips`: the ascending scores at which the boolean
changes. The symmetric difference of the two lists bounds the intervals in which the answer differs
from the trend, and `Exceptions` encodes those intervals as sorted keys.

Invariant: for every score in range, answer = trend XOR (the score is an exception).
The header stores only each key's low bits; the high bits select a bucket, which it binary-searches.
Encoding takes O(n log n) time for n flips.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.c_source.constants import find_narrowest_dtype

KEY_BITS = (16, 8, 32)  # The first wins among layouts of equal size.


class Flips(NamedTuple):
    """The answer below all flips, and the first score after each change, ascending, (n_flips,)."""

    initial_answer: bool
    flips: Ints

    @classmethod
    def from_cuts(cls, cuts: Floats, initial_answer: bool) -> Flips:
        """Convert real thresholds `cuts`, (n_cuts,): the answer changes at scores above each."""
        return cls(initial_answer, _cancel_duplicate_flips(np.floor(cuts).astype(np.int64) + 1))


def _cancel_duplicate_flips(flips: Ints) -> Ints:
    """Return the sorted scores that occur an odd number of times: two flips at a score cancel."""
    values, counts = np.unique(flips, return_counts=True)
    return values[counts % 2 == 1]


class Exceptions(NamedTuple):
    """The scores at which a head's answer differs from its trend.

    `keys` is ascending, (n_keys,), and covers the scores `first` to `last`, inclusive. A key is
    2 * (score - first), plus 1 if every score since the previous key is an exception too. An
    isolated score therefore takes one key, and an interval of any length takes two.
    """

    keys: Ints
    first: int
    last: int
    inverted_below: bool  # Whether all scores below `first` are exceptions.
    inverted_above: bool  # Whether all scores above `last` are.

    @classmethod
    def from_flips(cls, answers: Flips, trend: Flips, min_score: int, max_score: int) -> Exceptions:
        """Find where `answers` differs from `trend`, from `min_score` to `max_score` inclusive."""
        flips = _cancel_duplicate_flips(np.append(answers.flips, trend.flips))
        inverted_below = (answers.initial_answer != trend.initial_answer) != bool(
            np.count_nonzero(flips <= min_score) % 2
        )
        flips = flips[(min_score < flips) & (flips <= max_score)]
        inverted_above = inverted_below != bool(len(flips) % 2)
        if not len(flips):
            return cls(flips, min_score, min_score, inverted_below, inverted_above)
        # An unbounded interval is represented by its innermost score only.
        edges = np.concatenate(
            [flips[:1] - 1] * inverted_below + [flips] + [flips[-1:] + 1] * inverted_above
        )
        starts = edges[::2]
        ends = edges[1::2] - 1
        keys = np.append(2 * starts, 2 * ends[ends > starts] + 1)
        return cls(
            np.sort(keys) - 2 * starts[0],
            int(starts[0]),
            int(ends[-1]),
            inverted_below,
            inverted_above,
        )

    def count_buckets(self, key_bits: int) -> int:
        """Return the length of `compute_bucket_offsets(key_bits)`: the buckets plus 1, or 0."""
        return int(self.keys[-1] >> key_bits) + 2 if len(self.keys) else 0

    def compute_bucket_offsets(self, key_bits: int) -> Ints:
        """Return the index of the first key for each value of `key >> key_bits`, then n_keys."""
        return np.searchsorted(self.keys >> key_bits, np.arange(self.count_buckets(key_bits)))


def count_exception_bytes(exception_lists: Sequence[Exceptions], key_bits: int) -> int:
    """Return the total bytes of bucket offsets and keys, if each key stores its low `key_bits`."""
    offset_bytes = find_narrowest_dtype(
        [len(exceptions.keys) for exceptions in exception_lists]
    ).itemsize
    return sum(
        len(exceptions.keys) * key_bits // 8 + exceptions.count_buckets(key_bits) * offset_bytes
        for exceptions in exception_lists
    )
