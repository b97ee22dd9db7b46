"""Corrections: which of a net's ranked choices is right, in a few bits for each error.

A lookup goes down the choices, best first, and asks whether each is wrong. A wrong choice passes
every query of the *sieve*, and each query stops half of the right choices. The *verdicts* hold a
bit for the choices that pass. The larger a choice's margin over the next, the rarer an error is and
the more sieve queries it gets, so the total is near the cross-entropy of the net.

`rank_choices` lists the choices that lookups will examine. `solve_corrections` picks the margin
thresholds that need the fewest bits, solves the sieve, and then solves the verdicts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.encoder.ribbon import SEED_STEP, query_ribbon, solve_ribbon
from pleatnet.lookup.program import NetFormat
from pleatnet.utils.arrays import Bools, Floats, Ints

_MAX_MARGIN_LIMIT = 255
_SCHEDULES = np.array([(step, growth) for step in range(1, 16) for growth in range(16)])


class Choices(NamedTuple):
    """The choices of one rank, for the cells whose earlier choices are all wrong."""

    cell_indices: Ints
    margins: Ints  # Over the next choice.
    is_wrong: Bools
    # For each wrong choice, the position of a right one among the other logits.
    replacements: Ints


class Corrections(NamedTuple):
    """The fields that docs/lookup-format.md describes under "Corrections"."""

    shift: int
    margin_limit: int
    step: int
    growth: int
    sieve: NDArray[np.uint8]
    verdicts: NDArray[np.uint8]

    def to_bytes(self, length_size: int) -> bytes:
        """Encode all fields but `shift`, with `length_size` bytes for each ribbon's length."""
        data = bytes([self.margin_limit, self.step + 16 * self.growth])
        for ribbon in self.sieve, self.verdicts:
            data += len(ribbon).to_bytes(length_size, "little")
        return data + self.sieve.tobytes() + self.verdicts.tobytes()


def rank_choices(cell_indices: Ints, logits: Floats, allowed: Bools, limit: int) -> list[Choices]:
    """Return the choices of each rank up to `limit`, or of all ranks if it is 0.

    `logits` and `allowed` are shaped (cells, labels). `logits` holds integers, and is overwritten.
    """
    ranks: list[Choices] = []
    best = logits.argmax(axis=1)
    while len(best) and len(ranks) < min(limit or np.inf, logits.shape[1] - 1):
        rows = np.arange(len(best))
        top, logits[rows, best] = logits[rows, best], -np.inf
        following, is_wrong = logits.argmax(axis=1), ~allowed[rows, best]
        margins = (top - logits[rows, following]).astype(np.int64)
        allowed, logits = allowed[is_wrong], logits[is_wrong]
        replacements = allowed.argmax(axis=1)
        replacements -= replacements > best[is_wrong]
        ranks.append(Choices(cell_indices, margins, is_wrong, replacements))
        cell_indices, best = cell_indices[is_wrong], following[is_wrong]
    return ranks


def concatenate_choices(chunks: Sequence[list[Choices]]) -> list[Choices]:
    """Join the results of `rank_choices` on several chunks of cells."""
    ranks = []
    for rank in range(max(map(len, chunks))):
        parts = [chunk[rank] for chunk in chunks if rank < len(chunk)]
        ranks.append(Choices(*map(np.concatenate, zip(*parts, strict=True))))
    return ranks


