"""Bit fields and Rice codes, packed from the lowest bit of the first byte."""

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.utils.arrays import Ints

MAX_RICE_CODE_BITS = 17
MAX_RICE_BITS = 7


def pack_fields(values: ArrayLike, widths: ArrayLike) -> bytes:
    """Concatenate non-negative `values` in `widths` bits each, and pad to a whole byte.

    `widths` is one number for all values, or one for each.
    """
    values, widths = np.ravel(values), np.asarray(widths)
    bits = np.empty((len(values), widths.max(initial=0)), np.uint8)
    for position in range(bits.shape[1]):
        bits[:, position] = values >> position & 1
    if widths.ndim:
        bits = bits[np.arange(bits.shape[1]) < widths[:, None]]
    return np.packbits(bits, bitorder="little").tobytes()


def interleave_signs(weights: Ints) -> Ints:
    """Map 0, -1, 1, -2, ... to 0, 1, 2, 3, ..."""
    return np.where(weights < 0, -2 * weights - 1, 2 * weights)


def choose_rice_bits(weights: Ints) -> tuple[int, float]:
    """Return the best number of remainder bits for integer `weights`, and their total bits.

    The total is infinite if a weight is too large for a code of `MAX_RICE_CODE_BITS`.
    """
    rice_bits = np.arange(MAX_RICE_BITS + 1)[:, None]
    lengths = (interleave_signs(weights).ravel() >> rice_bits) + 1 + rice_bits
    totals = np.where(lengths.max(axis=1) <= MAX_RICE_CODE_BITS, lengths.sum(axis=1), np.inf)
    return int(totals.argmin()), float(totals.min())


def pack_rice_codes(weights: Ints, rice_bits: int) -> bytes:
    """Encode each of `weights` as a quotient in unary, a zero bit, and `rice_bits` of remainder."""
    quotients, remainders = np.divmod(interleave_signs(weights).ravel(), 1 << rice_bits)
    codes = (1 << quotients) - 1 | remainders << quotients + 1
    return pack_fields(codes, quotients + 1 + rice_bits)
