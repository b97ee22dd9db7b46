"""Each feature's seconds in Python and at the command line, on a small and a large table.

Run as `python -m benchmarks.features [--rows N ...] [--only WORK ...]`; with neither, it writes
results/features.csv. Only the search with a radius had settings chosen on these made-up tables.
benchmarks/lookup/speed.py times `compress` and the other operations on lookup tables.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir
from functools import partial

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier

import pleatnet
from benchmarks.common import measure_time, write_results
from pleatnet import PleatClassifier

FITS = {
    "fit": ({}, ""),
    "fit, any width": ({"max_width": None}, "--max-width none"),
    "fit, accuracy": ({"objective": "accuracy"}, "--objective accuracy"),
    "fit, int32": ({"precision": "int32"}, "--precision int32"),
    "fit, radius": ({"max_width": None, "radius": 0.4}, "--max-width none --radius 0.4"),
}


def make_sensor_table(rows):
    """Ten integer columns, some skewed and some correlated, under a curved and noisy rule."""
    rng = np.random.default_rng(rows)
    hidden = rng.normal(size=(rows, 10))
    mixed = hidden + 0.5 * np.roll(hidden, 1, axis=1)
    values = np.column_stack([100 * mixed[:, :6], 40 * np.exp(mixed[:, 6:] / 2)]).round()
    odds = hidden[:, 0] * hidden[:, 1] + np.abs(hidden[:, 2]) - hidden[:, 7]
    label = (odds + 0.2 * rng.normal(size=rows) > 0.8).astype(int)
    return pd.DataFrame(values, columns=list("abcdefghij")), pd.Series(label, name="label")


def fit_classifier(X, y, **options):
    return PleatClassifier(**options).fit(X, y)


def generate_workloads(rows):
    """Yield each feature's name, call and command, having written the files that they read."""
    X, y = make_sensor_table(rows)
    X.join(y).to_csv("t.csv", index=False)
    yield "read", partial(pleatnet.read_table, "t.csv"), None
    for name, (options, flags) in FITS.items():
        yield (
            name,
            partial(fit_classifier, X, y, **options),
            f"fit t.csv --target label -o f.json {flags}",
        )
    yield "audit", partial(pleatnet.audit, X, y), "audit t.csv --target label"

    clf = fit_classifier(X, y, effort=0.1)
    pleatnet.save(clf, "m.json")
    yield "load", partial(pleatnet.load, "m.json"), None
    yield "predict", partial(clf.predict, X), "predict m.json t.csv -o p.csv"
    yield "explain", partial(clf.explain, X), "predict m.json t.csv --explain -o p.csv"
    yield "verify", partial(clf.verify, X, y), "verify m.json t.csv --target label"
    yield "export, ONNX", partial(pleatnet.export, clf, "m.onnx"), "export m.json -o m.onnx"
    yield "export, C", partial(pleatnet.export, clf, "m.h"), "export m.json -o m.h"
    yield (
        "explore",
        partial(pleatnet.explore, clf, X, y),
        "explore m.json t.csv --target label -o m.html",
    )

    host = MLPClassifier(32, max_iter=20, random_state=0).fit(X.to_numpy(), y)
    pleatnet.export(pleatnet.Network.from_sklearn(host), "host.onnx")
    cases = X.join(y)[: rows // 20]
    cases.to_csv("cases.csv", index=False)
    X.to_csv("keep.csv", index=False)
    yield (
        "patch",
        partial(pleatnet.patch, host, X.to_numpy()[: len(cases)], cases.label, keep=X.to_numpy()),
        "patch host.onnx cases.csv --target label --keep-rows keep.csv -o fixed.onnx",
    )


def run_command(command):
    subprocess.run(
        [sys.executable, "-m", "pleatnet", *command.split()], check=True, capture_output=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 20_000])
    parser.add_argument("--only", nargs="+", metavar="WORK")
    arguments, records = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            for name, call, command in generate_workloads(rows):
                if arguments.only and name not in arguments.only:
                    continue
                seconds = measure_time(call)[0]
                if seconds < 1 or rows == arguments.rows[0]:  # The first call loads the kernels.
                    seconds = measure_time(call)[0]
                command_seconds = measure_time(run_command, command)[0] if command else np.nan
                records.append(
                    {"work": name, "rows": rows, "python": seconds, "command": command_seconds}
                )
                print(records[-1], flush=True)
    if len(sys.argv) == 1:
        write_results("features", records)


if __name__ == "__main__":
    main()
