"""Each path's time as a ratio to a peer's, in one run, with compilation apart.

Run as `python -m benchmarks.speed TABLES_DIRECTORY`; predictions are timed on its largest table.
It writes results/speed.csv.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import load_tables, measure_time, parse_directory_argument, write_results
from pleatnet import PleatClassifier, export

IMPORTS = "-c", "import sklearn, pandas"


def fit_classifier(X, y, **options):
    return PleatClassifier(**options).fit(X, y)


def measure_peak_bytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def make_flipped_labels(rows, columns):
    rng = np.random.default_rng(0)
    X, flips = rng.normal(size=(rows, columns)), rng.random(rows) < 0.01
    return X, (X @ rng.normal(size=columns) > 0) ^ flips, flips.sum()


def time_random_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1_000_000, 1)), rng.random(1_000_000) < 0.5
    seconds, clf = measure_time(fit_classifier, X, y, repeats=3)
    peer = measure_time(partial(np.argsort, X[:, 0], kind="stable"), repeats=3)[0]
    yield f"fit 1,000,000 random labels ({clf.network_.depth:,} layers)", seconds, "argsort", peer


def time_million_rows():
    X, y, flips = make_flipped_labels(1_000_000, 20)
    seconds, clf = measure_time(fit_classifier, X, y)
    yield "fit 1,000,000 × 20", seconds, "tree", measure_time(DecisionTreeClassifier().fit, X, y)[0]
    yield "its depth", clf.network_.depth, "flipped rows", flips
    yield (
        "its peak bytes, with the matrix",
        X.nbytes + measure_peak_bytes(fit_classifier, X, y),
        "matrix",
        X.nbytes,
    )


def time_growth():
    for small, large in [((100_000, 20), (1_000_000, 20)), ((10_000, 500), (10_000, 5000))]:
        before, after = (
            measure_time(fit_classifier, *make_flipped_labels(*shape)[:2])[0]
            for shape in (small, large)
        )
        yield "fit {:,} × {:,}".format(*large), after, "{:,} × {:,}".format(*small), before


def time_predictions(name, X, y):
    peer = LogisticRegression().fit(X, y)
    models = {"default": fit_classifier(X, y), "projection": fit_classifier(X, y, effort=0)}
    for rows, repeats in [(X[:1], 2000), (X, 100)]:
        peer_value = measure_time(peer.predict, rows, repeats=repeats)[0]
        for kind, clf in models.items():
            seconds = measure_time(clf.predict, rows, repeats=repeats)[0]
            yield f"predict {len(rows):,} of {name}, {kind}", seconds, "logistic", peer_value


def time_forward():
    X = np.arange(20_000, dtype=np.float32)[:, None]
    y = np.random.default_rng(0).random(len(X)) < 0.1
    for precision in ("float64", "float32"):
        clf, rows = fit_classifier(X, y, projection=[1], precision=precision), X.astype(precision)
        with tempfile.TemporaryDirectory() as directory:
            session = onnxruntime.InferenceSession(export(clf, Path(directory) / "net.onnx").path)
        feed = {session.get_inputs()[0].name: rows}
        peer_value = measure_time(session.run, ["output"], feed, repeats=3)[0]
        seconds = measure_time(clf.network_.forward, rows, repeats=20)[0]
        yield (
            f"forward, {clf.network_.depth:,} layers, {precision}",
            seconds,
            "onnxruntime",
            peer_value,
        )


def time_python(directory, *arguments, repeats=5, cache_name="kernels"):
    """Time the interpreter, with its bytecode and numba's cache `cache_name` in `directory`."""
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(directory / "bytecode"),
        "NUMBA_CACHE_DIR": str(directory / cache_name),
    }
    run = partial(subprocess.run, check=True, capture_output=True, env=environment)
    return measure_time(run, [sys.executable, *arguments], repeats=repeats)[0]


def time_start_up():
    with tempfile.TemporaryDirectory() as directory:
        time_run = partial(time_python, Path(directory))
        table, model = Path(directory) / "table.csv", Path(directory) / "model.json"
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(400, 4)).round(3), columns=list("abcd"))
        frame["label"] = frame["a"] + frame["b"] + rng.normal(size=400) > 0
        frame.to_csv(table, index=False)
        command = "-m", "pleatnet", "fit", table, "--target", "label", "-o", model
        # This run writes the bytecode, as pip does at installation. Its kernels are discarded.
        time_run(*command, repeats=1, cache_name="discarded")
        imports = "importing scikit-learn and pandas", time_run(*IMPORTS)
        yield "--help", time_run("-m", "pleatnet", "--help"), *imports
        for run in ("first", "later"):
            yield f"pleatnet fit, 400 rows, {run} run", time_run(*command, repeats=1), *imports
        seconds = time_run("-m", "pleatnet", "predict", model, table)
        yield "pleatnet predict, 400 rows", seconds, *imports


def main():
    *_, largest = load_tables(parse_directory_argument(__doc__))
    fit_classifier(*make_flipped_labels(5000, 3)[:2], effort=0.1)
    records = []
    for part in (
        time_random_labels(),
        time_million_rows(),
        time_growth(),
        time_predictions(*largest),
        time_forward(),
        time_start_up(),
    ):
        for work, value, peer, peer_value in part:
            records.append({"work": work, "ours": value, "peer": peer, "theirs": peer_value})
            records[-1]["ratio"] = value / peer_value
            print(records[-1], flush=True)
    print(write_results("speed", records).to_markdown(index=False, floatfmt=".3g"))


if __name__ == "__main__":
    main()