def solve_corrections(
    ranks: list[Choices], logit_count: int, net_format: NetFormat
) -> Corrections | None:
    """Return corrections that reject every wrong choice, or None if a ribbon would be too long."""
    shift, margin_limit, step, growth = _choose_schedule(ranks, net_format.sieve_limit)

    # For each rank, the seed before its first query and its number of sieve queries.
    rounds, seeds = [], ranks[0].cell_indices.astype(np.int64)
    for choices in ranks:
        margins = choices.margins >> shift
        is_examined = margins < margin_limit**2
        seeds, is_wrong = seeds[is_examined], choices.is_wrong[is_examined]
        query_counts = _count_sieve_queries(
            margins[is_examined], step, growth, net_format.sieve_limit
        )
        rounds.append((seeds, query_counts, is_wrong))
        seeds = (seeds + (query_counts + 1) * SEED_STEP)[is_wrong]

    sieve_seeds = [np.zeros(0, np.int64)]
    for first_seeds, query_counts, is_wrong in rounds:
        first_seeds, query_counts = first_seeds[is_wrong], query_counts[is_wrong]
        for query in range(1, query_counts.max(initial=0) + 1):
            sieve_seeds.append(first_seeds[query_counts >= query] + query * SEED_STEP)
    all_seeds = np.concatenate(sieve_seeds)
    sieve = solve_ribbon(all_seeds, np.ones(len(all_seeds), bool), net_format.window_size)
    if sieve is None:
        return None

    equations = []
    for first_seeds, query_counts, is_wrong in rounds:
        passes = _apply_sieve(sieve, first_seeds, query_counts, net_format.window_size)
        equations.append(((first_seeds + (query_counts + 1) * SEED_STEP)[passes], is_wrong[passes]))
    if len(ranks) == net_format.rank_limit:
        bit_count = (logit_count - 2).bit_length()
        for query in range(1, bit_count + 1):
            bits = (ranks[-1].replacements >> (bit_count - query) & 1).astype(bool)
            equations.append((seeds + query * SEED_STEP, bits))
    all_seeds, all_bits = map(np.concatenate, zip(*equations, strict=True))
    verdicts = solve_ribbon(all_seeds, all_bits, net_format.window_size)
    if verdicts is None:
        return None
    return Corrections(shift, margin_limit, step, growth, sieve, verdicts)


def _apply_sieve(
    sieve: NDArray[np.uint8], first_seeds: Ints, query_counts: Ints, window_size: int
) -> Bools:
    """Return which choices pass all of their sieve queries."""
    passes, pending = np.ones(len(first_seeds), bool), np.arange(len(first_seeds))
    for query in range(1, query_counts.max(initial=0) + 1):
        pending = pending[query_counts[pending] >= query]
        passes[pending] = query_ribbon(sieve, first_seeds[pending] + query * SEED_STEP, window_size)
        pending = pending[passes[pending]]
    return passes


def _count_sieve_queries(margins: Ints, step: int, growth: int, sieve_limit: int) -> Ints:
    """Return the number of sieve queries for each of the scaled `margins`."""
    return np.searchsorted(np.cumsum(step + growth * np.arange(sieve_limit)), margins, "right")


def _choose_schedule(ranks: list[Choices], sieve_limit: int) -> tuple[int, int, int, int]:
    """Return the shift, margin limit, step and growth that need the fewest bits.

    With k sieve queries, a wrong choice takes k + 1 bits, and a right one 2**-k on average.
    """
    wrong = np.sort(np.concatenate([choices.margins[choices.is_wrong] for choices in ranks]))
    if not len(wrong):
        return 0, 0, 1, 0
    right = np.concatenate([choices.margins[~choices.is_wrong] for choices in ranks])
    max_margin = int(wrong[-1])
    right = np.sort(right[right <= 4 * max_margin + 4])
    thresholds = np.cumsum(_SCHEDULES[:, :1] + _SCHEDULES[:, 1:] * np.arange(sieve_limit), axis=1)
    pass_rates, options = 0.5 ** np.arange(sieve_limit + 1), []
    min_shift = (max_margin // _MAX_MARGIN_LIMIT**2).bit_length()
    for shift in range(min_shift, max(min_shift, max_margin.bit_length() - 4) + 1):
        limit = math.isqrt(max_margin >> shift) + 1
        edges = np.minimum(thresholds, limit**2) << shift
        sieve_bits = (len(wrong) - wrong.searchsorted(edges)).sum(axis=1)
        examined_count = right.searchsorted(limit**2 << shift)
        right_counts = np.diff(right.searchsorted(edges), prepend=0, append=examined_count)
        bits = sieve_bits + right_counts @ pass_rates
        options.append((bits.min(), shift, limit, *_SCHEDULES[bits.argmin()].tolist()))
    _, shift, limit, step, growth = min(options)
    return shift, limit, step, growth
