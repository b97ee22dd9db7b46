"""How often a row is repeated must not create a finding."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from pleatnet import audit


@pytest.mark.parametrize("has_identifier", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_table_with_uneven_copies_has_no_finding(seed, has_identifier):
    rng = np.random.default_rng(seed)
    points = np.array(list(product(range(3), repeat=5)))
    labels = rng.integers(2, size=len(points))
    indices = rng.permutation(np.repeat(np.arange(len(points)), np.where(labels, 150, 15)))
    table = pd.DataFrame(points[indices]).add_prefix("column ")
    if has_identifier:
        table["id"] = np.arange(len(table))
    assert audit(table, labels[indices], min_score=0.5, nets=False).shortcuts == []
