"""The narrowest layer and the lower bounds, against brute force and against a long search."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from pleatnet import ConflictWarning, PleatClassifier
from pleatnet.classifier.problem import Options, build_problems
from pleatnet.classifier.search.lower_bounds import prove_lower_bounds
from pleatnet.demos import load_demo
from pleatnet.errors import PleatnetError
from pleatnet.geometry import branching, narrowest_layer
from pleatnet.geometry.farkas import prove_infeasible, scale_to_integers
from pleatnet.geometry.lines import compute_min_size, count_collinear_alternations
from pleatnet.network import Network
from pleatnet.tables.distinct_rows import DistinctRows


def is_one_layer_feasible(X, y, units):
    """Decide by a mixed-integer program, with one binary activation variable per row and unit."""
    rows, sign = np.c_[X, np.ones(len(X))], np.where(y, 1, -1)
    if not units:
        sides = rows * sign[:, None]
        return linprog(0 * rows[0], -sides, -np.ones(len(X)), bounds=(None, None)).success
    sums, eye = np.kron(np.eye(units), rows), np.eye(units * len(X))
    big_m, zero_column = np.abs(rows).sum(axis=1).max(), np.zeros((len(eye), 1))
    relus = [  # The variables: weights, values, binaries and the output bias.
        LinearConstraint(np.hstack([-sums, eye, 0 * eye, zero_column]), 0),
        LinearConstraint(np.hstack([-sums, eye, big_m * eye, zero_column]), ub=big_m),
        LinearConstraint(np.hstack([0 * sums, eye, -big_m * eye, zero_column]), ub=0),
    ]
    counts = [sums.shape[1], len(eye), len(eye), 1]
    bounds = Bounds(np.repeat([-1, 0, 0, -99], counts), np.repeat([1, big_m, 1, 99], counts))
    for n_positive in range(units + 1):
        values = np.kron(np.where(np.arange(units) < n_positive, 1, -1), np.eye(len(X)))
        output = np.c_[np.zeros((len(X), counts[0])), values, 0 * values, np.ones(len(X))]
        is_correct = LinearConstraint(output * sign[:, None], 1e-3)
        integrality = np.repeat([0, 0, 1, 0], counts)
        if milp(
            0 * integrality,
            constraints=[*relus, is_correct],
            integrality=integrality,
            bounds=bounds,
        ).success:
            return True
    return False


def build_alternating_table(count):
    return np.arange(float(count))[:, None], np.arange(count) % 2


def test_narrowest_layer_matches_integer_program(plain_output):
    rng, grid, sizes = np.random.default_rng(0), np.array([*product(range(-1, 3), repeat=2)]), []
    for _ in range(6):
        X = rng.permutation(grid)[:8].astype(float)  # Many are collinear.
        y = (X.sum(axis=1) % 2 == 0) ^ (rng.random(8) < 0.2)
        net = narrowest_layer(X, y)
        assert ((plain_output(net, X) > 0) == y).all()
        assert not (net.size and is_one_layer_feasible(X, y, 0 if net.size == 2 else net.size - 1))
        sizes.append(net.size)
    assert {2, 3} <= set(sizes)
    assert is_one_layer_feasible(X, y, net.size)


@pytest.mark.parametrize("shape", [(2,), (3,), (2, 1), (1, 2), (1, 1, 1)])
def test_no_net_of_three_neurons_is_refuted(shape):
    rng = np.random.default_rng(1)
    for trial in range(12):
        X = rng.normal(size=(30, 2)).round(1 if trial % 2 else 9)  # Decimals are nearly collinear.
        pairs = zip(shape, (2, *shape), strict=False)
        layers = [(rng.normal(size=size), rng.normal(size=size[0]) / 2) for size in pairs]
        output = Network(layers, (rng.normal(size=shape[-1]), 0.0)).forward(X).round(9)
        assert narrowest_layer(X, output > np.median(output)).size <= max(shape)


def test_result_is_independent_of_row_order():
    rng = np.random.default_rng(0)
    X, y, order = rng.normal(size=(14, 2)), np.arange(14) % 2, rng.permutation(14)
    net, shuffled = narrowest_layer(X, y), narrowest_layer(X[order], y[order])
    assert net.forward(X).tolist() == shuffled.forward(X).tolist()


@pytest.mark.parametrize(("offset", "size"), [(0, 2), (1e-9, 0), (2.0**-52, None)])
def test_nearly_collinear_rows_are_not_treated_as_collinear(offset, size):
    net = narrowest_layer([[0, 0], [1, 1 + offset], [2, 2]], [0, 1, 0])
    assert (net and net.size) == size


def test_incorrect_solver_result_is_undecided(monkeypatch):
    monkeypatch.setattr("scipy.optimize.nnls", lambda A, b, **_: (np.ones(A.shape[1]), 0.0))
    X, y = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([True, True, False, False])
    assert branching.find_net_or_witness(X, y, 2, branching.WorkBudget(1e7)) == (None, None)


def test_infeasibility_proof_is_exact():
    def is_proven_infeasible(rows):
        return prove_infeasible(scale_to_integers(np.array(rows, float)))

    assert is_proven_infeasible([[1e-300, 1], [-2e-300, -2]])
    assert not is_proven_infeasible([[1, 1], [2, 2]])
    assert not is_proven_infeasible([[1, 1], [-1, -1 - 2.0**-52]])


def test_conflicts_limits_and_bad_input():
    assert narrowest_layer([0, 1, 1, 2], [1, 0, 1, 1]).size == 0
    assert narrowest_layer([0, 1, 1, 1, 2], [1, 0, 0, 1, 1]).size == 2
    assert narrowest_layer([0, 0], ["a", "b"]).size == narrowest_layer([0, 1], [7, 7]).size == 0
    assert narrowest_layer(*build_alternating_table(5), effort=0) is None
    with pytest.raises(PleatnetError, match="two labels"):
        narrowest_layer([0, 1, 2], [0, 1, 2])
    with pytest.raises(PleatnetError, match="missing"):
        narrowest_layer([0, 1], [None, 1])
    with pytest.raises(PleatnetError, match="float64 cannot hold"):
        narrowest_layer(2**60 + np.arange(3), [0, 1, 0])


def test_linear_piece_lower_bounds():
    assert [compute_min_size(h) for h in (1, 2, 3, 4, 5, 6, 7, 12, 13)] == [
        0,
        2,
        3,
        3,
        4,
        4,
        5,
        5,
        6,
    ]
    fits = [PleatClassifier(effort=0).fit(*build_alternating_table(h + 1)) for h in (1, 2, 3, 6, 7)]
    assert [clf.heads_[0].least_depth for clf in fits] == [0, 1, 2, 2, 3]
    X, y = build_alternating_table(9)
    assert count_collinear_alternations(X * [3, -1, 0], y == 1) == 8
    assert count_collinear_alternations(X * [3, 0.1], y == 1) == 0  # Rounding bends this line.
    board = np.array([*product(range(5), range(3))], float)
    assert count_collinear_alternations(board, board.sum(axis=1) % 2 == 1) == 4


@pytest.mark.parametrize(
    ("name", "rows"), [("xor", None), ("moons", None), ("circles", None), ("parity", 16)]
)
def test_the_demos_need_three_neurons(name, rows):
    demo = load_demo(name, rows)
    clf = PleatClassifier(max_width=None, effort=0.3 if rows is None else 1).fit(demo.X, demo.y)
    assert (clf.network_.size, clf.least_size_, clf.heads_[0].minimal) == (3, 3, True)


def test_five_alternating_points_need_three_neurons():
    wide, narrow = (
        PleatClassifier(max_width=w).fit(*build_alternating_table(5)) for w in (None, 2)
    )
    assert (wide.network_.size, wide.heads_[0].minimal) == (3, True)
    assert (narrow.least_size_, narrow.heads_[0].minimal) == (3, False)
    assert narrow.network_.depth == narrow.heads_[0].least_depth == 2


def test_random_labels_need_four_neurons():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(22, 2)), rng.random(22) < 0.5
    clf = PleatClassifier(effort=0.8).fit(X, y)
    assert clf.network_.size >= clf.least_size_ == 4


def test_lower_bound_accounts_for_tolerance():
    X, y = np.arange(20.0)[:, None], np.isin(np.arange(20), [3, *range(10, 20)])
    fits = [PleatClassifier(tolerance=tolerance, effort=0.1).fit(X, y) for tolerance in (0, 0.05)]
    assert [clf.least_size_ for clf in fits] == [3, 0]
    weights = np.where(np.arange(20) == 3, 0.01, 1)
    assert (
        PleatClassifier(tolerance=0.01, effort=0).fit(X, y, sample_weight=weights).least_size_ == 0
    )
    demo = load_demo("circles")
    assert PleatClassifier(tolerance=0.005, effort=0.5).fit(demo.X, demo.y).least_size_ == 3


@pytest.mark.parametrize("kind", ["wide", "thin", "outlier", "huge", "tiny", "one-hot"])
def test_ill_conditioned_tables_are_proven_inseparable(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 90 if kind == "wide" else 3))
    y = np.abs(X[:, 0]) < 0.7
    X = {
        "wide": X,
        "thin": np.c_[X[:, 1], X[:, 1] + 1e-10 * X[:, 0]],
        "outlier": np.vstack([1e200 * X[0], X[1:]]),
        "huge": X * 1e307,
        "tiny": X * 1e-310,
        "one-hot": np.c_[X, np.eye(8)[rng.integers(0, 8, 400)], np.ones(400)],
    }[kind]
    assert branching.find_net_or_witness(X, y, 0, branching.WorkBudget(1e7))[1]


def test_random_nets_respect_linear_piece_bound():
    rng, line = np.random.default_rng(0), np.linspace(-4, 4, 300)[:, None]
    for shape in [(2,), (3,), (2, 1), (1, 2), (2, 2), (2, 1, 2)] * 50:
        pairs = zip(shape, (1, *shape), strict=False)
        layers = [(rng.normal(size=size), rng.normal(size=size[0])) for size in pairs]
        output = Network(layers, (rng.normal(size=shape[-1]), 0.0)).forward(line).round(9)
        changes = count_collinear_alternations(line, output > np.median(output))
        assert compute_min_size(changes) <= sum(shape)


def test_conflicts_count_by_weight():
    X, y = [[0], [1], [1], [2]], [1, 0, 1, 1]
    for weight, expected_bound in [(2, 2), (1, 0), (0.5, 0)]:
        with pytest.warns(ConflictWarning):
            clf = PleatClassifier(effort=0).fit(X, y, sample_weight=[1, weight, 1, 1])
        assert clf.least_size_ == expected_bound


def test_a_pair_of_classes_bounds_a_shared_net():
    X = np.arange(7.0)[:, None]
    clf = PleatClassifier(max_width=None, effort=0)
    assert clf.fit(X, [0, 0, 1, 1, 2, 2, 2]).least_size_ == 0
    assert clf.fit(X, [0, 1, 1, 2, 1, 2, 2]).least_size_ == 3


@pytest.mark.parametrize(
    ("columns", "tolerance", "expected_unit_counts", "bound"),
    [(2, 0, [0, 2, 3], 4), (4, 0, [0, 2], 3), (8, 0, [0], 2), (2, 0.3, [], 0)],
)
def test_large_net_attempts_only_refutations_within_budget(
    columns, tolerance, expected_unit_counts, bound, monkeypatch
):
    rng, searched = np.random.default_rng(0), []
    rows = DistinctRows.from_rows(rng.normal(size=(2000, columns)), rng.integers(0, 2, 2000))
    (problem,) = build_problems(rows, 2, 1, tolerance)

    def record_and_search(X, label, units, work):
        searched.append(units)
        return branching.find_net_or_witness(X, label, units, work)

    monkeypatch.setitem(
        prove_lower_bounds.__globals__, branching.find_net_or_witness.__name__, record_and_search
    )
    options = Options("pleat", None, None, "size", tolerance, "float64", effort=1, seed=0)
    assert (prove_lower_bounds(problem, options, size=100).least_size, searched) == (
        bound,
        expected_unit_counts,
    )
