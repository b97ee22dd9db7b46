"""The kernel and numpy must round identically, so that no result depends on the batch."""

import numpy as np
import pytest

from pleatnet import Network
from pleatnet.network import lane_kernel, reproducible
from pleatnet.network.reproducible import evaluate_reproducibly

LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[::-1, ::2],
}


@pytest.fixture
def evaluate_both_ways(monkeypatch):
    """Return a function that gives a net's outputs by numpy and by the kernel."""

    def evaluate_with_threshold(net, rows, min_kernel_products):
        monkeypatch.setattr(reproducible, "_MIN_KERNEL_PRODUCTS", min_kernel_products)
        return evaluate_reproducibly(net, rows)

    return lambda net, rows: [evaluate_with_threshold(net, rows, limit) for limit in (np.inf, 0)]


def build_sparse_net(sizes, density, precision="float64"):
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(size=shape) * (rng.random(shape) < density), rng.normal(size=shape[0]))
        for shape in zip(sizes[1:], sizes[:-1], strict=True)
    ]
    return Network(layers[:-1], layers[-1], precision)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_kernel_equals_numpy(evaluate_both_ways, plain_output, layout, precision):
    rng = np.random.default_rng(1)
    for column_count in [*range(1, 10), 103]:
        for density in (0.15, 1):
            net = build_sparse_net([column_count, 14, 2, 3], density, precision)
            rows = LAYOUTS[layout](rng.normal(size=(37, column_count)).astype(precision))
            by_numpy, by_kernel = evaluate_both_ways(net, rows)
            np.testing.assert_array_equal(by_kernel, by_numpy, strict=True)
            np.testing.assert_allclose(by_kernel, plain_output(net, rows), atol=1e-3)


def test_kernel_equals_numpy_across_chunks_and_threads(evaluate_both_ways):
    rows = np.random.default_rng(1).normal(size=(7001, 9))
    by_numpy, by_kernel = evaluate_both_ways(build_sparse_net([9, 64, 1], 0.5), rows)
    np.testing.assert_array_equal(by_kernel, by_numpy)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("sizes", [[10, 3], [10, 9, 3]])
def test_non_finite_input_reaches_every_output(evaluate_both_ways, value, sizes):
    rows = np.where(np.eye(11, 10), value, 1.0)
    for outputs in evaluate_both_ways(build_sparse_net(sizes, 0.1), rows):
        assert not np.isfinite(outputs[:10]).any()
        assert np.isfinite(outputs[10]).all()


def test_overflow_to_negative_infinity_survives_relu(evaluate_both_ways):
    net = Network([([[1.0], [-1e300]], [0, 0])], ([1, 0], 0))
    for outputs in evaluate_both_ways(net, [[1e300], [2.0]]):
        np.testing.assert_array_equal(outputs, [np.nan, 2])


def test_repeated_small_evaluations_switch_to_kernel(monkeypatch):
    monkeypatch.setattr(reproducible, "_product_count", 0)
    functions = [reproducible._select_layer_binder(10) for _ in range(1000)]
    assert functions[0] is reproducible._bind_numpy_layer
    assert functions[-1] is lane_kernel.bind_layer
