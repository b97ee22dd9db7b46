"""Flash, RAM and cycles on a simulated ATmega328P, beside emlearn's tree grown until it is exact.

Run as `python -m benchmarks.embedded TABLES_DIRECTORY`. No figure depends on this machine's speed.
"""

import tempfile

import emlearn
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.avr import Chip
from benchmarks.common import load_tables, parse_directory_argument, write_results
from pleatnet import PleatClassifier, PrecisionError, TableEncoder, export

TABLES = ("haberman", "pima", "titanic", "german_credit", "phoneme", "adult")
MAX_FLOAT32_ROWS = 10_000
FLAGS = ("-std=c99",)


def make_alarm_table():
    """A decision table: thresholds on single sensors, and no noise."""
    X = np.random.default_rng(0).integers(1024, size=(2000, 4))
    heat, damp, pressure, shake = X.T
    return "alarm", X, 1 * ((heat > 700) & (damp < 300) | (pressure > 900) & (shake > 500))


# Each contender returns C source that defines `predict`, and the rows as it reads them.


def make_pleatnet_exporter(precision):
    def write_source(X, y, directory):
        clf = PleatClassifier(precision=precision).fit(X, y)
        header = export(clf, directory / "model.h").path.read_text()
        is_integer = precision == "int32"
        call = f"int predict(const model_{'input' if is_integer else 'real'} *x)"
        rows = X.astype(precision)
        return f"{header}{call} {{ return model_predict(x); }}", rows

    return write_source


def export_with_emlearn(X, y, directory):
    # A column too wide for int16 becomes its ranks, at no cost to the tree.
    ranks = pd.DataFrame(X).rank(method="dense").to_numpy() - 2**15
    X = np.where((np.abs(X) < 2**15).all(axis=0), X, ranks)
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    # emlearn truncates each threshold and tests with <, which is exact only for the next integer.
    tree.tree_.threshold[:] = np.floor(tree.tree_.threshold) + 1
    source = emlearn.convert(tree, method="inline", dtype="int16_t").save(name="model")
    call = f"int predict(const int16_t *x) {{ return model_predict(x, {X.shape[1]}); }}"
    return source + call, X.astype(np.int16)


CONTENDERS = {
    "int32": make_pleatnet_exporter("int32"),
    "float32": make_pleatnet_exporter("float32"),
    "tree": export_with_emlearn,
}


def measure_source(source, rows, y, chip):
    """A program that is too large for the chip is sized on an ATmega2560, and not run."""
    try:
        footprint = chip.measure_footprint(source, *FLAGS)
        fits = footprint.flash < 2**15
    except RuntimeError:
        fits = False
    if not fits:
        return Chip(chip.directory, "atmega2560").measure_footprint(source, *FLAGS)._asdict()
    answers, cycles = chip.run_rows(source, rows, *FLAGS)
    return footprint._asdict() | {"cycles": round(cycles.mean()), "errors": (answers != y).sum()}


def run_trials(name, X, y, chip):
    X = TableEncoder(keep_identifiers=True, whole_numbers=True).fit_transform(X)
    for contender, write_source in CONTENDERS.items():
        if contender == "float32" and len(y) > MAX_FLOAT32_ROWS:
            continue
        try:
            metrics = measure_source(*write_source(X, y, chip.directory), y, chip)
        except PrecisionError:
            metrics = {}
        yield {"table": name, "contender": contender} | metrics


def main():
    selected_tables = [
        dataset
        for dataset in load_tables(parse_directory_argument(__doc__))
        if dataset[0] in TABLES
    ]
    with tempfile.TemporaryDirectory() as directory:
        chip = Chip(directory)
        results = write_results(
            "embedded",
            [
                t
                for dataset in [*selected_tables, make_alarm_table()]
                for t in run_trials(*dataset, chip)
            ],
        )
    wide = results.pivot(index="table", columns="contender")
    print(wide.to_string(float_format="{:,.0f}".format))
    ratios = (wide.flash.int32 / wide.flash.tree).drop("alarm")
    print(f"int32 flash over the tree's, geometric mean: {np.exp(np.log(ratios).mean()):.2f}")


if __name__ == "__main__":
    main()
