"""The components of the search, each against a brute-force or independent reference."""

from itertools import combinations, pairwise, permutations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, roc_auc_score

from pleatnet.auditing.cuts import _find_best_bands, _find_best_segments, find_best_cuts
from pleatnet.auditing.pairs import choose_pairs
from pleatnet.auditing.probes import Probe, build_derived_column
from pleatnet.auditing.rules import fit_rule
from pleatnet.auditing.sample import FOLD_COUNT, AuditSample


def make_sample(y):
    y = np.asarray(y)
    classes, rng = np.arange(y.max() + 1), np.random.default_rng(0)
    return AuditSample.draw_sample(np.arange(len(y)), y, classes, len(y), rng)


def compute_sequential_code_length(labels, priors):
    """Return the cost in nats of predicting each label from the preceding ones."""
    return -sum(
        np.log((np.sum(labels[:i] == label) + priors[label]) / (i + 1))
        for i, label in enumerate(labels)
    )


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 9), st.booleans()), max_size=5))
def test_cuts_match_the_brute_force_optimum(blocks):
    labels, sizes, steps = zip(*[(0, 1, True), (1, 2, True), (2, 5, True), *blocks], strict=True)
    y, values = np.repeat(labels, sizes), np.repeat(np.cumsum(steps, dtype=float), sizes)
    sample, gaps = make_sample(y), np.flatnonzero(np.diff(values)) + 1

    def compute_cost(cut_indices):
        cells = pairwise([0, *cut_indices, len(y)])
        labels = sum(
            compute_sequential_code_length(y[start:stop], sample.priors) for start, stop in cells
        )
        return labels + len(cut_indices) * np.log(len(gaps) + 2)

    min_cost = min(
        compute_cost(cut_indices)
        for n in range(len(gaps) + 1)
        for cut_indices in combinations(gaps, n)
    )
    starts, _ = _find_best_segments(np.array([0, *gaps, len(y)]), y, sample)
    assert compute_cost(starts) == pytest.approx(min_cost)


@pytest.mark.parametrize("labels", [(0, 0, 0, 0, 0, 1, 1, 1), (0, 0, 0, 1, 1, 2, 2)])
def test_band_costs_satisfy_the_kraft_inequality(labels):
    """The sum runs over every permutation of the labels."""
    edges, priors = np.arange(len(labels) + 1), make_sample(labels).priors
    costs = np.array(
        [_find_best_bands(edges, np.array(y), priors)[1] for y in set(permutations(labels))]
    )
    assert np.exp(-costs).sum() <= 1


def test_three_bands_are_found_from_twelve_rare_rows():
    y = np.repeat([0, 1, 0, 1, 0, 1, 0], [50, 4, 60, 4, 70, 4, 48])
    values = np.arange(240.0) + 5 * np.cumsum(np.diff(y, prepend=0) != 0)
    rule = fit_rule(Probe((), "", "", axis=build_derived_column("", values)), make_sample(y))
    assert np.array_equal(np.diff(rule.cells) != 0, np.diff(y) != 0)
    assert rule.evidence > np.log(40 * 10_000)
    assert rule.held_out.score > 0.99


@pytest.mark.parametrize("scale", [1.0, 5e-324, 2e307])
def test_probabilities_are_interpolated_across_the_gap_at_a_cut(scale):
    values = np.array([-8.0] * 20 + [8.0] * 20 + [-4.0, 0.0, 4.0]) * scale
    y = 1 * (values > 0)
    rule = fit_rule(
        Probe((), "", "", axis=build_derived_column("", values)), make_sample(y), np.arange(43) < 40
    )
    low, high = rule.cell_probabilities[rule.cells[[0, 20]], 1]
    assert rule.interpolate_probabilities(rule.cell_positions[40:])[:, 1] == pytest.approx(
        np.linspace(low, high, 5)[1:4]
    )


def test_cuts_are_accurate_among_thousands_of_runs(rng):
    values = np.arange(50_000.0)
    y = (values > 12_345) ^ (values > 40_001) ^ (rng.random(len(values)) < 0.05)
    cuts, _ = find_best_cuts(values, 1 * y, make_sample(1 * y))
    assert cuts.mean(axis=1) == pytest.approx([12_345.5, 40_001.5], abs=3)


def test_a_cut_separates_neighbouring_floats():
    y = np.repeat([0, 1], 20)
    low = np.nextafter(1.0, 2)
    cuts, _ = find_best_cuts(np.where(y, np.nextafter(low, 2), low), y, make_sample(y))
    assert cuts.tolist() == [[low, np.nextafter(low, 2)]]


@pytest.mark.parametrize("ordered", [True, False])
def test_evidence_averages_at_most_one_over_every_shuffle(ordered):
    """By Markov's inequality, this is what bounds the rate of false findings."""
    values = np.arange(12.0)
    probe = (
        Probe((), "", "", axis=build_derived_column("", values))
        if ordered
        else Probe((), "", "", build_derived_column("", values // 4).group_rows())
    )
    shuffles = [1 * np.isin(values, ones) for ones in combinations(range(12), 4)]
    odds = np.exp([fit_rule(probe, make_sample(y)).evidence for y in shuffles])
    assert odds.mean() <= 1 + 1e-9
    assert odds.max() > 1


def test_held_out_metrics_match_scikit_learn(rng):
    y = rng.permutation(np.repeat([0, 1, 2], [200, 100, 50]))
    values = y + rng.normal(0, 0.7, len(y))
    sample, probe = make_sample(y), Probe((), "", "", axis=build_derived_column("", values))
    scores, accuracies = [], []
    for fold in range(FOLD_COUNT):
        test = sample.folds == fold
        rule = fit_rule(probe, sample, ~test)
        probabilities = rule.interpolate_probabilities(rule.cell_positions[test])
        scores.append(roc_auc_score(y[test], probabilities, multi_class="ovr"))
        accuracies.append(accuracy_score(y[test], probabilities.argmax(axis=1)))
    held_out = fit_rule(probe, sample).held_out
    assert held_out.score == pytest.approx(np.mean(scores))
    assert held_out.accuracy == pytest.approx(np.mean(accuracies))


def test_a_rule_that_only_memorises_scores_at_chance(rng):
    y = rng.integers(2, size=2000)
    rule = fit_rule(
        Probe((), "", "", build_derived_column("", np.arange(2000) // 2).group_rows()),
        make_sample(y),
    )
    assert roc_auc_score(y, rule.cell_probabilities[rule.cells, 1]) > 0.8
    assert rule.held_out.score == pytest.approx(0.5, abs=0.05)


@given(st.integers(0, 60), st.integers(0, 2000))
def test_pairs_are_distinct_and_fill_their_budget(n_columns, max_pairs):
    pairs = choose_pairs(
        [build_derived_column("", [0])] * n_columns, range(n_columns), max_pairs
    ).tolist()
    assert len(set(map(tuple, pairs))) == len(pairs) == min(max_pairs, comb(n_columns, 2))
    assert all(0 <= a < b < n_columns for a, b in pairs)
