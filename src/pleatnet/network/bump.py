"""Bumps, and the branch that adds several of them to a network's logits.

A bump is ``relu(1 - sum(slope * distance beyond a side))``: 1 on a box, and exactly 0 outside a
slightly larger box.

Users' pickles refer to `Side`, `Bump` and `Branch` in this module. Their names, and the names and
order of their fields, are a stored format.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import kernel

_CHUNK_ROWS = 256  # Rows evaluated at a time, so that their heights stay in the CPU cache.


class Side(NamedTuple):
    """One face of a bump's box: along `column`, the bump falls from 1 at `start` to 0 at `end`."""

    column: int
    start: float  # The input value beyond which the bump is less than 1.
    slope: float  # Negative for a lower side. A power of two, so multiplying by it is exact.

    @property
    def end(self) -> float:
        """The value from which the bump is exactly 0."""
        return self.start + 1 / self.slope


@dataclass(frozen=True)
class Bump:
    """A function that is 1 within all its sides, and 0 beyond the `end` of any of them.

    Attributes
    ----------
    label : int
        The index of the output that it raises; it lowers the others. A single output is raised
        for label 1 and lowered for label 0.
    lift : float
        The amount by which it changes each output where it is 1.
    sides : list of Side
        A column without a side is *open*: the bump does not depend on it.
    rows : list of int
        The indices of the boxes that it was built to cover.
    n_columns : int
        The number of input columns.
    """

    label: int
    lift: float
    sides: list[Side]
    rows: list[int]
    n_columns: int

    @property
    def low(self) -> Floats:
        """For each column, the value below which the bump is 0; -inf where it is open."""
        return self._compute_bounds(-1)

    @property
    def high(self) -> Floats:
        """For each column, the value above which the bump is 0; inf where it is open."""
        return self._compute_bounds(1)

    def _compute_bounds(self, sign: int) -> Floats:
        ends = np.full(self.n_columns, sign * np.inf)
        for side in self.sides:
            if sign * side.slope > 0:
                ends[side.column] = side.end
        return ends


def compute_output_signs(labels: Any, n_outputs: int) -> Floats:
    """Return, shaped (labels, n_outputs), 1 where a label's bump raises an output, else -1."""
    return np.where(np.equal.outer(labels, np.arange(n_outputs) + (n_outputs == 1)), 1.0, -1.0)


class Branch(NamedTuple):
    """Bumps as the arrays that a patched model holds. It adds this to its logits::

        relu(1 - relu((features[:, columns] - starts) * slopes).sum(axis=2)) @ lifts

    The first three are shaped (bumps, sides). A lower side's slope is negative, and an unused
    one's is 0. `lifts` is shaped (bumps, outputs).
    """

    columns: Ints
    starts: Floats
    slopes: Floats
    lifts: Floats

    @classmethod
    def from_bumps(cls, bumps: Sequence[Bump], output_bias: Floats) -> Self:
        """Pack `bumps` into arrays. `output_bias` gives the number of outputs and the dtype."""
        max_side_count = max([1, *(len(bump.sides) for bump in bumps)])
        padded = [
            bump.sides + [Side(0, 0, 0)] * (max_side_count - len(bump.sides)) for bump in bumps
        ]
        columns, starts, slopes = np.reshape(padded, (-1, max_side_count, 3)).transpose(2, 0, 1)
        lifts = compute_output_signs([bump.label for bump in bumps], output_bias.size)
        lifts *= np.array([bump.lift for bump in bumps])[:, None]
        weights = (array.astype(output_bias.dtype) for array in (starts, slopes, lifts))
        return cls(columns.astype(np.int64), *weights)

    def to_bumps(self, n_columns: int) -> list[Bump]:
        """Unpack the arrays into bumps over `n_columns` inputs. Their `rows` are empty."""
        bumps = []
        for *arrays, lifts in zip(*(array.tolist() for array in self), strict=True):
            sides = [side for side in map(Side, *arrays, strict=True) if side.slope]
            label = np.argmax(lifts) if len(lifts) > 1 else lifts[0] > 0
            bumps.append(Bump(int(label), abs(lifts[0]), sides, [], n_columns))
        return bumps

    def compute_max_heights(self, low: Floats, high: Floats) -> Floats:
        """Return each bump's maximum on each box, shaped (boxes, bumps).

        `low` and `high` are the boxes' corners, shaped (boxes, columns).
        """
        by_column = (
            np.require(corners.T, self.starts.dtype, ["C", "W"]) for corners in (low, high)
        )
        return _compute_max_heights(*by_column, self.columns, self.starts, self.slopes).T

    def compute_logit_offsets(self, features: Any) -> Floats:
        """Return what the branch adds to the logits, shaped (rows, outputs).

        `features` is an array or a sparse matrix, shaped (rows, columns).
        """
        used_columns, used_indices = np.unique(self.columns, return_inverse=True)
        reindexed = self._replace(columns=used_indices.reshape(self.columns.shape))
        offsets = np.zeros((features.shape[0], self.lifts.shape[1]), self.lifts.dtype)
        for start in range(0, len(offsets), _CHUNK_ROWS):
            rows = features[start : start + _CHUNK_ROWS][:, used_columns]
            rows = rows.toarray() if hasattr(rows, "toarray") else rows
            offsets[start : start + _CHUNK_ROWS] = (
                reindexed.compute_max_heights(rows, rows) @ self.lifts
            )
        return offsets


@kernel
def _compute_max_heights(
    low: Floats, high: Floats, columns: Ints, starts: Floats, slopes: Floats
) -> Floats:
    """Return the maxima, shaped (bumps, boxes), for `low` and `high` shaped (columns, boxes)."""
    heights, zero = np.ones((len(columns), low.shape[1]), starts.dtype), starts.dtype.type(0)
    for bump, side in np.ndindex(columns.shape):
        start, slope, height = starts[bump, side], slopes[bump, side], heights[bump]
        nearest = (low if slope > 0 else high)[columns[bump, side]]
        for box in range(len(height) if slope else 0):
            height[box] = max(zero, height[box] - max((nearest[box] - start) * slope, zero))
    return heights
