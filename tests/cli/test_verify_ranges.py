"""`verify` proves no row for which the compiled C header returns -1."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_fixtures import read_payload

from pleatnet import PleatClassifier, export, load

FORMAT_3 = Path(__file__).parents[1] / "model_file" / "format_3"
FIRST_DATA_LINE = 2
MAIN = """
#include <stdio.h>
#include "model.h"
int main(void) {
    model_input x[model_n_inputs];
    while (fread(x, sizeof x, 1, stdin)) putchar(model_predict(x));
}
"""


@pytest.fixture
def predict_with_header(compile_c, tmp_path):
    """Return a function from a classifier and its inputs to the header's class indices."""

    def predict_with_header(clf, X):
        export(clf, tmp_path / "model.h")
        process = subprocess.run(
            [compile_c(MAIN, "main")],
            input=np.asarray(X, np.int32).tobytes(),
            capture_output=True,
            check=True,
        )
        return np.frombuffer(process.stdout, np.int8)

    return predict_with_header


def build_grid(start, stop):
    """Return every pair of integers from `start` to `stop - 1`, shaped (rows, 2)."""
    return np.indices((stop - start, stop - start)).reshape(2, -1).T + start


def fit_grid(class_count, **options):
    X = build_grid(-3, 7)
    y = np.digitize(X.sum(axis=1), [2, 6][: class_count - 1])
    return PleatClassifier(effort=0, **options).fit(X, y), X, y


@pytest.mark.parametrize(
    ("class_count", "options"),
    [
        (2, {"precision": "int32"}),
        (3, {"precision": "int32"}),
        (3, {"precision": "int32", "max_width": None}),
        (2, {"objective": "bytes"}),
    ],
)
def test_proven_rows_are_those_that_the_header_gets_right(
    class_count, options, predict_with_header
):
    clf, training_X, training_y = fit_grid(class_count, **options)
    verification = clf.verify(training_X, training_y)
    assert (verification.holds, verification.out_of_range) == (True, [])
    assert verification.proven_count == clf.tally_.proven_count == len(training_X)

    (low, high), _ = clf.ranges_
    values = [low - 1, low, high, high + 1]
    X = np.vstack([training_X, [[value, 0] for value in values], [[0, value] for value in values]])
    y = clf.predict(X)
    y[-1] = (y[-1] + 1) % class_count
    header_answers = predict_with_header(clf, X)
    rejected_indices = np.flatnonzero(header_answers == -1).tolist()
    assert len(rejected_indices) == 4

    verification = clf.verify(X, y)
    assert not verification.holds
    assert verification.out_of_range == rejected_indices
    assert verification.proven_count == np.count_nonzero(header_answers == y)
    assert verification.misclassified == [len(X) - 1]
    assert verification.unproven == rejected_indices[:-1]
    for certificate in verification.certificates:
        assert (certificate.exact, certificate.fragile, certificate.margin) == (False, [], 0)


def test_tolerance_does_not_cover_an_out_of_range_row_of_positive_weight():
    clf, X, y = fit_grid(2, precision="int32")
    clf.set_params(tolerance=0.2)
    X, y, weights = np.vstack([X, [100, 100]]), np.append(y, 1), np.ones(len(X) + 1)
    weights[0] = 0
    verification = clf.verify(X, y, weights)
    assert verification.allowed > 1
    assert not verification.holds
    assert verification.out_of_range == verification.unproven == [len(X) - 1]

    weights[-1] = 0
    verification = clf.verify(X, y, weights)
    assert (verification.holds, verification.out_of_range) == (True, [])


def test_floating_point_model_has_no_range():
    clf, _, _ = fit_grid(2)
    verification = clf.verify([[-1000, -1000], [1000, 1000]], [0, 1])
    assert (verification.holds, verification.out_of_range) == (True, [])


def test_format_3_table_grown_beyond_its_range_fails(run, predict_with_header):
    model_path = FORMAT_3 / "lookup.json"  # An 18 x 18 table.
    clf, X = load(model_path), np.indices((24, 18)).reshape(2, -1).T
    y = clf.predict(X)
    np.save("original.npy", y.reshape(24, 18)[:18])
    np.save("grown.npy", y.reshape(24, 18))
    pd.DataFrame(X, columns=["axis_0", "axis_1"]).assign(label=y).to_csv("grown.csv", index=False)
    header_answers = predict_with_header(clf, X)
    rejected_lines = (np.flatnonzero(header_answers == -1) + FIRST_DATA_LINE).tolist()
    assert len(rejected_lines) == 6 * 18

    result = run("verify", model_path, "original.npy", "--json")
    assert (result.code, json.loads(result.out)["out_of_range"]) == (0, 0)

    for table_path in ("grown.npy", "grown.csv"):
        result = run("verify", model_path, table_path, "--json")
        report = json.loads(result.out)
        assert (result.code, report["holds"], report["misclassified"]) == (1, False, 0)
        assert report["proven"] == np.count_nonzero(header_answers == y) == 18 * 18
        assert report["out_of_range"] == report["unproven"] == len(rejected_lines)
        assert report["out_of_range_inputs"] == ["axis_0"]
    assert report["out_of_range_lines"] == report["unproven_lines"] == rejected_lines

    output = " ".join(run("verify", model_path, "grown.csv").out.split())
    assert "does not hold for this table: 324 of 432 rows proven" in output
    assert f"Outside the model's range of 'axis_0': lines {rejected_lines[0]}," in output
    assert "The C header returns -1 for 108 rows" in output

    assert run("explore", model_path, "grown.csv", "-o", "page.html", "--no-routes").code == 0
    route = read_payload(Path("page.html").read_text(encoding="utf-8"))["routes"][0]
    assert (route["proof"]["holds"], route["proof"]["proven"]) == (False, report["proven"])
    assert route["groups"]["unproven"]["count"] == report["unproven"]
