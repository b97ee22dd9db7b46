"""Ribbon retrieval (Dillinger and Walzer, 2021): one bit for each of n seeds, in about n bits.

A seed's hash selects some bits in a short window of the ribbon, and their parity is the seed's
bit. The ribbon is a solution of those equations modulo 2, found by Gaussian elimination on a band,
in time about n times the window. Any other seed gets a bit that is as good as random.
"""

import numpy as np
from numpy.typing import NDArray

from pleatnet.utils.arrays import Bools, Ints
from pleatnet.utils.jit import internal_kernel, kernel

MAX_RIBBON_BYTES = 0xFFFF
SEED_STEP = 1 << 24  # Between a cell's consecutive queries.
_MULTIPLIER, _MASK = 0x2C1B3C6D, 0xFFFFFFFF
_WORDS = 4  # Of 64 bits, which hold the largest window.
_MAX_ATTEMPTS = 100


def solve_ribbon(seeds: Ints, bits: Bools, window_size: int) -> NDArray[np.uint8] | None:
    """Return a short ribbon that gives each of `seeds` its bit, or None if there are too many."""
    length = -(-len(seeds) // 8)
    for _ in range(_MAX_ATTEMPTS):
        if length > MAX_RIBBON_BYTES:
            break
        ribbon = np.zeros(length, np.uint8)
        if _eliminate(seeds, bits, window_size, ribbon):
            return ribbon
        length += 1 + length // (10 * window_size)
    return None


@internal_kernel
def _hash_seed(seed: int, length: int, window: int) -> tuple[int, int]:
    """Return a seed's hash, and the first byte of its window."""
    value = (seed & _MASK) * _MULTIPLIER & _MASK
    value = (value ^ value >> 16) * _MULTIPLIER & _MASK
    return value, (value >> 16) * (length - window + 1) >> 16


@internal_kernel
def _compute_parity(word: np.uint64) -> bool:
    for shift in (32, 16, 8, 4, 2, 1):
        word ^= word >> np.uint64(shift)
    return bool(word & np.uint64(1))


@kernel
def query_ribbon(ribbon: NDArray[np.uint8], seeds: Ints, window_size: int) -> Bools:
    """Return the bit that `ribbon` gives each of `seeds`."""
    window, bits = min(window_size, len(ribbon)), np.empty(len(seeds), np.bool_)
    for index in range(len(seeds)):
        value, start = _hash_seed(seeds[index], len(ribbon), window)
        selected = 0
        for position in range(start, start + window):
            value = value * _MULTIPLIER & _MASK
            selected ^= ribbon[position] & value >> 24
        bits[index] = _compute_parity(np.uint64(selected))
    return bits


@kernel
def _eliminate(seeds: Ints, bits: Bools, window_size: int, ribbon: NDArray[np.uint8]) -> bool:
    """Fill `ribbon` with a solution, or return False if the equations have none.

    An equation is held in four words, shifted so that its first coefficient is bit 0.
    """
    window, one, top = min(window_size, len(ribbon)), np.uint64(1), np.uint64(63)
    pivots = np.zeros((8 * len(ribbon), _WORDS), np.uint64)
    pivot_bits, row = np.zeros(len(pivots), np.bool_), np.zeros(_WORDS, np.uint64)
    for index in range(len(seeds)):
        value, start = _hash_seed(seeds[index], len(ribbon), window)
        row[0] = row[1] = row[2] = row[3] = 0
        for byte in range(window):
            value = value * _MULTIPLIER & _MASK
            row[byte >> 3] |= np.uint64(value >> 24) << np.uint64(8 * (byte & 7))
        a, b, c, d, column, bit = row[0], row[1], row[2], row[3], 8 * start, bits[index]
        while a | b | c | d:
            if a & one:
                pivot = pivots[column]
                if not pivot[0]:
                    pivot[0], pivot[1], pivot[2], pivot[3] = a, b, c, d
                    pivot_bits[column], bit = bit, False
                    break
                a, b, c, d = a ^ pivot[0], b ^ pivot[1], c ^ pivot[2], d ^ pivot[3]
                bit ^= pivot_bits[column]
            a, b, c, d = a >> one | b << top, b >> one | c << top, c >> one | d << top, d >> one
            column += 1
        if bit:  # The equation has been reduced to 0 = 1.
            return False
    a = b = c = d = np.uint64(0)  # The solution from `column` on.
    for column in range(len(pivots) - 1, -1, -1):
        a, b, c, d = a << one, b << one | a >> top, c << one | b >> top, d << one | c >> top
        pivot = pivots[column]
        known = a & pivot[0] ^ b & pivot[1] ^ c & pivot[2] ^ d & pivot[3]
        if _compute_parity(known) != pivot_bits[column]:
            a |= one
            ribbon[column >> 3] |= 1 << (column & 7)
    return True
