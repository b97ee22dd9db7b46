import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pleatnet.utils.sorting import count_cuts_below, sort_with_order

NEIGHBOURS = st.integers(-20, 20).map(lambda steps: 1 + steps * 2.0**-52)


@given(
    st.lists(st.floats(allow_nan=False) | NEIGHBOURS).map(lambda items: np.array(items, np.float64))
    | st.lists(st.integers(0, 2**64 - 1)).map(lambda items: np.array(items, np.uint64))
)
def test_sorting_agrees_with_numpy(values):
    ordered, order = sort_with_order(values)
    assert ordered.tolist() == values[order].tolist() == sorted(values.tolist())
    assert sorted(order) == list(range(len(values)))


@given(st.integers(0, 70), st.sampled_from([np.float32, np.float64]))
def test_counting_agrees_with_numpy_on_ties_and_beyond_the_ends(n_cuts, dtype):
    rng = np.random.default_rng(n_cuts)
    cuts = np.sort(rng.integers(0, 50, n_cuts)) / 10
    scores = np.append(rng.integers(-5, 55, 5000) / 10, [-np.inf, np.inf]).astype(dtype)
    assert np.array_equal(count_cuts_below(cuts, scores), (cuts < scores[:, None]).sum(axis=1))
