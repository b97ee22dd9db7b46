"""Features whose inner products approximate a kernel, by the Nyström method."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from pleatnet.utils.arrays import Floats

_JITTER = 0.01  # Added to the diagonal of the centres' kernel matrix, which may be singular.


def compute_squared_distances(points: Floats, centres: Floats) -> Floats:
    """Return the squared Euclidean distances, shaped (points, centres)."""
    distances = points @ (-2 * centres.T)
    distances += np.square(points).sum(axis=1)[:, None]
    distances += np.square(centres).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def compute_sampling_priorities(class_fractions: Floats) -> Floats:
    """Return a relative sampling rate for each point, so that rare classes are represented.

    Half of the total is divided equally among the points, and half equally among the classes.
    """
    n_points, n_classes = class_fractions.shape
    majority_classes = class_fractions.argmax(axis=1)
    return 1 / np.bincount(majority_classes)[majority_classes] / n_classes + 1 / n_points


def compute_kernel_features(
    points: Floats,
    class_fractions: Floats,
    max_centres: int,
    compute_exponents: Callable[[Floats], Floats] = np.negative,
) -> Floats:
    """Return features, shaped (points, centres), for a kernel of the distance between `points`.

    The kernel is ``exp(compute_exponents(squared_distances))``. The centres are chosen among the
    first ``len(class_fractions)`` points, which must be in random order.
    """
    ranks = np.arange(1, len(class_fractions) + 1)
    centre_indices = np.argsort(ranks / compute_sampling_priorities(class_fractions))[:max_centres]
    kernel = compute_exponents(compute_squared_distances(points, points[centre_indices]))
    np.exp(kernel, out=kernel)
    jitter = _JITTER * np.eye(len(centre_indices), dtype=kernel.dtype)
    cholesky_factor = cholesky(kernel[centre_indices] + jitter)
    return solve_triangular(cholesky_factor, kernel.T, trans="T", overwrite_b=True).T
