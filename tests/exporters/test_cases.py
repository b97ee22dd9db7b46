"""The shared test cases produce the kinds of net that they are named for."""

import pytest


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_cases_cover_every_shape_of_net(fitted, precision):
    def get_head(name):
        return fitted(name, precision).clf.heads_[0]

    assert get_head("separable").network.depth == 0
    assert len(get_head("no_cut").cuts) == 0
    assert get_head("deep").network.depth >= 5000
    assert get_head("deep").tail == "pleat"
    assert get_head("paper").tail == "paper"
    assert get_head("curved").score.depth > 0
    assert get_head("wide").score.width > 2
    assert any(class_head.score.depth for class_head in fitted("rings", precision).clf.heads_)
    assert fitted("conflicting", precision).clf.misclassified_
    for name in ("separable", "deep", "paper", "noisy", "curved", "wide", "several", "awkward"):
        assert not fitted(name, precision).clf.misclassified_


def test_cases_include_a_paired_tail(fitted):
    assert fitted("noisy").clf.heads_[0].tail == "paired"


def test_new_rows_need_both_tie_breaks(fitted):
    case = fitted("several")
    votes = sum(net.forward(case.new) > 0 for net in case.clf.networks_)
    assert (votes == 0).any()
    assert (votes > 1).any()
