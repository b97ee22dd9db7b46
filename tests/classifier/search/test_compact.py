import re
from itertools import pairwise

import numpy as np
import pytest
from sklearn.datasets import load_digits

from pleatnet import Network, PleatClassifier, export
from pleatnet.classifier.packing import choose_input_ranges
from pleatnet.classifier.search import round_front
from pleatnet.errors import PleatnetError

LOW_EFFORT = {"effort": 0.1}


@pytest.fixture(scope="module")
def rings():
    rng = np.random.default_rng(0)
    X = np.unique(rng.integers(-200, 200, (600, 2)), axis=0)
    return X, np.digitize(np.hypot(*X.T) + rng.normal(0, 8, len(X)), [100, 170])


def count_exported_bytes(clf, directory):
    return export(clf, directory / "model.h").weight_bytes


def test_search_beats_linear_front_and_is_independent_of_n_jobs(rings, tmp_path):
    linear = PleatClassifier(objective="bytes", effort=0).fit(*rings)
    serial, parallel = (
        PleatClassifier(objective="bytes", n_jobs=n, **LOW_EFFORT).fit(*rings) for n in (1, 2)
    )
    assert linear.score(*rings) == serial.score(*rings) == 1
    assert count_exported_bytes(serial, tmp_path) < count_exported_bytes(linear, tmp_path) / 2
    assert serial.heads_[0].packed.fields.keys() == parallel.heads_[0].packed.fields.keys()
    assert (serial.heads_[0].score.output[0] == parallel.heads_[0].score.output[0]).all()


def test_stopped_search_returns_exact_model(rings):
    assert PleatClassifier(objective="bytes").fit(*rings, monitor=lambda _: True).score(*rings) == 1


@pytest.mark.parametrize("objective", ["size", "bytes"])
def test_max_bytes_and_tolerance_advised_by_refusal_succeed(rings, objective, tmp_path):
    clf = PleatClassifier(objective=objective, max_bytes=60, **LOW_EFFORT)
    with pytest.raises(PleatnetError, match=r"smallest found takes \d+ bytes") as raised:
        clf.fit(*rings)
    tolerance = float(re.search(r"tolerance=([\d.]+)", str(raised.value))[1])
    clf.set_params(tolerance=tolerance).fit(*rings)
    assert count_exported_bytes(clf, tmp_path) <= 60
    assert 1 - clf.score(*rings) <= tolerance < 0.3
    min_bytes = int(re.search(r"takes (\d+) bytes", str(raised.value))[1])
    assert clf.set_params(tolerance=0, max_bytes=min_bytes).fit(*rings).score(*rings) == 1
    assert count_exported_bytes(clf, tmp_path) <= min_bytes


def test_accuracy_increases_with_max_bytes(tmp_path):
    X, y = load_digits(return_X_y=True)
    scores = []
    for limit in (150, 600):
        clf = PleatClassifier(objective="accuracy", max_bytes=limit, tolerance=0.6, effort=0.2)
        scores.append(clf.fit(X[::2], y[::2]).score(X[1::2], y[1::2]))
        assert count_exported_bytes(clf, tmp_path) <= limit
    assert scores[1] > max(scores[0], 0.92)


@pytest.mark.parametrize("widths", [(), (8,), (8, 8, 8)])
def test_round_front_preserves_nearly_all_predictions(widths):
    rng, scales = np.random.default_rng(1), np.array([3, 40, 500])
    X = np.rint(rng.normal(size=(2000, 3)) * scales) + 1000
    sizes = [3, *widths, 4]
    layers = [(rng.normal(size=(b, a)), rng.normal(size=b)) for a, b in pairwise(sizes)]
    layers[0] = layers[0][0] / scales, layers[0][1] - layers[0][0] @ (1000 / scales)
    front = Network(layers[:-1], layers[-1])
    rounded = round_front(front, X, choose_input_ranges(X))
    assert all(
        (array % 1 == 0).all() for layer in [*rounded.layers, rounded.readout] for array in layer
    )
    assert (rounded.answers(X) == front.answers(X)).mean() > 0.97


@pytest.mark.parametrize("seed", [1, 3])
def test_tight_but_feasible_max_bytes_is_not_refused(seed, tmp_path):
    X, y = load_digits(return_X_y=True)
    options = {"max_bytes": 150, "tolerance": 0.6, "effort": 0.2, "random_state": seed}
    clf = PleatClassifier(objective="accuracy", **options).fit(X[::2], y[::2])
    assert count_exported_bytes(clf, tmp_path) <= 150
