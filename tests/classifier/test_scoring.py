import numpy as np
import pytest

from pleatnet import Network, PleatClassifier
from pleatnet.network.reproducible import evaluate_reproducibly


@pytest.fixture(scope="module")
def many_rows():
    return np.random.default_rng(0).normal(size=(60_000, 20))


@pytest.mark.parametrize("widths", [[], [2], [2, 2, 2]])
def test_outputs_match_numpy_and_do_not_depend_on_the_batch(widths, many_rows, plain_output):
    rng, sizes = np.random.default_rng(0), [20, *widths]
    layers = [(rng.normal(size=(2, n_inputs)), rng.normal(size=2)) for n_inputs in sizes[:-1]]
    net = Network(layers, (rng.normal(size=sizes[-1]), 0.5))
    outputs = evaluate_reproducibly(net, np.tile(many_rows, (4, 1)))[: len(many_rows)]
    assert np.array_equal(outputs[:100], evaluate_reproducibly(net, many_rows[:100]))
    np.testing.assert_allclose(outputs, plain_output(net, many_rows), atol=1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_value_raises_even_in_unused_column(value, many_rows):
    X = np.tile(many_rows, (4, 1))
    clf = PleatClassifier(projection=np.eye(20)[0]).fit(X[:30], X[:30, 0] > 0)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        clf.predict(X)


@pytest.mark.parametrize(
    ("shape", "message"), [((0, 20), "0 sample"), ((3, 19), "19 features"), ((20,), "2D array")]
)
def test_float_array_of_wrong_shape_raises(shape, message, many_rows):
    clf = PleatClassifier(projection=np.eye(20)[0]).fit(many_rows[:30], many_rows[:30, 0] > 0)
    with pytest.raises(ValueError, match=message):
        clf.predict(np.zeros(shape))
