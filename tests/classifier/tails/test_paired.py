"""Optimality of the peak count. The certificate cannot detect a tail with too many peaks."""

from functools import cache

import numba
import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.classifier.tails import paired, peaks
from pleatnet.classifier.tails.peaks import _fit_peak


@numba.njit
def is_peak_feasible(side, first, last, pattern):
    return _fit_peak(side, first, last, pattern, np.empty(4))  # Only a kernel can call it.


def count_min_peaks(side):
    """Return the minimum peak count by trying every pattern at every miss, without pruning."""

    @cache
    def count_from_miss(first):
        if first == len(side.miss_indices):
            return 0
        counts = [np.inf]
        for pattern in peaks.PEAK_PATTERNS[:-1]:
            middle = first + pattern.n_before
            for last in range(middle, len(side.miss_indices)):
                inner = last - pattern.n_after
                is_complete_run = inner >= middle and inner == side.run_last[middle]
                matches_pattern = is_complete_run if pattern.is_run else inner == middle + 1
                if matches_pattern and is_peak_feasible(side, first, last, pattern):
                    counts.append(1 + count_from_miss(last + 1))
        return min(counts)

    return count_from_miss(0)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_peak_count_matches_exhaustive_search(monkeypatch, noisy, precision):
    compared = []

    def choose_and_compare(side):
        chosen = peaks.choose_peaks(side)
        if np.isfinite(min_count := count_min_peaks(side)):
            compared.append((None if chosen is None else len(chosen) // 2, min_count))
        return chosen

    monkeypatch.setattr(paired, "choose_peaks", choose_and_compare)
    for seed in range(6):
        PleatClassifier(effort=0, precision=precision).fit(*noisy(250, 1, seed=seed))
    assert len(compared) >= 12
    assert [actual for actual, _ in compared] == [min_count for _, min_count in compared]
