"""An integer front's logits, in the order in which the C header ranks them."""

import numpy as np

from pleatnet.network import Network
from pleatnet.utils.arrays import Floats, Ints

CHUNK_POINTS = 4096  # The activations of this many points stay in the cache.


def count_logits(front: Network) -> int:
    """Return the number of classes that `front` distinguishes."""
    return max(2, front.n_outputs)


def compute_logits(front: Network, points: Floats | Ints) -> Floats:
    """Return the logits of `points`, shaped (points, classes).

    A front with one output gives the logit of class 1, and that of class 0 is 0.
    """
    outputs = front.forward(points).reshape(len(points), -1)
    return outputs if front.n_outputs > 1 else np.column_stack([np.zeros(len(points)), outputs])


def find_largest(logits: Floats) -> tuple[Ints, Floats]:
    """Return the index of each row's first largest logit, and its margin over the next."""
    second, largest = np.partition(logits, -2, axis=1)[:, -2:].T
    return logits.argmax(axis=1), largest - second


def classify_points(front: Network, points: Floats) -> tuple[Ints, Floats]:
    """Return each point's class, and the margin of its logit over the second largest.

    Both are shaped (points,). A tie has a margin of 0, and goes to the first class.
    """
    labels, margins = np.empty(len(points), np.int64), np.empty(len(points))
    for start in range(0, len(points), CHUNK_POINTS):
        chunk = slice(start, start + CHUNK_POINTS)
        labels[chunk], margins[chunk] = find_largest(compute_logits(front, points[chunk]))
    return labels, margins
