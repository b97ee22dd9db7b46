from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, make_circles, make_moons

from pleatnet import PleatClassifier

FORCED_ERRORS = {"haberman": 6, "spambase": 3, "titanic": 10, "mammography": 7, "adult": 5}
CONFLICT_FREE_TABLES = [
    "sonar",
    "wdbc",
    "banknote",
    "ionosphere",
    "pima",
    "german_credit",
    "phoneme",
]


def get_parameters(clf):
    return [np.append(W, b).tolist() for W, b in [*clf.network_.layers, clf.network_.output]]


def test_separable_tables_need_no_layer():
    clf = PleatClassifier().fit(*load_breast_cancer(return_X_y=True))
    assert (clf.network_.depth, clf.heads_[0].minimal) == (0, True)


def test_small_margin_with_outlier_needs_no_layer():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6)) * [1, 1e-6, 1e6, 1, 1, 1]
    X[0, 3] = 1e15
    y = X @ [1, 1e6, 1e-6, 1e-3, 0, -2] > 0.3
    assert PleatClassifier(effort=0).fit(X, y).network_.depth == 0


def test_minimal_is_claimed_only_with_proof():
    X, y = [[1, 1], [-1, 1], [-1, -1], [1, -1]], [0, 1, 0, 1]
    assert PleatClassifier().fit(X, y).heads_[0].minimal
    separable = PleatClassifier(projection=[1, 0]).fit([[0, 0], [1, 1], [2, 0]], [0, 1, 0])
    assert (separable.network_.depth, separable.heads_[0].minimal) == (1, False)


def make_shape_datasets():
    """Return (X, y, maximum expected depth) by name."""
    square = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    bits = np.array(list(product([0.0, 1.0], repeat=8)))
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    return {
        "moons": (*make_moons(500, noise=0.1, random_state=0), 3),
        "circles": (*make_circles(500, noise=0.05, factor=0.5, random_state=0), 4),
        "xor": (square, square.prod(axis=1) > 0, 3),
        "rotated parity": (bits @ rotation, bits.sum(axis=1) % 2, 3),
        "stripes": (np.arange(256.0)[:, None], np.arange(256) // 4 % 2, 7),
    }


@pytest.mark.parametrize("name", make_shape_datasets())
def test_shape_datasets_stay_within_max_depth(plain_output, name):
    X, y, max_depth = make_shape_datasets()[name]
    net = PleatClassifier().fit(X, y).network_
    assert (net.depth <= max_depth, net.width) == (True, 2)
    assert np.array_equal(plain_output(net, X) > 0, y)


@pytest.mark.parametrize("options", [{}, {"max_width": None}, {"objective": "accuracy"}], ids=str)
def test_fit_is_invariant_to_row_order_and_n_jobs(noisy, options):
    X, y = noisy(150)
    order = np.random.default_rng(0).permutation(150)
    first = PleatClassifier(effort=0.2, **options).fit(X, y)
    second = PleatClassifier(effort=0.2, n_jobs=2, **options).fit(X[order], y[order])
    assert get_parameters(first) == get_parameters(second)


@pytest.mark.parametrize("max_width", [3, 8, None])
def test_larger_max_width_does_not_increase_size(plain_output, noisy, max_width):
    X, y = noisy(250, 6)
    narrow = PleatClassifier(effort=0.2).fit(X, y).network_
    wide = PleatClassifier(effort=0.2, max_width=max_width).fit(X, y).network_
    assert wide.width <= max_width if max_width else wide.width > 2
    assert wide.size <= narrow.size * (1 if max_width == 3 else 0.6)
    assert np.array_equal(plain_output(wide, X) > 0, y)


@pytest.mark.parametrize(("max_width", "min_accuracy"), [(2, 0.7), (None, 0.87)])
def test_accuracy_objective_is_exact_and_generalises(plain_output, max_width, min_accuracy):
    X, y = make_moons(1400, noise=0.3, random_state=0)
    clf = PleatClassifier(objective="accuracy", max_width=max_width, effort=0.5)
    clf.fit(X[:400], y[:400])
    assert (clf.network_.width == 2) == (max_width == 2)
    assert np.array_equal(plain_output(clf.network_, X[:400]) > 0, y[:400])
    assert clf.score(X[400:], y[400:]) > min_accuracy


def test_wide_search_approaches_teacher_size():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6)) @ rng.normal(size=(6, 24)) + 0.3 * rng.normal(size=(2000, 24))
    teacher = np.maximum(X @ rng.normal(size=(24, 8)), 0) @ np.tile([1, -1], 4)
    clf = PleatClassifier(max_width=None, effort=0.3).fit(X, teacher > np.median(teacher))
    assert clf.network_.size <= 9


def test_monitor_can_stop_search(noisy):
    X, y = noisy()
    reports = []

    def monitor(progress):
        reports.append(progress)
        return progress.size is not None

    clf = PleatClassifier(effort=1000).fit(X, y, monitor=monitor)
    assert reports[-1].size == clf.network_.size
    assert reports[-1].fraction < 0.5
    assert clf.certificate_.exact


@pytest.mark.filterwarnings("ignore::pleatnet.ConflictWarning")
@pytest.mark.parametrize("name", [*CONFLICT_FREE_TABLES, *FORCED_ERRORS])
def test_public_tables_make_only_the_forced_errors(plain_output, public_data, name):
    table = pd.read_csv(public_data / "tables" / f"{name}.csv.gz")
    X, y = table.drop(columns="label").to_numpy(float), table["label"].to_numpy()
    clf = PleatClassifier(effort=0.1).fit(X, y)
    misclassified = np.flatnonzero((plain_output(clf.network_, X) > 0) != (y == clf.classes_[1]))
    assert misclassified.tolist() == clf.certificate_.misclassified
    assert len(misclassified) == FORCED_ERRORS.get(name, 0)
