"""Fitting with a radius, checked by sampling the boxes with plain numpy."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleatnet import Network, PleatClassifier, load, save
from pleatnet.classifier.fit.front_errors import FrontErrors
from pleatnet.classifier.problem import build_problems, compute_box_radii
from pleatnet.errors import PrecisionError, RadiusError, RadiusWarning
from pleatnet.tables.distinct_rows import DistinctRows

pytestmark = pytest.mark.filterwarnings("ignore::pleatnet.errors.RadiusWarning")


def find_fragile_rows(clf, X, y, plain_output):
    """Return the rows whose box has a sampled point that `predict` or the layers misclassify."""
    rng, codes = np.random.default_rng(0), clf.encode_labels(y)
    rows = DistinctRows.from_rows(X, codes, precision=clf.precision)
    radii = compute_box_radii(rows, np.array(clf.certificates_[0].radius), clf.precision)
    is_fragile = np.zeros(len(X), bool)
    for trial in range(30):
        steps = rng.uniform(-1, 1, X.shape)
        moved = X + radii * (np.sign(steps) if trial % 3 else steps)
        is_fragile |= clf.predict(moved) != y
        for code, net in enumerate(clf.networks_, len(clf.networks_) == 1):
            output = plain_output(net, moved)
            is_fragile |= (
                output.argmax(1) != codes if output.ndim > 1 else (output > 0) != (codes == code)
            )
    return np.flatnonzero(is_fragile).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"effort": 0},
        {"effort": 0.05},
        {"effort": 0, "precision": "float32"},
        {"effort": 0.05, "objective": "accuracy"},
    ],
    ids=str,
)
def test_unlimited_width_classifies_every_box(noisy, plain_output, options):
    X, y = noisy(120, 3)
    clf = PleatClassifier(radius=[0.1, 0.02, 0.3], max_width=None, **options).fit(X, y)
    assert clf.certificate_.exact
    assert clf.certificate_.radius == [0.1, 0.02, 0.3]
    assert find_fragile_rows(clf, X, y, plain_output) == []
    assert clf.verify(X, y).holds


def test_training_on_the_boxes_needs_fewer_neurons_than_bumps(noisy):
    X, y = noisy(150, 6)
    bumps, trained = (
        PleatClassifier(radius=0.03, max_width=None, effort=effort).fit(X, y) for effort in (0, 0.1)
    )
    assert trained.network_.size < bumps.network_.size / 2


def test_search_finds_plane_that_separates_boxes():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    # The first column has a wide margin but a large radius; the second has a narrow margin.
    X = np.column_stack([y + rng.normal(0, 0.01, 60), y * 1.01 + rng.random(60)])
    assert PleatClassifier(radius=[0.6, 0.001], effort=0).fit(X, y).network_.size == 0


@pytest.mark.parametrize("options", [{}, {"method": "paper"}, {"precision": "float32"}], ids=str)
def test_width_two_tail_supports_small_radius(plain_output, options):
    rng = np.random.default_rng(0)
    X, y = np.arange(40.0)[:, None], rng.random(40) < 0.5
    clf = PleatClassifier(radius=0.4, **options).fit(X, y)
    assert (clf.network_.width, clf.certificate_.narrowed) == (2, [])
    assert find_fragile_rows(clf, X, y, plain_output) == []


def test_only_boxes_overlapping_another_label_shrink(plain_output):
    X = np.array([[0, 0], [1, 0], [1.5, 1], [5, 0], [5.5, 0], [9, 0], [9, 0], [9, 0.0]])
    y = np.array([0, 1, 0, 1, 1, 0, 0, 1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        clf = PleatClassifier(radius=[1, 0], max_width=None, effort=0).fit(X, y)
    assert [warning.category for warning in caught].count(RadiusWarning) == 1
    assert (clf.certificate_.narrowed, clf.certificate_.exact) == ([0, 1], True)
    assert find_fragile_rows(clf, X, y, plain_output) == [7]
    assert clf.proven_radius(X, [1, 0])[2:].min() > 0.99


@given(st.integers(0, 10**6), st.sampled_from(["float64", "float32"]))
def test_narrowed_boxes_are_disjoint(seed, precision):
    rng = np.random.default_rng(seed)
    X, radius = rng.integers(0, 9, (30, 3)) / 2, np.append(0.5, rng.choice([0, 0.25, 0.3, 2], 2))
    rows = DistinctRows.from_rows(X, rng.integers(0, 3, 30))
    radii, label = compute_box_radii(rows, radius, precision), rows.majority[rows.point_indices]

    def find_overlapping(radii):
        touch = (np.abs(X - X[:, None]) <= radii + radii[:, None]).all(axis=2)
        return (touch & (label != label[:, None])).any(axis=1)

    assert not find_overlapping(radii).any()
    assert ((radii < radius).any(axis=1) == find_overlapping(np.tile(radius, (30, 1)))).all()


def test_several_classes_share_their_boxes(plain_output):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.choice(["a", "b", "c"], 60)
    clf = PleatClassifier(radius=0.1, max_width=None, effort=0).fit(X, y)
    assert (clf.network_.n_outputs, bool(clf.certificate_.narrowed)) == (3, True)
    assert find_fragile_rows(clf, X, y, plain_output) == []
    assert clf.verify(X, y).holds


@pytest.mark.parametrize(("width", "tolerance"), [(None, 0.05), (2, 0.3)])
def test_tolerance_covers_unproven_boxes(noisy, plain_output, width, tolerance):
    X, y = noisy(120, 3, noise=0.6)
    options = {"radius": 0.05, "effort": 0}
    clf = PleatClassifier(max_width=width, tolerance=tolerance, **options).fit(X, y)
    assert set(find_fragile_rows(clf, X, y, plain_output)) <= set(clf.certificate_.given_up)
    assert 0 < len(clf.certificate_.given_up) <= tolerance * 120
    assert clf.network_.size < PleatClassifier(max_width=None, **options).fit(X, y).network_.size
    assert clf.verify(X, y).holds


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"effort": 0.05}, "Pass `max_width=None`"), ({"projection": [1, 1]}, "Drop `projection`")],
)
def test_radius_error_reports_achievable_radius(noisy, options, remedy):
    X, y = noisy(150, 2)
    with pytest.raises(RadiusError, match=remedy) as caught:
        PleatClassifier(radius=0.05, **options).fit(X, y)
    assert 0 < caught.value.reached < 1
    assert f"radius of {0.05 * caught.value.reached:.2g}" in str(caught.value)
    if "projection" in options:
        assert PleatClassifier(radius=0.05 * caught.value.reached, **options).fit(X, y)


def test_verify_uses_saved_radius(noisy, tmp_path):
    X, y = noisy(80, 2)
    save(PleatClassifier(radius=0.02, max_width=None, effort=0).fit(X, y), tmp_path / "m.json")
    clf = load(tmp_path / "m.json")
    assert clf.verify(X, y).certificates[0].radius == [0.02, 0.02]
    moved = X + 0.019
    assert clf.score(moved, y) > 0.9
    is_correct = clf.predict(moved) == y
    assert not clf.verify(moved[is_correct], y[is_correct]).holds


def test_fit_is_invariant_to_row_order(noisy):
    X, y = noisy(90, 3)
    forward, backward = (
        PleatClassifier(radius=0.05, max_width=None, effort=0.05).fit(X[::step], y[::step])
        for step in (1, -1)
    )
    assert forward.network_.forward(X).tolist() == backward.network_.forward(X).tolist()


def build_adjacent_float32_rows():
    """Timestamps 10 apart that round to neighbouring float32 numbers, among ordinary ones."""
    rng = np.random.default_rng(0)
    times = 1.7e9 + 128.0 * 500 * np.arange(120) + 70
    times[:20:2] = times[1:20:2] - 10
    y = rng.random(120) < 0.5
    y[:20] = np.arange(20) % 2
    return times[:, None], y


def test_float32_unlimited_width_separates_rows_one_ulp_apart(plain_output):
    X, y = build_adjacent_float32_rows()
    clf = PleatClassifier(precision="float32", max_width=None, effort=0).fit(X, y)
    assert ((plain_output(clf.network_, X) > 0) == y).all()
    assert (clf.predict(X) == y).all()
    assert clf.verify(X, y).holds


def test_float32_unlimited_width_rejects_only_rows_merged_by_cast():
    X, y = build_adjacent_float32_rows()
    X[4] = X[5] + 1
    options = {"precision": "float32", "max_width": None, "effort": 0}
    with pytest.raises(PrecisionError) as caught:
        PleatClassifier(**options).fit(X, y)
    assert caught.value.rows == [4, 5]
    assert len(PleatClassifier(tolerance=0.01, **options).fit(X, y).misclassified_) == 1


def test_threshold_uses_exact_scores_despite_loose_bounds():
    # The score is x. Two pairs of units cancel, but to intervals they add 2, and 2,000 below 0.
    hidden = [[1.0], [10], [10], [-1e4], [-1e4]], [10.0, 100, 100, 0, 0]
    cancelling = [[1.0, 0, 0, 0, 0], [0, 1, -1, 1, -1]], [0.0, 0.0]
    front = Network([hidden, cancelling], ([1.0, 1.0], -10.0))
    X = np.arange(-8.5, 9)[:, None]
    rows = DistinctRows.from_rows(X, (X[:, 0] > 3).astype(int))
    (problem,) = build_problems(rows, 2, 1, 0.0, np.array([0.1]))
    assert not FrontErrors.from_front(front, problem, shift=True).misclassified.any()
