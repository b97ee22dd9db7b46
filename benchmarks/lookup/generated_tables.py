"""Generated lookup tables of any size. Each function samples one rule on about `cells` cells."""

import numpy as np

from pleatnet import LookupTable


def make_coordinates(cells, axis_count):
    """Return an open grid of about `cells` cells, with each axis from -1 to 1."""
    return np.ix_(*[np.linspace(-1, 1, round(cells ** (1 / axis_count)))] * axis_count)


def make_policy(cells):
    """Return an array of three axes and four labels, with curved borders."""
    a, b, c = make_coordinates(cells, 3)
    return np.digitize(np.sin(3 * a * b) + c * np.abs(a - c), [-0.5, 0, 0.5])


def make_permissive_controller(cells):
    """Return a table of four axes, whose entries each allow those of seven inputs that are safe."""
    a, b, c, d = make_coordinates(cells, 4)
    drift = a + 0.6 * np.sin(2 * b) + 0.5 * c * d
    allowed = np.abs(drift[..., None] + np.linspace(-0.9, 0.9, 7)) < 0.4 - 0.2 * c[..., None] ** 2
    states = np.indices(drift.shape).reshape(4, -1).T
    return LookupTable.from_allowed(states, allowed.reshape(len(states), -1))


def make_noisy_map(cells):
    """Return an array of two axes and twelve labels in bands, with 2% of the labels at random."""
    a, b = make_coordinates(cells, 2)
    labels = (6 * np.hypot(a, b + 0.3 * np.sin(5 * a))).astype(int)
    rng = np.random.default_rng(0)
    return np.where(rng.random(labels.shape) < 0.02, rng.integers(12, size=labels.shape), labels)
