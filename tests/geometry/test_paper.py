import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pleatnet import Network, PleatClassifier, PrecisionError
from pleatnet.errors import PleatnetError
from pleatnet.geometry import (
    alternations,
    alternative_points,
    clamp,
    fold,
    injective_projection,
    is_label_preserving,
)

EXAMPLE_1 = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]], float)
EXAMPLE_2 = np.array([[1, 1], [-1, 1], [-2, -1], [2, -1]], float)
LABELS = np.array([2, 1, 2, 1])
PRINTED_OUTPUT, CORRECTED_OUTPUT = ([-1, 1], 0.5), ([-1, -1], 0.5)

grids = st.lists(
    st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=2, max_size=30, unique=True
)


def test_label_preserving():
    assert is_label_preserving([0, 0, 1], ["a", "a", "b"])
    assert not is_label_preserving([0.0, -0.0, 1], ["a", "b", "b"])
    assert is_label_preserving(EXAMPLE_1, LABELS)
    assert not is_label_preserving(EXAMPLE_1[:, 0], LABELS)


def test_alternative_points():
    assert alternative_points([1, 2, 3], [1, 1, 2]).tolist() == [2]
    assert alternative_points([1, 2, 3], [1, 2, 1]).tolist() == [1, 2]
    with pytest.raises(PrecisionError) as caught:
        alternations([5, 1, 5], [1, 1, 2])
    assert caught.value.rows == [0, 2]


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.randoms())
def test_alternative_number(labels, random):
    order = random.sample(range(len(labels)), len(labels))
    changes = sum(a != b for a, b in zip(labels, labels[1:], strict=False))  # noqa: RUF007
    assert alternations(order, np.array(labels)[order]) == changes <= len(labels) - 1


@given(grids)
def test_injective_projection(points):
    X = np.array(points) * [1e-12, 1e12]
    assert len(set(X @ injective_projection(X))) == len(X)


def test_injective_projection_is_checked():
    X = [[0, 0], [1, 1], [2, 2], [3, 3], [1e20, 0], [1e20, 1]]
    with pytest.raises(PrecisionError) as caught:
        injective_projection(X)
    assert caught.value.rows == [4, 5]


def test_clamp_and_fold():
    line = [[-1], [2], [5]]
    (clamped,) = Network([clamp(2)], ([1, 0], 0)).trace(line)
    assert clamped.tolist() == [[0, 0], [0, 0], [3, 3]]
    assert Network([fold(2)], ([1, 1], 0)).forward(line).tolist() == [3, 0, 3]


def test_example_1():
    layers = [(np.diag([-1, 1]) @ np.full((2, 2), 0.5), [0, 0])]
    (hidden,) = Network(layers, CORRECTED_OUTPUT).trace(EXAMPLE_1)
    assert hidden.tolist() == [[0, 1], [0, 0], [1, 0], [0, 0]]
    assert Network(layers, PRINTED_OUTPUT).forward(EXAMPLE_1).tolist() == [1.5, 0.5, -0.5, 0.5]
    assert np.array_equal(Network(layers, CORRECTED_OUTPUT).forward(EXAMPLE_1) > 0, LABELS == 1)
    assert alternations(EXAMPLE_1.sum(axis=1), LABELS) == 2


def test_example_2():
    first = np.array([[1, 1], [-1, 1]]) @ np.diag([1, 0]), [-0.5, 0.5]
    second = np.diag([-1, 1]) @ np.ones((2, 2)), [1.5, -1.5]
    net = Network([first, second], CORRECTED_OUTPUT)
    one, two = net.trace(EXAMPLE_2)
    assert one.tolist() == [[0.5, 0], [0, 1.5], [0, 2.5], [1.5, 0]]
    assert two.tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]
    assert np.array_equal(net.forward(EXAMPLE_2) > 0, LABELS == 1)


@pytest.mark.parametrize("method", ["paper", "pleat"])
@pytest.mark.parametrize(("projection", "depth"), [([1, 0], 2), ([2, 3], 1)])
def test_example_2_depends_on_the_projection(method, projection, depth):
    clf = PleatClassifier(method=method, projection=projection).fit(EXAMPLE_2, LABELS)
    assert clf.network_.depth == depth


@given(grids, st.randoms(), st.booleans())
def test_bounds_on_depth_size_and_capacity(plain_output, points, random, regular):
    X, y = np.array(points, float), np.array([random.random() < 0.5 for _ in points])
    assume(0 < y.sum() < len(y))
    clf = PleatClassifier(method="paper", projection=[1, 19] if regular else None).fit(X, y)
    net, (q, n) = clf.network_, X.shape
    assert np.array_equal(plain_output(net, X) > 0, y)
    assert set(net.widths) <= {2}
    assert net.depth <= min(2 * (clf.alternations_ - 1), q - 1)
    assert net.size <= 2 * (q - 1)
    assert net.capacity <= n + q - 1


def test_paper_method_rejects_excessive_proof_work(noisy):
    X, y = noisy(200_000, 1, noise=100)
    with pytest.raises(PleatnetError, match="default method"):
        PleatClassifier(method="paper").fit(X, y)
