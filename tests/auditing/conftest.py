import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def audit_benchmark():
    """The namespace of benchmarks/audit.py, whose functions inject shortcuts into a table."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/audit.py")))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_table(rng):
    """A factory of tables without a leak: `signal` is a noisy predictor, and the rest is noise."""

    def build_table(n_rows=400, priors=(0.5, 0.5)):
        y = rng.choice(len(priors), n_rows, p=priors)
        return pd.DataFrame(
            {
                "signal": y + rng.normal(0, 0.8, n_rows),
                "noise": rng.normal(size=n_rows),
                "colour": rng.choice(["red", "green", "blue"], n_rows),
                "label": y,
            }
        )

    return build_table
