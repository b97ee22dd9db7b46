"""Classifiers of sensor tables in a limit of bytes, beside an int8 MLP.

Run as `python -m benchmarks.sensors DATA_DIRECTORY [TABLE ...]`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.common import merge_results
from benchmarks.host import HostLibrary
from pleatnet import PleatClassifier, export

SUBDIRECTORIES = {"digits": "tables", "satellite": "classes", "letter": "classes"}
_WRAPPER = """
int predict(const int32_t *x) {
    model_input inputs[model_n_inputs];
    for (int i = 0; i < model_n_inputs; i++) inputs[i] = (model_input)x[i];
    return model_predict(inputs);
}"""


def measure_table(path, build_directory):
    """Yield a record for the MLP, for a classifier within its bytes, and for an exact one."""
    frame = pd.read_csv(path)
    X, y = frame.iloc[:, :-1].to_numpy(), pd.factorize(frame.iloc[:, -1], sort=True)[0]
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X)
    mlp = MLPClassifier([16], max_iter=1000, random_state=0).fit(scaler.transform(X), y)
    for weights in mlp.coefs_:
        step = np.abs(weights).max() / 127
        weights[:] = np.rint(weights / step) * step
    # int8 weights, and int32 biases.
    max_bytes = sum(weights.size + 4 * weights.shape[1] for weights in mlp.coefs_)
    accuracy = mlp.score(scaler.transform(X_test), y_test)
    yield {"method": "int8 MLP", "constants": max_bytes, "accuracy": accuracy}
    limited = {"objective": "accuracy", "max_bytes": max_bytes, "tolerance": 0.2}
    for method, options in {"limited": limited, "exact": {"objective": "bytes"}}.items():
        header = export(PleatClassifier(**options).fit(X, y), build_directory / "model.h").path
        library = HostLibrary(build_directory, header.read_text() + _WRAPPER)
        yield {
            "method": method,
            "code": library.code_bytes,
            "constants": library.constant_bytes,
            "errors": (library.run_rows(X) != y).sum(),
            "accuracy": (library.run_rows(X_test) == y_test).mean(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds classes/ and tables/")
    parser.add_argument("tables", nargs="*", choices=SUBDIRECTORIES)
    arguments = parser.parse_args()
    for name in arguments.tables or SUBDIRECTORIES:
        path = arguments.directory / SUBDIRECTORIES[name] / f"{name}.csv.gz"
        with tempfile.TemporaryDirectory() as build_directory:
            records = [{"table": name} | row for row in measure_table(path, Path(build_directory))]
        results = merge_results("lookup_sensors", records)
    print(results.to_string(index=False))


if __name__ == "__main__":
    main()
