"""Whitened coordinates, in which floating point resolves a thin margin at any column scale."""

from typing import NamedTuple

import numpy as np

from pleatnet.network import Network
from pleatnet.utils.arrays import Floats, Ints

SAMPLE_SIZE = 1024  # The number of leading points that are used as a sample of all points.


class Coordinates(NamedTuple):
    """The points of `X` in whitened homogeneous coordinates, each scaled to unit norm.

    ``points = factor[:, None] * ([X / column_scale - centre, 1] @ basis)``. A ReLU commutes with a
    positive factor, so only the output bias has to be multiplied by `factor` to match.

    With n points and d columns, the shapes are: `X` (n, d), `points` (n, d + 1), `factor` (n,),
    `column_scale` and `centre` (d,), and `basis` (d + 1, d + 1).
    """

    X: Floats
    points: Floats
    factor: Floats
    column_scale: Floats
    centre: Floats
    basis: Floats

    @classmethod
    def from_points(cls, X: Floats) -> Coordinates:
        column_scale = compute_column_scales(X)
        centre = np.median(X[:SAMPLE_SIZE] / column_scale, axis=0)
        padded = np.column_stack([X / column_scale - centre, np.ones(len(X))])
        spread = compute_median_magnitudes(padded[:SAMPLE_SIZE])
        basis = np.diag(1 / np.clip(spread, 1e-280, 1))
        sample = padded[:SAMPLE_SIZE] @ basis
        sample /= np.hypot.reduce(sample, axis=1, keepdims=True) * np.sqrt(len(sample))
        _, singular_values, axes = np.linalg.svd(sample, full_matrices=False)
        # Smaller values are rounding noise.
        stretch = 1 / np.where(singular_values > 1e-14, singular_values, 1) - 1
        basis += basis @ (axes.T * stretch @ axes)
        points = padded @ basis
        norms = np.hypot.reduce(points, axis=1)
        median_norm = np.median(norms)
        return cls(
            X,
            points / norms[:, None],
            median_norm / norms,
            column_scale,
            centre,
            basis / median_norm,
        )

    def to_network(self, z: Floats, readout: Ints) -> Network:
        """Return the network on the columns of `X` whose whitened parameters are `z`.

        `z` holds each unit's d + 1 weights and then the output bias. `readout` holds the units'
        output weights. If it is empty, `z` describes a plane, and there is no hidden layer.
        """
        units = z[:-1].reshape(-1, len(self.basis)) @ self.basis.T
        weights, biases = (
            units[:, :-1] / self.column_scale,
            units[:, -1] - units[:, :-1] @ self.centre,
        )
        if not len(readout):
            return Network([], (weights[0], biases[0] + z[-1]))
        return Network([(weights, biases)], (readout, z[-1]))


def compute_median_magnitudes(offsets: Floats) -> Floats:
    """Return each column's median non-zero absolute value, or infinity for a column of zeros."""
    return np.array([np.median(d[d > 0]) if d.any() else np.inf for d in np.abs(offsets).T])


def compute_column_scales(X: Floats) -> Floats:
    """Return each column's maximum magnitude, rounded down to a power of two for exact division."""
    return np.ldexp(1.0, np.frexp(np.abs(X).max(axis=0))[1] - 1)
