"""What the benchmarks share: reading a directory of tables, timing, and writing results."""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd

RESULTS_DIRECTORY = Path(__file__).parent / "results"
IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
MAX_ROWS_FOR_SLOW_METHODS = 20_000


def parse_directory_argument(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("directory", type=Path, help="numeric CSV tables with the label last")
    warnings.simplefilter("ignore")
    return parser.parse_args().directory


def load_tables(directory):
    """Yield (name, X, y) from the smallest file up, with the labels as integer codes."""
    for path in sorted(directory.glob("*.csv*"), key=lambda path: path.stat().st_size):
        table = pd.read_csv(path)
        X = table.iloc[:, :-1].to_numpy(float).copy(order="C")
        yield path.name.split(".")[0], X, pd.factorize(table.iloc[:, -1], sort=True)[0]


def measure_time(function, *arguments, repeats=1):
    """Return the minimum seconds that `function` takes over `repeats` calls, and its result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def write_results(name, records):
    """Write the records to results/NAME.csv and return them as a frame."""
    frame = pd.DataFrame(records)
    frame.to_csv(RESULTS_DIRECTORY / f"{name}.csv", index=False, float_format="%.5g")
    return frame


def merge_results(name, records):
    """Write these records over the stored ones for the same table and method; return them all."""
    path = RESULTS_DIRECTORY / f"{name}.csv"
    stored = pd.read_csv(path).to_dict("records") if path.exists() else []
    latest = {(record["table"], record["method"]): record for record in [*stored, *records]}
    return write_results(name, [latest[key] for key in sorted(latest)])
