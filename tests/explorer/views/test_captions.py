"""The rows that a caption names are the rows that move as it says."""

import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.demos import DEMO_NAMES, load_demo
from pleatnet.explorer.views.captions import Captions, count_moved_rows
from pleatnet.explorer.views.dataset import build_dataset
from pleatnet.explorer.views.net import build_drawn_nets


def check_captions(clf, X, y, fitted_on_these=True):
    """Check every layer against plain numpy, and return the captions."""
    net = build_drawn_nets(clf, build_dataset(clf, X, y))[-1]
    head, truth, line, values = net.head, net.labels, net.line, X
    step_captions, moved, captions = Captions(net), count_moved_rows(net), []
    for step, (W, b) in enumerate(net.network.layers, start=1):
        sums = values @ W.T + b
        values, (title, caption, _) = np.maximum(sums, 0), step_captions.roles[step]
        captions.append(caption)
        assert (sums < -1e-9).any(1).sum() <= moved[step] <= (sums < 1e-9).any(1).sum()
        if "{rows}" in caption:
            assert step_captions.row_counts[step] > 0
        if not line:
            missed = head.score.answers(X) != clf.encode_labels(clf.predict(X))
            assert ("tail" in caption) == missed.any()
            assert step_captions.row_counts[step] == (missed.sum() or len(X))
        if not step_captions.is_local[step]:
            continue
        is_in_span = (line.scores >= step_captions.spans[step, 0]) & (
            line.scores <= step_captions.spans[step, 1]
        )
        is_clamped = values[:, -1] < 1e-11
        assert is_in_span.sum() == step_captions.row_counts[step]
        if title == "Squash a run":
            assert is_clamped[is_in_span].all()
            assert (
                is_clamped.sum()
                == step_captions.row_counts[step] + step_captions.folded_row_counts[step]
            )
            assert not fitted_on_these or len(set(truth[is_clamped])) == 1
        elif title == "Bend the line":
            assert np.array_equal(is_in_span, is_clamped)
            assert line.scores[is_clamped].max(initial=-np.inf) < line.scores[~is_clamped].min(
                initial=np.inf
            )
        elif head.tail == "pleat" and fitted_on_these:
            assert len(set(truth[is_in_span])) == 1
            if title == "The last fold":
                heights, inside = values.sum(axis=1), truth == truth[is_in_span][0]
                assert heights[inside].max() < heights[~inside].min()
        elif title == "Fold the line" and fitted_on_these:
            # The named rows' outermost two, of one label, are brought together.
            ends = np.flatnonzero(is_in_span)[np.argsort(line.scores[is_in_span])[[0, -1]]]
            assert truth[ends[0]] == truth[ends[1]]
            assert np.ptp(values[ends].sum(axis=1)) < 1e-9
    return captions


@pytest.mark.parametrize("route", ["paper", "pleat", "search"])
@pytest.mark.parametrize("name", DEMO_NAMES)
def test_every_layer_of_every_demo(name, route):
    demo = load_demo(name)
    rng = np.random.default_rng(0)
    direction = demo.projection or rng.normal(size=demo.X.shape[1])
    options = {"method": route, "projection": direction} if route != "search" else {"effort": 0.02}
    clf = PleatClassifier(**options).fit(demo.X, demo.y)
    check_captions(clf, demo.X, demo.y)
    check_captions(clf, demo.X[::3] + rng.normal(0, 0.05, demo.X[::3].shape), demo.y[::3], False)


@pytest.mark.parametrize("case", ["paired", "whole", "block", "chain", "keyed", "lookup"])
def test_every_layer_of_the_other_tails(fitted, case):
    assert check_captions(*fitted(case))


def test_the_default_demos_first_layer_takes_two_short_sentences():
    demo = load_demo("iris")
    caption = check_captions(demo.fit(), demo.X, demo.y)[0]
    assert caption.count(".") <= 2
    assert len(caption.split()) <= 35
    assert "zigzag" not in caption


def test_single_fold_is_not_described_as_a_zigzag():
    X, y = np.arange(5.0)[:, None], np.array([0, 1, 1, 1, 0])
    (caption,) = check_captions(PleatClassifier(projection=[1.0]).fit(X, y), X, y)
    assert "zigzag" not in caption
    assert "band" not in caption
