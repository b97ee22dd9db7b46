from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

pytest_plugins = ["c_fixtures", "page_fixtures", "pytester", "strict_skips"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The directory of public tables beside the checkout, with `tables/` and `raw/` inside."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public tables are absent")
    return directory


@pytest.fixture(scope="session")
def plain_output():
    """The net's output from a plain numpy loop: the oracle for everything compiled."""

    def compute_output(net, X):
        X = np.asarray(X, net.precision)
        for W, b in net.layers:
            X = np.maximum(X @ W.T + b, 0)
        return X @ net.output[0].T + net.output[1]

    return compute_output


@pytest.fixture(scope="session")
def exact_output():
    """The net's output on one row, in exact fractions."""

    def compute_sum(weights, bias, values):
        terms = (Fraction(float(w)) * v for w, v in zip(weights, values, strict=True))
        return sum(terms, Fraction(float(bias)))

    def compute_output(net, row):
        values = [Fraction(float(x)) for x in row]
        for W, b in net.layers:
            values = [max(compute_sum(w, bias, values), 0) for w, bias in zip(W, b, strict=True)]
        return compute_sum(*net.output, values)

    return compute_output


@pytest.fixture(scope="session")
def noisy():
    """Normal columns, and labels that follow the first of them through noise."""

    def make_table(rows=300, columns=3, noise=1.0, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, columns))
        return X, X[:, 0] + noise * rng.normal(size=rows) > 0

    return make_table
