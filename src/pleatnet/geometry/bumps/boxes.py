"""Labelled axis-aligned boxes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate import compute_box_corners
from pleatnet.utils.arrays import Bools, Floats, Ints

NO_LABEL = -1


@dataclass(frozen=True)
class Boxes:
    """The corners `low` and `high`, of shape (n_boxes, n_columns), and `labels`, (n_boxes,).

    A label is the index of the output that should be largest or, for a single output, 1 for
    positive and 0 for negative. Only a bump of the same label may overlap a box, so no bump may
    overlap a box with NO_LABEL.
    """

    low: Floats
    high: Floats
    labels: Ints

    @classmethod
    def from_rows(cls, X: Floats, labels: ArrayLike = NO_LABEL, radius: ArrayLike = 0.0) -> Self:
        """Return a box around each row of `X`. `radius` broadcasts to the shape of `X`."""
        low, high = (
            compute_box_corners(X, np.broadcast_to(radius, X.shape)) if np.any(radius) else (X, X)
        )
        return cls(low, high, np.broadcast_to(labels, len(X)).astype(np.intp))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, selection: Ints | Bools) -> Boxes:
        return Boxes(self.low[selection], self.high[selection], self.labels[selection])

    def __add__(self, other: Boxes) -> Boxes:
        low, high = np.vstack([self.low, other.low]), np.vstack([self.high, other.high])
        return Boxes(low, high, np.append(self.labels, other.labels))
