"""How `NAME_predict` checks its inputs' ranges in the fewest bytes.

An axis is checked either by a statement of its own, or in a loop over a table of last offsets. The
loop has a second table if its axes have different first inputs. One wide axis would widen a whole
table, so it can be left to a statement: its entry is then -1, which as an unsigned number accepts
every offset.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.utils.c_source.constants import find_narrowest_dtype

# Sizes of Thumb code, in bytes.
_STATEMENT_BYTES, _STORE_BYTES, _LOOP_BYTES, _FIRST_INPUT_LOAD_BYTES = 7, 3, 32, 12
_MAX_IMMEDIATE = 255


class RangeCheck(NamedTuple):
    """The axes that have a statement of their own, and the tables of the loop, if it has one."""

    separate_axes: tuple[int, ...]
    last_offsets: NDArray | None = None  # Shaped (axes,).
    first_inputs: NDArray | None = None  # None if the loop's axes all have `common_first_input`.
    common_first_input: int = 0

    @property
    def table_bytes(self) -> int:
        tables = (self.last_offsets, self.first_inputs)
        return sum(table.nbytes for table in tables if table is not None)


def count_constant_instructions(value: int) -> int:
    """Return the instructions that load `value`, beyond the one that uses it as an operand."""
    if 0 <= value <= _MAX_IMMEDIATE:
        return 0
    odd_factor = value // (value & -value)
    is_computed = 0 < odd_factor <= _MAX_IMMEDIATE or -_MAX_IMMEDIATE <= value <= 2 * _MAX_IMMEDIATE
    return 2 if is_computed else 1


def count_constant_bytes(value: int) -> int:
    """Return the bytes that load `value`: two instructions, or one and a 4-byte literal."""
    return (0, 6, 4)[count_constant_instructions(value)]


@lru_cache(maxsize=64)
def plan_range_check(
    first_inputs: tuple[int, ...], axis_sizes: tuple[int, ...], store_count: int
) -> RangeCheck:
    """Return the smallest check. It stores `store_count` values for each axis, from 0 to 2."""
    firsts, lasts = np.array(first_inputs), np.array(axis_sizes) - 1
    common_first = Counter(first_inputs).most_common(1)[0][0]
    plans = [RangeCheck(tuple(range(len(lasts))))]
    for max_last in (2**32, 2**15 - 1, 2**7 - 1):
        for max_first in (None, 2**31, 2**15 - 1, 2**7 - 1):
            has_table = max_first is not None
            is_looped = np.abs(firsts) <= max_first if max_first else firsts == common_first
            is_looped &= lasts <= max_last
            last_offsets = np.where(is_looped, lasts, -1)
            plans.append(
                RangeCheck(
                    tuple(np.flatnonzero(~is_looped).tolist()),
                    _narrow_table(last_offsets),
                    _narrow_table(firsts * is_looped) if has_table else None,
                    common_first,
                )
            )

    def estimate_bytes(plan: RangeCheck) -> int:
        byte_count = plan.table_bytes
        if plan.last_offsets is not None:
            byte_count += _LOOP_BYTES + _STORE_BYTES * store_count
            byte_count += _FIRST_INPUT_LOAD_BYTES * (plan.first_inputs is not None)
        for axis in plan.separate_axes:
            byte_count += _STATEMENT_BYTES + _STORE_BYTES * store_count
            byte_count += 2 * bool(first_inputs[axis])
            byte_count += count_constant_bytes(abs(first_inputs[axis]))
            byte_count += count_constant_bytes(axis_sizes[axis] - 1)
        return byte_count

    return min(plans, key=estimate_bytes)


def _narrow_table(values: NDArray) -> NDArray:
    """Return `values` in the narrowest type. The header reads them modulo 2**32."""
    dtype = find_narrowest_dtype(values)
    return values.astype(dtype if dtype.itemsize <= 4 else np.uint32)
