"""The search for wide fronts, with one output or several."""

import numpy as np
import pytest

from pleatnet import ConflictWarning, PleatClassifier


def predict_classes(net, X):
    for weights, bias in net.layers:
        X = np.maximum(X @ weights.T + bias, 0)
    return (X @ net.output[0].T + net.output[1]).argmax(axis=1)


def make_rings(n_rows=400):
    X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 2))
    return X, np.digitize(np.abs(X).sum(axis=1), [0.6, 1.0, 1.3])


def test_linearly_separable_classes_need_no_neurons():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    y = (X @ rng.normal(size=(6, 7))).argmax(axis=1)
    net = PleatClassifier(max_width=None, effort=0).fit(X, y).network_
    assert net.size == 0
    assert np.array_equal(predict_classes(net, X), y)


def test_classes_share_hidden_units():
    X, y = make_rings()
    net = PleatClassifier(max_width=None, effort=0.3).fit(X, y).network_
    assert net.size <= 6  # Four units make |x| + |y|, which ranks all four rings.
    assert np.array_equal(predict_classes(net, X), y)


def test_tolerance_is_spent_on_low_weight_rows():
    X, y = make_rings()
    weight = np.full(len(y), 50.0)
    y[:12], weight[:12] = (y[:12] + 2) % 4, 1
    clf = PleatClassifier(max_width=None, effort=0.3, tolerance=12.5 / weight.sum())
    net = clf.fit(X, y, sample_weight=weight).network_
    assert net.size <= 6
    assert np.array_equal(predict_classes(net, X)[12:], y[12:])


def test_size_falls_with_max_width_until_limit_is_inactive(noisy):
    """An active limit gets a second search, which may beat the first by chance on one table."""

    def fit_network(table, max_width):
        return PleatClassifier(max_width=max_width, effort=0.05).fit(*table).network_

    totals = np.zeros(4)
    for table in (noisy(80, 3, seed=seed) for seed in range(3)):
        nets = [fit_network(table, width) for width in (2, 4, 8, None)]
        sizes = [network.size for network in nets]
        assert sizes[0] >= sizes[1] >= max(sizes[2:])
        assert fit_network(table, max(3, nets[-1].width)).size == sizes[-1]
        totals += sizes
    assert totals[0] > totals[1] > totals[3]


def test_conflicting_point_gets_majority_class():
    with pytest.warns(ConflictWarning):
        clf = PleatClassifier(max_width=None).fit(np.ones((5, 2)), [0, 1, 1, 1, 2])
    assert predict_classes(clf.network_, np.ones((1, 2))).tolist() == [1]


def test_large_table_with_simple_rule_gets_small_net():
    """The budget at this effort is too small to prune a front from the maximum width."""
    rng = np.random.default_rng(0)
    X = rng.integers(-40, 41, size=(30_000, 5)).astype(float)
    y = np.digitize(np.abs(X[:, 0]) + np.abs(X[:, 1] - X[:, 2]), [25.5, 50.5, 75.5])
    net = PleatClassifier(max_width=None, effort=0.1).fit(X, y).network_
    assert net.size <= 16
    assert np.array_equal(predict_classes(net, X), y)
