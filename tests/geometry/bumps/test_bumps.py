from types import SimpleNamespace

import numpy as np
import pytest

from pleatnet import Network, certify
from pleatnet.errors import PrecisionError
from pleatnet.geometry.bumps import Boxes, find_bumps
from pleatnet.geometry.bumps.obstacles import Obstacles


def build_random_net(widths, outputs, dtype, seed=0):
    rng = np.random.default_rng(seed)
    sizes = [*widths, outputs]
    *layers, output = [
        (rng.normal(size=(n_out, n_in)).astype(dtype), rng.normal(size=n_out).astype(dtype))
        for n_in, n_out in zip(sizes, sizes[1:], strict=False)  # noqa: RUF007
    ]
    return Network(layers, output)


def add_bumps(net, target_boxes, *obstacle_boxes, **options):
    boxes = sum(obstacle_boxes, target_boxes)
    bumps, overlaps = find_bumps(net, boxes, np.arange(len(boxes)) < len(target_boxes), **options)
    return SimpleNamespace(network=net.with_bumps(bumps), bumps=bumps, overlaps=overlaps)


def sample_corners(X, radius, seed=0):
    return X + radius * np.random.default_rng(seed).choice([-1, 1], X.shape)


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("widths", [[4], [4, 2], [4, 9], [4, 6, 5], [4, 6, 3, 3, 2]])
def test_bumps_label_targets_and_preserve_other_outputs(widths, outputs, dtype, local):
    rng, net = np.random.default_rng(1), build_random_net(widths, outputs, dtype)
    X, protected_rows = rng.normal(size=(15, 4)), rng.normal(size=(300, 4))
    y = rng.integers(max(outputs, 2), size=15)
    result = add_bumps(
        net, Boxes.from_rows(X, y, 0.01), Boxes.from_rows(protected_rows, radius=0.01), local=local
    )
    assert result.network.precision == net.precision
    assert result.network.depth == max(net.depth, 2)
    assert not result.overlaps
    assert sorted(row for bump in result.bumps for row in bump.rows) == list(range(15))
    assert certify(result.network, X, y, 0.01).exact
    for seed in range(8):
        assert np.array_equal(result.network.answers(sample_corners(X, 0.01, seed)), y)
        others = sample_corners(protected_rows, 0.01, seed)
        np.testing.assert_allclose(
            result.network.forward(others), net.forward(others), atol=1e3 * np.finfo(dtype).eps
        )
        for bump in result.bumps:
            assert ((others <= bump.low) | (others >= bump.high)).any(axis=1).all()


@pytest.mark.parametrize("start", [1e-20, -1.0, 1 - 2e-6, 1.7e9, -3e30])
@pytest.mark.parametrize("columns", [1, 3])
def test_bumps_separate_adjacent_float32_values(start, columns):
    rng = np.random.default_rng(0)
    steps = np.unique(rng.integers(60 // columns**2, size=(150, columns), dtype=np.int32), axis=0)
    X = (np.float32(start).view(np.int32) + steps).view(np.float32)
    y = rng.random(len(X)) < 0.5
    net = Network([], (np.ones(columns, np.float32), -start * columns))
    result = add_bumps(net, Boxes.from_rows(X, y))
    assert np.array_equal(result.network.answers(X), y)
    assert certify(result.network, X, y).exact


def test_bumps_separate_float64_rows_48_ulps_apart():
    X, y = 1e15 + 6.0 * np.arange(40)[:, None], np.arange(40) % 2
    result = add_bumps(
        Network([], ([0.0], -1)), Boxes.from_rows(X[1::2], 1), Boxes.from_rows(X[::2], 0)
    )
    assert certify(result.network, X, y).exact


def test_box_edge_between_float32_values_is_proven():
    net, X = Network([], (np.zeros(1, np.float32), -1)), np.array([[1e7]])
    result = add_bumps(
        net, Boxes.from_rows(X, 1, 0.5), Boxes.from_rows(1e7 + np.c_[[-2, -1, 1, 2]])
    )
    assert certify(result.network, X, [1], 0.5).exact


@pytest.mark.parametrize("length", [20, 1000])
def test_run_of_rows_shares_one_bump(length):
    X = np.random.default_rng(0).permutation(np.arange(80.0 + length))[:, None]
    y = (X[:, 0] >= 40) & (X[:, 0] < 40 + length)
    result = add_bumps(Network([], ([0.0], -1)), Boxes.from_rows(X[y], 1), Boxes.from_rows(X, y))
    assert [len(bump.sides) for bump in result.bumps] == [2]
    assert np.array_equal(result.network.answers(X), y)


def test_only_rows_inside_box_are_reported_as_overlaps():
    net = Network([], ([0.0, 0.0], -1))
    protected_rows = np.array(
        [[0.5, 0.5], [1, -1], [1 + 1e-9, 0], [0, -1 - 1e-9], *[[0, 0]] * 20_000]
    )
    result = add_bumps(
        net, Boxes.from_rows(np.zeros((1, 2)), 1, 1.0), protected_rows=protected_rows, local=True
    )
    assert result.overlaps == [(1 + row, 0) for row in [0, 1, *range(4, len(protected_rows))]]
    assert result.network.forward(protected_rows[2:4]).tolist() == [-1, -1]


def test_overlapping_boxes_with_different_labels_raise():
    X = np.array([[0.0], [5.0], [0.15]])
    with pytest.raises(PrecisionError) as caught:
        add_bumps(Network([], ([1.0], 0)), Boxes.from_rows(X, [0, 0, 1], 0.1))
    assert caught.value.rows == [0, 2]


@pytest.mark.parametrize("columns", [1, 3, 40])
def test_spatial_index_matches_full_scan(columns):
    rng = np.random.default_rng(0)
    X, rows = rng.integers(30, size=(2, 300, columns)).astype(float)
    boxes = Boxes(X, X + rng.integers(3, size=X.shape), np.zeros(300, int))
    obstacles = Obstacles(boxes, rows, "float64")
    low, high, outcomes = np.vstack([X, rows]), np.vstack([boxes.high, rows]), set()
    for _ in range(200):
        top, is_avoided = rng.integers(30, size=columns) + 1.0, rng.random(600) < rng.random() ** 2
        bottom, is_open = top - rng.integers(1, 9, columns), rng.permutation(columns) >= 3
        top[is_open], bottom[is_open] = np.inf, -np.inf
        outcomes.add(overlaps := ((low < top) & (high > bottom)).all(axis=1)[is_avoided].any())
        assert obstacles.has_obstacle_within(np.append(top, -bottom), is_avoided) == overlaps
    assert outcomes == {True, False}
