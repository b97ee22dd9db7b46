"""The stored results: one row for each table and method."""

import pandas as pd

from benchmarks.common import RESULTS_DIRECTORY

_PATH = RESULTS_DIRECTORY / "lookup.csv"
_KEY = ["table", "method"]


def read_results():
    return pd.read_csv(_PATH)


def store_record(record):
    """Replace the row of `record`'s table and method. Byte counts keep all their digits."""
    frames = [read_results()] if _PATH.exists() else []
    results = pd.concat([*frames, pd.DataFrame([record])]).drop_duplicates(_KEY, keep="last")
    results.sort_values(_KEY).to_csv(_PATH, index=False, float_format="%.10g")
