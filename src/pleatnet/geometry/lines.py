"""Lower bounds on network size from collinear points, by counting linear pieces.

A layer of w units splits a line into at most w + 1 segments, and a layer of one unit keeps it
monotone. So along any line, the prediction changes at most ∏(w + 1) times, over the layers with
w > 1. If the last of those has two units, its factor is 2: its three slopes cannot alternate.
"""

from itertools import count

import numpy as np

from pleatnet.geometry.farkas import scale_to_integers
from pleatnet.tables.duplicates import group_rows
from pleatnet.utils.arrays import Bools, Floats


def count_collinear_alternations(points: Floats, label: Bools) -> int:
    """Return the most label changes found among exactly collinear `points`.

    `points` are distinct and have shape (n_points, n_columns). The lines tested are the one through
    all points, if it exists, and those parallel to a coordinate axis.
    """
    if len(points) < 2:
        return 0
    if points.shape[1] == 1 or (_are_collinear(points[:4]) and _are_collinear(points)):
        positions = points[:, np.argmax(points[0] != points[1])]
        return int(np.count_nonzero(np.diff(label[np.argsort(positions)])))
    max_alternations = 0
    for column in range(points.shape[1]):
        representatives, line_index = group_rows(np.delete(points, column, axis=1))
        if len(representatives) < len(points):
            order = np.lexsort((points[:, column], line_index))
            changes = np.diff(label[order]) & (np.diff(line_index[order]) == 0)
            max_alternations = max(
                max_alternations, int(np.bincount(line_index[order][1:], changes).max())
            )
    return max_alternations


def compute_min_size(alternations: int) -> int:
    """Return a lower bound on the neurons, in any architecture, for `alternations` on a line."""
    if alternations <= 1:
        return 0
    # Layers of two units maximise the product per neuron. An odd size ends in a layer of three.
    return next(n for n in count(2) if (4 if n % 2 else 2) * 3 ** (n // 2 - 1) >= alternations)


def _are_collinear(points: Floats) -> bool:
    """Return whether `points`, of which the first two differ, lie exactly on one line."""
    integer_points = scale_to_integers(points)
    offsets = integer_points - integer_points[0]
    column = np.argmax(offsets[1] != 0)
    return bool((offsets * offsets[1, column] == np.outer(offsets[:, column], offsets[1])).all())
