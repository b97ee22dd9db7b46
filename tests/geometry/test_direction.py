"""The best direction, against every angle in exact fractions and against real fits."""

from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.demos import load_demo
from pleatnet.errors import PleatnetError
from pleatnet.geometry import alternations, best_direction


def count_min_alternations(X, y):
    """Return the minimum over one slope in each interval between the slopes at which rows tie."""
    rows = [tuple(map(Fraction, row)) for row in X.tolist()]
    ties = sorted({0, *((c - a) / (b - d) for (a, b), (c, d) in combinations(rows, 2) if b != d)})
    slopes = [Fraction(a + b) / 2 for a, b in pairwise([ties[0] - 1, *ties, ties[-1] + 1])]
    orders = (sorted(zip((a + s * b for a, b in rows), y, strict=True)) for s in slopes)
    return min(sum(p[1] != q[1] for p, q in pairwise(order)) for order in orders)


@pytest.mark.parametrize("kind", ["normal", "grid", "unequal scales"])
def test_no_angle_has_fewer_alternations(kind):
    rng = np.random.default_rng(0)
    for _ in range(25):
        X = rng.normal(size=(11, 2))
        if kind == "grid":
            X = np.unique(X.round() + 0.0, axis=0)
        if kind == "unequal scales":
            X = X * [1e-9, 1e200] + [1e-6, 0]
        y, order = rng.random(len(X)) < 0.5, rng.permutation(len(X))
        direction = best_direction(X, y)
        assert alternations(X @ direction, y) == count_min_alternations(X, y)
        assert best_direction(X[order], y[order]).tolist() == direction.tolist()


def test_sweep_finds_narrow_angle_range():
    x = np.linspace(-1, 1, 20)
    y = np.arange(20) % 2
    X = np.c_[x, 0.3 * x + 1e-9 * y]
    assert alternations(X @ best_direction(X, y), y) == 1
    assert alternations(X @ best_direction(X, y, "float32"), y) == 19


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("method", ["paper", "pleat"])
def test_best_direction_gives_exact_fit(method, precision):
    demo = load_demo("circles", rows=100, noise=0)  # Symmetry causes many ties, up to rounding.
    direction = best_direction(demo.X, demo.y, precision)
    clf = PleatClassifier(method=method, projection=direction, precision=precision)
    assert clf.fit(demo.X, demo.y).certificate_.exact


def test_degenerate_tables():
    assert best_direction([[0, 0], [1, 1]], [1, 1]).tolist() == [1, 0]
    assert best_direction([[1, 1], [1, 1 + 1e-14]], [0, 1]) is None
    for X in (np.eye(3), np.arange(8002).reshape(-1, 2)):
        with pytest.raises(PleatnetError, match="2 columns and at most 4,000"):
            best_direction(X, np.arange(len(X)) % 2)
