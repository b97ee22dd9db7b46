import numpy as np
import pytest

from pleatnet import Network
from pleatnet.errors import PleatnetError


def create_random_net(widths, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    layers = [
        (
            (
                np.eye(output_width, input_width) + rng.normal(0, 0.1, (output_width, input_width))
            ).astype(dtype),
            rng.random(output_width),
        )
        for input_width, output_width in zip(widths, widths[1:], strict=False)  # noqa: RUF007
    ]
    return Network(layers, (rng.normal(size=widths[-1]).astype(dtype), 0.1))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("widths", [[3], [3, 5, 4], [3, *[2] * 200], [2] * 12, [3, *[2] * 11, 4]])
@pytest.mark.parametrize("rows", [0, 1, 20_001])
def test_forward_matches_numpy(plain_output, widths, rows, dtype):
    net, X = (
        create_random_net(widths, dtype),
        np.random.default_rng(1).normal(size=(rows, widths[0])),
    )
    before, output = X.copy(), net.forward(X)
    assert output.dtype == dtype
    np.testing.assert_allclose(output, plain_output(net, X), rtol=1e-4, atol=1e-4)
    assert np.array_equal(X, before)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [0, 5, 4000])
def test_sparse_layers_match_numpy(plain_output, rows, dtype):
    rng, dense = np.random.default_rng(1), create_random_net([40, 900, 60], dtype)
    net = Network([(W * (rng.random(W.shape) < 0.03), b) for W, b in dense.layers], dense.output)
    X = rng.normal(size=(rows, 40))
    assert net.forward(X).dtype == dtype
    np.testing.assert_allclose(net.forward(X), plain_output(net, X), rtol=1e-4, atol=1e-4)


def test_size_properties_and_layer_indexing():
    net = create_random_net([3, 5, 2, 2, 2])
    assert (net.depth, net.width, net.size, net.n_parameters) == (4, 5, 11, 20 + 12 + 6 + 6 + 3)
    assert [W.shape for W, _ in net.layers[1:]] == [(2, 5), (2, 2), (2, 2)]
    assert np.array_equal(net.layers[-1][0], list(net.layers)[3][0])
    assert [values.shape[1] for values in net.trace(np.ones((1, 3)))] == [5, 2, 2, 2]
    assert Network([([[1], [-1]], [-3, 3])], ([-1, -1], 0.5)).capacity == 2


@pytest.mark.parametrize("widths", [[3], [3, 1], [3, 5, 4]])
def test_multiple_outputs_match_single_output_nets(widths):
    rng = np.random.default_rng(0)
    W, b, X = rng.normal(size=(3, widths[-1])), rng.normal(size=3), rng.normal(size=(50, 3))
    layers = create_random_net(widths).layers
    net, singles = (
        Network(layers, (W, b)),
        [Network(layers, readout) for readout in zip(W, b, strict=True)],
    )
    expected = np.column_stack([single.forward(X) for single in singles])
    np.testing.assert_allclose(net.forward(X), expected)
    assert np.array_equal(net.answers(X), expected.argmax(axis=1))
    assert np.array_equal(singles[0].answers(X), expected[:, 0] > 0)
    assert (net.n_inputs, net.n_outputs, singles[0].n_outputs) == (3, 3, 1)
    assert net.n_parameters == singles[0].n_parameters + 2 * (widths[-1] + 1)


@pytest.mark.parametrize(
    ("layers", "output", "message"),
    [
        ([(np.ones((2, 3)), np.ones(3))], (np.ones(2), 0), "Layer 1"),
        ([(np.ones((2, 3)), np.ones(2))] * 2, (np.ones(2), 0), "Layer 2 reads 3"),
        ([(np.ones((2, 3)), np.ones(2))], (np.ones(3), 0), "output"),
        ([(np.ones((2, 3)), np.ones(2))], (np.ones((3, 2)), np.ones(2)), "output"),
        ([], (np.ones((3, 2)), 0), "output"),
    ],
)
def test_mismatched_shapes_raise(layers, output, message):
    with pytest.raises(PleatnetError, match=message):
        Network(layers, output)
