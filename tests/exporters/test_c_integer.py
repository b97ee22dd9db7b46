"""The integer header against `predict` and the layers: on this machine, and on an ATmega328P."""

import itertools
import re
import subprocess
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

from pleatnet import ConflictWarning, PleatClassifier, export, load, save
from pleatnet.exporters import count_header_bytes

SANITISED = ("-O1", "-fsanitize=undefined,bounds-strict", "-fno-sanitize-recover=all")
AVR_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-Wconversion")
WRAP_OFFSETS = np.array([2**8, -(2**8), 2**16, -(2**16), 2**24])
MAIN = """
#include <stdio.h>
#include "model.h"
int main(void) {
    model_input x[model_n_inputs];
    while (fread(x, sizeof x, 1, stdin)) putchar(model_predict(x));
}
"""


def make_noisy(rng):
    X = rng.integers(0, 1000, (1500, 4))
    return X, X[:, 0] - X[:, 1] + rng.normal(0, 300, len(X)) > 0, {}


def make_small(rng):
    """Few enough inputs to try them all."""
    X = rng.integers(-20, 20, (300, 3))
    return X, X.sum(axis=1) + rng.normal(0, 12, len(X)) > 0, {}


def make_one_column(rng):
    X = np.arange(200)[:, None]
    return X, (X[:, 0] > 90) ^ np.isin(X[:, 0], [0, 5, 6, 7, 30, 150, 199]), {}


def make_stripes(rng):
    X = rng.choice(60_000, (600, 1), replace=False)
    return X, X[:, 0] // 5000 % 2, {"projection": [1]}


def make_sparse(rng):
    X = rng.integers(10**9, size=(100, 1))
    return X, (X[:, 0] > 5 * 10**8) ^ (rng.random(len(X)) < 0.1), {}


def make_random_labels(rng):
    return rng.integers(0, 50_000, (400, 2)), rng.integers(2, size=400), {}


def make_ring(rng):
    X = rng.integers(-500, 500, (400, 2))
    X = X[abs(abs(X).sum(axis=1) - 450) > 40]
    return X, abs(X).sum(axis=1) < 450, {"effort": 0.2}


def make_wide(rng):
    return *make_ring(rng)[:2], {"max_width": None, "effort": 0.1}


def make_extremes(rng):
    """Values near both ends of int32, a constant column and a flag."""
    X = rng.integers(0, 5000, (300, 4)) * [1, 1, 0, 0] + [2**31 - 5001, -(2**31) + 1, 7, 0]
    X[:, 3] = rng.integers(2, size=len(X))
    return X, X[:, :2].sum(axis=1) + 900 * X[:, 3] + rng.normal(0, 500, len(X)) > 0, {}


def make_multiclass(rng):
    X = rng.integers(0, 40, (300, 3))
    return X, (X + rng.normal(0, 8, X.shape)).argmax(axis=1) + 3 * (X.sum(axis=1) > 90), {}


def make_large(rng):
    """A class with no real cut has its trend's cut beyond every score, and here beyond int32."""
    return rng.integers(2 * 10**9, size=(60, 1)), rng.integers(3, size=60), {}


def make_large_negative(rng):
    return -rng.integers(12 * 10**8, 2**31, size=(60, 1)), rng.integers(3, size=60), {}


def make_no_cut(rng):
    return np.arange(50)[:, None], np.arange(50) == 20, {"tolerance": 0.1}


def make_paper(rng):
    return rng.integers(0, 300, (40, 3)), rng.integers(2, size=40), {"method": "paper"}


def make_accurate(rng):
    X, y, _ = make_noisy(rng)
    return X[:200], y[:200], {"objective": "accuracy", "effort": 0.05}


TABLES = [
    make_noisy,
    make_small,
    make_one_column,
    make_stripes,
    make_random_labels,
    make_ring,
    make_wide,
    make_extremes,
    make_multiclass,
    make_no_cut,
    make_paper,
]
TABLES += [make_sparse, make_accurate, make_large, make_large_negative]


@cache
def fit_table(make_table):
    X, y, options = make_table(np.random.default_rng(0))
    with warnings.catch_warnings(action="ignore", category=ConflictWarning):
        return PleatClassifier(precision="int32", **{"effort": 0} | options).fit(X, y), X, y


def export_header(clf, directory):
    """The header's text, and the type of its inputs."""
    text = export(clf, directory / "model.h").path.read_text()
    return text, np.dtype(np.int32)


def make_inputs_in_range(clf, X, count):
    """Every input if there are few; else the corners, random ones, and the rows' neighbours."""
    low, high = clf.ranges_.T
    if np.prod(1.0 + high - low) <= 10 * count:
        return np.array(list(itertools.product(*map(range, low, high + 1, strict=True))))
    rng = np.random.default_rng(1)
    near = X[rng.integers(len(X), size=count)] + rng.integers(-2, 3, (count, X.shape[1]))
    anywhere = rng.integers(low, high + 1, (count, X.shape[1]))
    return np.vstack([X, list(itertools.product(*clf.ranges_)), near.clip(low, high), anywhere])


