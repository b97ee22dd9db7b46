from fractions import Fraction

import numpy as np
import pytest

from pleatnet import Network, PleatClassifier
from pleatnet.certificate import prove_cuts_on_ranges
from pleatnet.classifier.tails import KINDS, Layout, TailSpec
from pleatnet.classifier.tails.block import build_block_tail
from pleatnet.classifier.tails.stepped import build_stepped_tail

SCORE = Network([], ([1], 0))


def build_wide_tail(form, cuts, first_positive):
    kind, max_width = form
    if kind == "stepped":
        return build_stepped_tail(cuts, first_positive, "float64", max_width)
    return build_block_tail(cuts, first_positive, max_width)


BLOCKS = [("block", width) for width in (None, 4, 5, 6, 7, 9, 16)]
STEPPED = [("stepped", width) for width in (None, 7, 8, 9, 16)]


@pytest.mark.parametrize("form", BLOCKS + STEPPED, ids=str)
def test_tail_follows_cuts_for_every_cut_count(plain_output, form):
    rng = np.random.default_rng(0)
    for count in [*range(9, 90), 301, 1000]:
        cuts, first_positive = np.cumsum(rng.uniform(0.1, 3, count)) - 20, count % 4 < 2
        between = rng.uniform(cuts[0] - 50, cuts[-1] + 50, 1000)
        x = np.concatenate([cuts - 1e-4, cuts + 1e-4, between, [-1e9, 1e9]])
        tail = build_wide_tail(form, cuts, first_positive)
        net = tail.append_to(SCORE)
        expected = (np.searchsorted(cuts, x) % 2 == 1) != first_positive
        assert np.array_equal(plain_output(net, x[:, None]) > 0, expected)
        assert len(tail.steps.kinds) == len(tail.steps.spans) == net.depth
        assert net.width <= (form[1] or np.inf)


@pytest.mark.parametrize("form", [BLOCKS[0], BLOCKS[3], *STEPPED[:2]], ids=str)
def test_layers_have_no_additional_cut(exact_output, form):
    """Evaluate in exact fractions, near every cut and every hinge of the first layer."""
    cuts = np.cumsum(np.random.default_rng(1).uniform(0.1, 3, 61))
    net = build_wide_tail(form, cuts, False).append_to(SCORE)
    weights, biases = net.layers[0]
    knots = -biases / weights[:, 0]
    for x in np.add.outer(np.append(knots, cuts), [-1e-3, -1e-9, 1e-9, 1e-3]).ravel():
        assert (exact_output(net, [x]) > Fraction(0)) == np.searchsorted(cuts, x) % 2


@pytest.mark.parametrize("kind", ["block", "stepped"])
@pytest.mark.parametrize("max_width", [None, 7, 12])
def test_size_estimate_equals_built_size(kind, max_width):
    for cuts in range(0, 400, 7):
        scores, label = np.arange(cuts + 1.0), np.arange(cuts + 1) % 2 == 1
        spec = TailSpec(Layout(scores, scores, label, scores), label, "float64", max_width, 1)
        if cuts:
            assert KINDS[kind].build_tail(spec, ()).size == KINDS[kind].estimate_size(spec)
        else:
            assert KINDS[kind].estimate_size(spec) == np.inf


def generate_random_table(rows):
    rng = np.random.default_rng(rows)
    return rng.random((rows, 1)), rng.random(rows) < 0.5


@pytest.mark.parametrize(
    ("rows", "tail", "max_ratio"), [(1000, "block", 1.03), (60_000, "stepped", 1.2)]
)
def test_size_is_twice_sqrt_of_cut_count(plain_output, rows, tail, max_ratio):
    X, y = generate_random_table(rows)
    clf = PleatClassifier(max_width=None, effort=0).fit(X, y)
    assert clf.heads_[0].tail == tail
    assert clf.network_.size <= max_ratio * 2 * np.sqrt(clf.alternations_) + 1
    assert np.array_equal(plain_output(clf.network_, X) > 0, y)


def test_depth_is_inverse_to_squared_width():
    X, y = generate_random_table(3000)
    for width in (6, 12, 24):
        clf = PleatClassifier(max_width=width, effort=0).fit(X, y)
        assert clf.network_.width <= width
        assert clf.network_.depth <= 2 * clf.alternations_ / (width**2 - 4) + 3


def test_unproven_chain_falls_back_to_similar_size():
    clf = PleatClassifier(max_width=100, effort=0).fit(*generate_random_table(30_000))
    assert clf.network_.width <= 100
    assert clf.network_.size < 450


def test_int32_keeps_a_wide_tail_where_blocks_round_too_much(noisy):
    X, y = noisy(12_000, 4)
    clf = PleatClassifier(precision="int32", max_width=40, effort=0).fit(np.rint(1000 * X), y)
    assert clf.network_.size < clf.alternations_ / 8


@pytest.mark.parametrize("max_width", [8, None])
def test_exceptions_stay_narrow(max_width):
    x = np.arange(2000.0)
    y = (x >= 1000) ^ (np.arange(2000) % 13 == 5)
    clf = PleatClassifier(max_width=max_width, effort=0).fit(x[:, None], y)
    assert clf.heads_[0].tail == "block"
    for offset in (-0.1, 0.1):
        assert np.array_equal(clf.predict(x[:, None] + offset), x >= 1000)


def test_int32_tails_use_the_width_and_follow_their_cuts_on_every_input():
    rng = np.random.default_rng(0)
    X, y = rng.choice(30_000, (600, 1), replace=False), rng.random(600) < 0.5
    sizes = []
    for max_width in (2, 8, None):
        head = PleatClassifier(precision="int32", max_width=max_width, effort=0).fit(X, y).heads_[0]
        all_inputs = np.arange(head.ranges[0, 0], head.ranges[0, 1] + 1.0)[:, None]
        assert np.array_equal(head.network.answers(all_inputs), head.predict(all_inputs))
        assert head.network.width <= (max_width or np.inf)
        sizes.append(head.network.size)
    assert sizes[0] > 2 * sizes[1] > 4 * sizes[2]
    claim = head.network, head.score, head.cuts, head.first_positive, head.ranges
    assert prove_cuts_on_ranges(*claim)
    shifted_cuts = head.cuts + (np.arange(len(head.cuts)) == len(head.cuts) - 1)
    assert not prove_cuts_on_ranges(*claim[:2], shifted_cuts, *claim[3:])


def test_unproven_blocks_fall_back_to_narrower_blocks():
    rng = np.random.default_rng(10_000)
    X, y = rng.random((10_000, 1)), rng.random(10_000) < 0.5
    narrow, wide = (PleatClassifier(max_width=width).fit(X, y).network_ for width in (48, 64))
    assert wide.size <= narrow.size
