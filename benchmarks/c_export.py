"""The C header's bytes and time per row, beside exports of a decision tree grown until it is exact.

Run as `python -m benchmarks.c_export TABLES_DIRECTORY`. It needs gcc and binutils.
"""

import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import emlearn
import m2cgen
import numpy as np
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import load_tables, parse_directory_argument, write_results
from pleatnet import PleatClassifier, PrecisionError, export
from pleatnet.tables.conflicts import find_conflicts

TABLES = ("wine", "haberman", "pima", "german_credit", "phoneme", "spambase")
GCC = ["gcc", "-O2", "-fno-asynchronous-unwind-tables"]
C_TYPES = {"float64": "double", "float32": "float"}
TIMED_ROWS = 20_000  # Drawn at random, so that the branch predictor cannot memorise them.
REPEATS = 15

# Compiled apart from the model, so that every contender pays for one real call per row.
LOOP = """
int predict(const REAL *x);
void run(const REAL *x, long rows, long columns, int *out)
{
    for (long row = 0; row < rows; row++) out[row] = predict(x + row * columns);
}
"""

# Each contender returns C source that defines `int predict(const REAL *x)`.


def export_with_pleatnet(X, y, precision, directory):
    clf = PleatClassifier(precision=precision).fit(X, y)
    header = export(clf, directory / "model.h").path.read_text()
    return header + "int predict(const REAL *x) { return model_predict(x); }"


def fit_exact_tree(X, y):
    return DecisionTreeClassifier(random_state=0).fit(X, y)


def export_with_m2cgen(X, y, precision, directory):
    return m2cgen.export_to_c(fit_exact_tree(X, y)) + (
        f"int predict(const REAL *x) {{ double p[{y.max() + 1}]; score((double *)x, p); int k = 0;"
        f"for (int j = 1; j <= {y.max()}; j++) if (p[j] > p[k]) k = j; return k; }}"
    )


def export_with_emlearn(X, y, precision, directory):
    source = emlearn.convert(fit_exact_tree(X, y), method="inline", dtype="float").save(
        name="model"
    )
    return source + f"int predict(const REAL *x) {{ return model_predict(x, {X.shape[1]}); }}"


CONTENDERS = {
    "pleatnet float32": (export_with_pleatnet, "float32"),
    "pleatnet float64": (export_with_pleatnet, "float64"),
    "emlearn tree": (export_with_emlearn, "float32"),
    "m2cgen tree": (export_with_m2cgen, "float64"),
}


def measure_source(source, X, y, directory):
    """Compile the source; count the code and constants that `predict` needs, and run it."""

    def run_tool(*command):
        return subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE).stdout

    (directory / "model.c").write_text(source)
    (directory / "loop.c").write_text(LOOP)
    gcc = [*GCC, "-fPIC", "-fvisibility=hidden", f"-DREAL={C_TYPES[X.dtype.name]}"]
    run_tool(
        *gcc, f"-I{emlearn.includedir}", "-ffunction-sections", "-fdata-sections", "-c", "model.c"
    )
    run_tool("ld", "-r", "--gc-sections", "--undefined=predict", "model.o", "-o", "used.o")
    code, constants = run_tool("size", "used.o").splitlines()[1].split()[:2]
    run_tool(*gcc, "-fvisibility=default", "-shared", "loop.c", "used.o", "-o", "model.so")
    run = ctypes.CDLL(directory / "model.so").run
    run.argtypes = [ctypes.c_void_p, ctypes.c_long, ctypes.c_long, ctypes.c_void_p]

    def predict(rows):
        out, start = np.empty(len(rows), np.intc), time.perf_counter_ns()
        run(rows.ctypes.data, *rows.shape, out.ctypes.data)
        return out, (time.perf_counter_ns() - start) / len(rows)

    rng = np.random.default_rng(0)
    times = [predict(X[rng.integers(len(X), size=TIMED_ROWS)])[1] for _ in range(REPEATS)]
    return {
        "bytes": int(code) + int(constants),
        "ns_per_row": round(float(np.median(times)), 1),
        "training_errors": int(np.count_nonzero(predict(X)[0] != y)),
    }


def run_trials(name, X, y):
    forced = find_conflicts(X, y).forced_error_count
    for contender, (write_source, precision) in CONTENDERS.items():
        trial = {"table": name, "forced_errors": forced, "contender": contender}
        with tempfile.TemporaryDirectory() as directory:
            try:
                source = write_source(X, y, precision, Path(directory))
            except PrecisionError:
                yield trial
            else:
                yield trial | measure_source(
                    source, np.ascontiguousarray(X, precision), y, Path(directory)
                )


def main():
    selected_tables = [
        dataset
        for dataset in load_tables(parse_directory_argument(__doc__))
        if dataset[0] in TABLES
    ]
    results = write_results(
        "c_export", [trial for dataset in selected_tables for trial in run_trials(*dataset)]
    )
    results["added_errors"] = results.training_errors - results.forced_errors
    for metric in ("bytes", "ns_per_row", "added_errors"):
        table = results.pivot(index="table", columns="contender", values=metric)[list(CONTENDERS)]
        print(f"\n{metric}\n{table.to_markdown(floatfmt=',.0f')}")


if __name__ == "__main__":
    main()