def make_inputs_out_of_range(clf, X, dtype):
    """One column at a time, just outside its range, at the ends of int32, and in range mod 2**n."""
    info = np.iinfo(dtype)
    rows = [
        np.where(np.arange(X.shape[1]) == column, value, X[0])
        for column, (low, high) in enumerate(clf.ranges_.tolist())
        for value in (low - 1, high + 1, info.min, info.max, *(low + WRAP_OFFSETS).tolist())
        if info.min <= value <= info.max and not low <= value <= high
    ]
    return np.reshape(rows, (-1, X.shape[1])).astype(np.int64)


@pytest.mark.parametrize("make_table", TABLES)
def test_one_answer_on_every_input_in_range_without_overflow(make_table, compile_c, tmp_path):
    clf, X, y = fit_table(make_table)
    assert clf.verify(X, y).holds
    text, dtype = export_header(clf, tmp_path)
    assert not re.search(r"\b(float|double)\b", text)
    inside, outside = make_inputs_in_range(clf, X, 60_000), make_inputs_out_of_range(clf, X, dtype)

    program = compile_c(MAIN, "main", *SANITISED)
    rows = np.vstack([inside, outside]).astype(dtype).tobytes()
    output = subprocess.run([program], input=rows, capture_output=True, check=True).stdout
    answers, refusals = np.split(np.frombuffer(output, np.int8), [len(inside)])
    assert np.array_equal(answers, np.searchsorted(clf.classes_, clf.predict(inside)))
    assert refusals.tolist() == [-1] * len(outside)

    is_positive = np.column_stack([net.forward(inside) > 0 for net in clf.networks_])
    if len(clf.classes_) == 2:
        assert np.array_equal(answers, is_positive[:, 0])
    else:
        assert np.array_equal(
            is_positive[np.arange(len(is_positive)), answers], is_positive.any(axis=1)
        )
        assert make_table is not make_multiclass or {0, 1, 2} <= set(is_positive.sum(axis=1))


@pytest.mark.parametrize("make_table", TABLES)
def test_right_where_int_has_16_bits(make_table, chip):
    clf, X, _ = fit_table(make_table)
    text, dtype = export_header(clf, chip.directory)
    source = text + "int predict(const model_input *x) { return model_predict(x); }"
    inside, outside = make_inputs_in_range(clf, X, 500), make_inputs_out_of_range(clf, X, dtype)
    answers, _ = chip.run_rows(source, np.vstack([inside, outside]).astype(dtype), *AVR_FLAGS)
    expected = np.searchsorted(clf.classes_, clf.predict(inside))
    assert answers.tolist() == [*expected, *[-1] * len(outside)]
    assert chip.measure_footprint(source, *AVR_FLAGS).ram == 0


def test_the_tables_reach_every_part_of_the_header(tmp_path):
    texts = "".join(export_header(fit_table(make_table)[0], tmp_path)[0] for make_table in TABLES)
    assert set(re.findall(r"(\w+)_t model_net_0_keys", texts)) == {"uint8", "uint16", "uint32"}
    assert {"uint8", "uint16", "int32"} <= set(re.findall(r"(\w+)_t value =", texts))
    assert {"int16", "int32"} == set(re.findall(r"(\w+)_t h\[", texts))
    assert "return !trend" in texts
    assert fit_table(make_ring)[0].heads_[0].score.depth
    assert fit_table(make_noisy)[0].heads_[0].tail == "paired"


def test_an_exception_costs_under_three_bytes(tmp_path):
    clf, *_ = fit_table(make_noisy)
    exported = export(clf, tmp_path / "model.h")
    assert exported.precision == "int32"
    assert count_header_bytes(clf) == exported.weight_bytes < 3 * len(clf.exceptions_)


def test_a_saved_model_writes_the_same_header(tmp_path, compile_c):
    clf, *_ = fit_table(make_multiclass)
    save(clf, tmp_path / "model.pleat")
    assert export_header(load(tmp_path / "model.pleat"), tmp_path) == export_header(clf, tmp_path)
    compile_c(MAIN, "main", "-Ofast", language="c++11")


@pytest.mark.parametrize(("name", "scale"), [("haberman", 1), ("phoneme", 1000), ("adult", 1)])
def test_public_tables_fit_an_atmega328p(name, scale, public_data, chip):
    frame = pd.read_csv(public_data / "tables" / f"{name}.csv.gz")
    y, X = frame.pop("label"), np.rint(frame.to_numpy() * scale)
    with warnings.catch_warnings(action="ignore", category=ConflictWarning):
        clf = PleatClassifier(precision="int32", effort=0).fit(X, y)
    text, dtype = export_header(clf, chip.directory)
    source = text + "int predict(const model_input *x) { return model_predict(x); }"
    answers, _ = chip.run_rows(source, X.astype(dtype), *AVR_FLAGS)
    assert np.count_nonzero(clf.classes_[answers] != y) == clf.certificate_.forced
