"""A first layer of single-column ReLUs (hinges), giving each column a piecewise-linear encoding.

`points` is shaped (points, columns), in standard deviations.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pleatnet.training.front import Front
from pleatnet.utils.arrays import Floats

_TRIMMED_FRACTION = 0.01  # At each end of a column, the encoding is constant over this fraction.
_MIN_KNOT_GAP = 1e-7  # In standard deviations. A steeper ramp would magnify rounding error.
_LEAF_COUNT_RANGE = 24, 160  # Within it, the tree has a leaf for every 200 points.
_JUMP_Z_SCORE = 3.5  # Standard errors between the labels on either side of a threshold.

Jumps = list[tuple[int, Floats]]  # A column, and a value on either side of a threshold.


class _ColumnEncoding(NamedTuple):
    """One column's ramps, each of which rises from 0 to 1 between two neighbouring knots."""

    column: int
    knots: Floats
    means: Floats
    scale: float  # Gives the ramps a variance of 1 together.

    @classmethod
    def from_knots(cls, points: Floats, column: int, knots: Floats) -> _ColumnEncoding:
        ramps = cls(column, knots, np.zeros(len(knots) - 1), 1).compute_ramps(points)
        # A rare binary column is not scaled up, because its few rows are weak evidence.
        return cls(column, knots, ramps.mean(axis=1), max(np.sqrt(ramps.var(axis=1).sum()), 0.5))

    @property
    def hinges(self) -> Floats:
        """The knots that need a ReLU. A single ramp, as in a binary column, omits the upper."""
        return self.knots if len(self.knots) > 2 else self.knots[:1]

    def compute_ramps(self, points: Floats) -> Floats:
        """Return the centred and scaled ramp values, shaped (ramps, points)."""
        ramps = (points[:, self.column] - self.knots[:-1, None]) / np.diff(self.knots)[:, None]
        ramps = np.clip(ramps, 0, 1 if len(self.knots) > 2 else None)
        return ((ramps - self.means[:, None]) / self.scale).astype(np.float32)


@dataclass(frozen=True)
class HingeLayer:
    """Ramps on the columns. Each is the difference of two ReLUs, so a net can begin with them."""

    encodings: list[_ColumnEncoding]
    n_columns: int

    @classmethod
    def from_points(cls, points: Floats, bins: int, jumps: Jumps) -> HingeLayer:
        """Put knots at `bins` + 1 quantiles of each column, and on both sides of each jump."""
        knots = [_compute_quantile_knots(column, bins) for column in points.T]
        for column, jump_knots in jumps:
            knots[column] = np.union1d(knots[column], jump_knots)
        knots = [
            column_knots[np.diff(column_knots, prepend=-np.inf) > _MIN_KNOT_GAP]
            for column_knots in knots
        ]
        encodings = [
            _ColumnEncoding.from_knots(points, index, column_knots)
            for index, column_knots in enumerate(knots)
            if len(column_knots) > 1
        ]
        return cls(encodings, points.shape[1])

    @property
    def size(self) -> int:
        """The number of ReLUs."""
        return sum(len(encoding.hinges) for encoding in self.encodings)

    def compute_ramps(self, points: Floats) -> Floats:
        """Return the ramps' values, shaped (points, ramps)."""
        return np.concatenate([encoding.compute_ramps(points) for encoding in self.encodings]).T

    def compute_rank_features(self, points: Floats) -> Floats:
        """Return each column averaged with its ranks, which limits outliers, at variance 1."""
        columns = []
        for column, knots, _, scale in self.encodings:
            heights = (knots - knots[0]) / np.ptp(knots) + np.linspace(0, 1, len(knots))
            values = np.interp(points[:, column], knots, heights / 2)
            columns.append((values - values.mean()) / (values.std() if len(knots) > 2 else scale))
        return np.array(columns, np.float32).T

    def prepend_to_front(self, front: Front) -> Front:
        """Convert `front`, whose inputs are the ramps, to an equal front on the columns."""
        slopes = []
        for encoding in self.encodings:
            signs = -np.diff(np.eye(len(encoding.knots), len(encoding.hinges)), axis=0)
            slopes.append(signs / np.diff(encoding.knots)[:, None] / encoding.scale)
        columns = [encoding.column for encoding in self.encodings for _ in encoding.hinges]
        knots = np.concatenate([encoding.hinges for encoding in self.encodings])
        centre = np.concatenate([encoding.means / encoding.scale for encoding in self.encodings])
        (weights, bias), *rest = front.unpack_layers()
        second_layer = weights @ block_diag(*slopes), bias - weights @ centre
        return Front.from_layers([(np.eye(self.n_columns)[columns], -knots), second_layer, *rest])


def _compute_quantile_knots(column: Floats, bins: int) -> Floats:
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= bins + 1:
        return values
    # A value that many rows share takes one bin, and leaves the others to the rest.
    counts = np.minimum(counts, (len(column) - counts.max()) / bins + 1)
    quantiles = (np.cumsum(counts) - counts / 2) / counts.sum()
    indices = np.interp(
        np.linspace(_TRIMMED_FRACTION, 1 - _TRIMMED_FRACTION, bins + 1),
        quantiles,
        range(len(values)),
    )
    return np.unique(values[np.rint(indices).astype(int)])


def find_jumps(points: Floats, class_fractions: Floats, weight: Floats) -> Jumps:
    """Return the thresholds of a regression tree at which `class_fractions` is discontinuous."""
    from sklearn.tree import DecisionTreeRegressor  # Slow to import, and only a fit needs it.

    n_leaves = int(np.clip(len(points) // 200, *_LEAF_COUNT_RANGE))
    model = DecisionTreeRegressor(max_leaf_nodes=n_leaves, min_samples_leaf=8, random_state=0)
    tree = model.fit(points, class_fractions, weight).tree_
    node_members = model.decision_path(points).tocsc()
    jumps = []
    for node in np.flatnonzero(tree.feature >= 0):
        members, column = (
            node_members.indices[slice(*node_members.indptr[node : node + 2])],
            tree.feature[node],
        )
        members = members[np.argsort(points[members, column], kind="stable")]
        split_index = tree.n_node_samples[tree.children_left[node]]
        count = min(split_index, len(members) - split_index, max(15, len(members) // 12))
        below, above = (
            class_fractions[members[split_index - count : split_index]],
            class_fractions[members[split_index : split_index + count]],
        )
        standard_error = np.sqrt((np.vstack([below, above]).var(axis=0) + 1e-3) * 2 / count)
        if (np.abs(above.mean(axis=0) - below.mean(axis=0)) > _JUMP_Z_SCORE * standard_error).any():
            # The threshold is uncertain by a few rows, and a ramp that wide rounds less.
            jumps.append((int(column), points[members[[split_index - 3, split_index + 2]], column]))
    return jumps
