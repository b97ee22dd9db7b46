"""The cost of every projection of two columns, as in the paper's Example 2."""

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.classifier.tails import compute_pleat_depth
from pleatnet.explorer.views.axes import compute_linear_axes
from pleatnet.geometry.direction import MAX_SWEPT_ROWS, best_direction
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.utils.arrays import Floats, Ints

# Columns whose ranges are within this factor share a scale, so that angles are not distorted.
_MAX_SHARED_SCALE_RATIO = 4
# No tail separates two labels that are closer than this fraction of their scores.
_MIN_RELATIVE_GAP = 1e-12
_SCORES_PER_CHUNK = 1 << 16


class Dial:
    """The data of the page's projection dial. Its attributes are the payload's keys.

    Parameters
    ----------
    X : array of shape (rows, 2)
    codes : array of shape (rows,)
        The class index of each row.
    model_direction : array of shape (2,), optional
        The model's own projection, as weights on the columns.

    Attributes
    ----------
    centre, scale : arrays of shape (2,)
        Angles are measured in the plane of ``(X - centre) / scale``, where the rows lie within the
        unit disc.
    angles : list of float
        In degrees: the integers below 180, `best` and `start`.
    counts : list
        For each angle, the alternations, the paper's layers and the pleated layers. It is None
        where rows with different labels get the same score.
    best, start : float
        The angle with the fewest alternations, and the angle that is shown first.
    """

    def __init__(self, X: Floats, codes: Ints, model_direction: Floats | None = None) -> None:
        rows = DistinctRows.from_rows(X, codes)
        points, labels = rows.points, rows.majority
        low, high, _ = compute_linear_axes(X).T
        self.centre, scale = (low + high) / 2, high - low
        if scale.max() <= _MAX_SHARED_SCALE_RATIO * scale.min():
            scale = np.full(2, scale.max())
        radius = np.hypot(*((np.clip(points, low, high) - self.centre) / scale).T).max()
        self.scale = scale * (radius or 1.0)
        can_sweep = codes.max() == 1 and codes.min() == 0 and len(points) <= MAX_SWEPT_ROWS
        optimal_angles, model_angles = (
            []
            if direction is None
            else [float(np.degrees(np.arctan2(*(direction * scale)[::-1])) % 180)]
            for direction in (best_direction(X, codes) if can_sweep else None, model_direction)
        )
        self.angles: list[float] = sorted({*range(180), *optimal_angles, *model_angles})
        chunk_count = min(len(self.angles), 1 + len(self.angles) * len(points) // _SCORES_PER_CHUNK)
        self.counts: list[list[int] | None] = []
        for directions in np.array_split(self.compute_direction(self.angles), chunk_count):
            self.counts += _count_layers(points, labels, directions)
        counts = dict(zip(self.angles, self.counts, strict=True))
        self.best = min(
            [*optimal_angles, *self.angles], key=lambda angle: (counts[angle] or [len(X)])[0]
        )
        self.start = model_angles[0] if model_angles else self.best

    def compute_direction(self, degrees: ArrayLike) -> Floats:
        """Return the projection at each angle as weights on the columns, shaped (..., 2)."""
        # Rounding makes the sine and cosine agree at 45 degrees and vanish at 0 and 90.
        unit_vectors = np.round([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 14)
        return unit_vectors.T * (self.scale.min() / self.scale)


def _count_layers(points: Floats, labels: Ints, directions: Floats) -> list[list[int] | None]:
    """Return an item of `Dial.counts` for each of `directions`, shaped (directions, 2).

    The runs of all directions are held in one flat array, in which direction i owns the items from
    ``first_runs[i]`` to ``last_runs[i]``.
    """
    scores, magnitudes = directions @ points.T, np.abs(directions) @ np.abs(points.T)
    order = np.argsort(scores)
    is_run_start = np.diff(labels.take(order), prepend=-1) != 0
    alternations, starts = np.count_nonzero(is_run_start, axis=1) - 1, np.flatnonzero(is_run_start)
    direction_indices, last_runs = starts // len(points), np.cumsum(alternations + 1) - 1
    first_runs, offsets = last_runs - alternations, direction_indices * len(points)
    lowest, highest = (
        order.take(indices) + offsets for indices in (starts, np.roll(starts, -1) - 1)
    )
    lows, highs = scores.take(lowest), scores.take(highest)
    span = abs(highs[first_runs] - lows[last_runs])
    is_too_close = lows - np.roll(highs, 1) <= _MIN_RELATIVE_GAP * (
        magnitudes.take(lowest) + span[direction_indices]
    )
    is_too_close[first_runs] = False
    # Every run but the last two costs a fold, and a clamp unless it is a single point.
    layers = 1 + (lows < highs)
    layers[last_runs] = layers[last_runs - 1] = 0
    paper_depths, has_collision = (
        np.add.reduceat(layers, first_runs),
        np.logical_or.reduceat(is_too_close, first_runs),
    )
    counts = np.column_stack([alternations, paper_depths, compute_pleat_depth(alternations)])
    return [
        None if collides else row
        for collides, row in zip(has_collision, counts.tolist(), strict=True)
    ]
