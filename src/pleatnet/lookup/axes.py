"""An axis of a lookup table, and the cell in which a value on it lies."""

import math
import sys
from bisect import bisect_right
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.limits import MAX_INPUT, MIN_INPUT

_MAX_FIRST_INPUT = 2**19  # Consecutive integers that start further from 0 are indexed.


@dataclass(frozen=True, eq=False)
class Axis:
    """One input of a lookup table.

    Attributes
    ----------
    name : str
    size : int
        The number of cells along the axis.
    first_input : int
        The header's input for the first cell. It is 0 if the axis has `values`.
    values : array of shape (size,), optional
        The value of each cell: ascending numbers, or text. A float stands for its shortest decimal
        form. It is None where the inputs are the values themselves, which are consecutive integers.
    """

    name: str
    size: int
    first_input: int = 0
    values: NDArray | None = None

    @classmethod
    def from_values(cls, name: str, values: ArrayLike, are_keys: bool = False) -> Self:
        """Return the axis for distinct `values`, which are ascending numbers or text.

        Consecutive integers are inputs as they stand, and other values are indexed in order. With
        `are_keys`, any integers that fit int32 are inputs, and the axis includes their gaps.
        """
        values = np.asarray(values)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise TableError(f"The axis {name!r} has an infinite or NaN value. Remove its rows.")
        if values.dtype.kind == "f" and np.abs(values).max() < 2**63 and not (values % 1).any():
            values = values.astype(np.int64)
        if values.dtype.kind in "biu":
            first, last = int(values[0]), int(values[-1])
            is_consecutive = last - first + 1 == len(values) and abs(first) <= _MAX_FIRST_INPUT
            fits_int32 = first >= MIN_INPUT and max(last, last - first) <= MAX_INPUT
            if is_consecutive or (are_keys and fits_int32):
                return cls(name, last - first + 1, first)
        return cls(name, len(values), 0, values)

    @property
    def is_text(self) -> bool:
        return self.values is not None and self.values.dtype.kind in "UT"

    def get_boundaries(self) -> list[Fraction]:
        """Return the `size + 1` boundaries of a numeric axis, as exact fractions.

        Cell i holds `boundaries[i] <= value < boundaries[i + 1]`. A boundary lies halfway between
        two values, and the end cells are symmetric about their values. The only cell of an axis of
        size 1 holds what rounds to its value, at that value's last decimal digit.

        >>> [str(b) for b in Axis.from_values("x", [0.0, 0.2, 0.5]).get_boundaries()]
        ['-1/10', '1/10', '7/20', '13/20']
        """
        if self.is_text:
            raise TypeError(f"The axis {self.name!r} holds text, which has no boundaries.")
        if self.values is None:
            return [Fraction(2 * (self.first_input + i) - 1, 2) for i in range(self.size + 1)]
        values = [Fraction(str(value)) for value in self.values]
        if self.size == 1:
            exponent = int(Decimal(str(self.values[0])).normalize().as_tuple().exponent)
            radius = Fraction(10) ** min(exponent, 0) / 2
            return [values[0] - radius, values[0] + radius]
        inner = [(below + above) / 2 for below, above in pairwise(values)]
        return [2 * values[0] - inner[0], *inner, 2 * values[-1] - inner[-1]]

    def find_offsets(self, values: ArrayLike) -> NDArray[np.int64]:
        """Return the offset of the cell that holds each of `values`, or -1 if none does.

        The comparison with `get_boundaries` is exact, and takes a float at its binary value, as the
        header does. Text must match as written.

        >>> Axis.from_values("x", [0, 1000, 2009, 3000]).find_offsets([2504, 2505, 3496]).tolist()
        [2, 3, -1]
        """
        values = np.asarray(values)
        if self.values is not None and self.is_text:
            order = np.argsort(self.values)
            names, queries = self.values[order].astype(str), values.astype(str)
            positions = np.searchsorted(names, queries).clip(max=self.size - 1)
            return np.where(names[positions] == queries, order[positions], -1)
        if values.dtype.kind in "bf" or (
            values.dtype.kind in "iu" and ((values > -(2**53)) & (values < 2**53)).all()
        ):
            offsets = self._find_float_offsets(values.astype(np.float64))
        else:
            offsets = self._find_exact_offsets(values)
        return np.where((offsets >= 0) & (offsets < self.size), offsets, -1).astype(np.int64)

    def _find_float_offsets(self, values: NDArray[np.float64]) -> NDArray:
        """Return offsets for float64 `values`; those outside the axis are out of range or NaN."""
        if self.values is not None:
            return np.searchsorted(self._float_boundaries, values, side="right") - 1
        floors = np.floor(values)
        return floors + (values >= floors + 0.5) - self.first_input

    def _find_exact_offsets(self, values: NDArray) -> NDArray[np.int64]:
        """Return offsets for `values` that float64 may not hold: long integers, or fractions."""
        boundaries = None if self.values is None else self.get_boundaries()
        offsets = np.full(values.shape, -1)
        for index, value in enumerate(values.ravel().tolist()):
            try:
                number = Fraction(value)
            except ValueError, TypeError, OverflowError:
                continue
            if boundaries:
                offsets.flat[index] = bisect_right(boundaries, number) - 1
            elif 0 <= (offset := math.floor(number + Fraction(1, 2)) - self.first_input) < 2**31:
                offsets.flat[index] = offset
        return offsets

    @cached_property
    def _float_boundaries(self) -> NDArray[np.float64]:
        """The least float64 at or above each boundary."""
        return np.array([_round_up_to_float(boundary) for boundary in self.get_boundaries()])


def _round_up_to_float(number: Fraction) -> float:
    try:
        nearest = float(number)
    except OverflowError:
        nearest = sys.float_info.max if number > 0 else -sys.float_info.max
    return nearest if nearest >= number else math.nextafter(nearest, math.inf)
