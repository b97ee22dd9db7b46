import numpy as np
import pytest

from pleatnet.lookup.encoder.ribbon import SEED_STEP, query_ribbon, solve_ribbon


@pytest.mark.parametrize(
    ("count", "window_size", "max_overhead"),
    [(0, 4, 0), (1, 4, 1), (300, 4, 0.25), (3000, 8, 0.1), (30_000, 24, 0.03), (3000, 32, 0.02)],
)
def test_ribbon_stores_each_bit_in_little_more_than_a_bit(count, window_size, max_overhead):
    rng = np.random.default_rng(count)
    seeds, bits = SEED_STEP + np.arange(count), rng.random(count) < 0.5
    ribbon = solve_ribbon(seeds, bits, window_size)
    assert np.array_equal(query_ribbon(ribbon, seeds, window_size), bits)
    assert len(ribbon) <= np.ceil(count / 8) * (1 + max_overhead)


def test_other_seeds_get_random_bits():
    seeds = SEED_STEP + np.arange(20_000)
    ribbon = solve_ribbon(seeds[::10], np.ones(2000, bool), 8)
    assert query_ribbon(ribbon, seeds[1::10], 8).mean() == pytest.approx(0.5, abs=0.04)


def test_too_many_seeds_have_no_ribbon():
    seeds = np.arange(600_000)
    assert solve_ribbon(seeds, seeds % 3 == 0, 24) is None
