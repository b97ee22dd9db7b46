"""Floating-point headers against `predict` on rows where one rounding decides the answer."""

from functools import cache

import numpy as np
import pytest

from pleatnet import PleatClassifier, export

FUSED = ("-O3", "-march=native", "-ffp-contract=fast")
CASES = {
    "cuts": (2, {"tolerance": 0.1}),
    "trends": (3, {"tolerance": 0.1}),
    "slots": (3, {"max_width": None}),
    "sparse": (2, {"max_width": None, "radius": 0.2}),
}


@cache
def fit_with_boundary_rows(name, precision):
    """Return a model with a column near 10,000, and adjacent rows that get different labels."""
    (class_count, options), rng = CASES[name], np.random.default_rng(0)
    X = rng.normal(size=(200, 7))
    y = (X[:, :class_count] + rng.normal(0, 0.7, (200, class_count))).argmax(axis=1)
    X[:, 1] += 10_000
    clf = PleatClassifier(precision=precision, effort=0, **options).fit(X, y)
    first, second = X[rng.integers(len(X), size=(2, 1500))].astype(precision)
    labels = clf.predict(first)
    for _ in range(60):
        middle = first / 2 + second / 2
        unchanged = (clf.predict(middle) == labels)[:, None]
        first, second = np.where(unchanged, middle, first), np.where(unchanged, second, middle)
    assert np.mean(labels != clf.predict(second)) > 0.3
    return clf, np.vstack([first, second])


@pytest.mark.parametrize("flags", [("-O2",), FUSED], ids=["O2", "O3-fused"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_c_equals_predict_at_class_boundaries(name, precision, flags, load_c, tmp_path):
    clf, rows = fit_with_boundary_rows(name, precision)
    header = export(clf, tmp_path / "model.h").path.read_text()
    assert ("_sparse_" in header) == (name == "sparse")
    assert np.array_equal(load_c(*flags)(rows), clf.predict(rows))


@pytest.mark.parametrize("name", CASES)
def test_avr_equals_predict_at_class_boundaries(name, create_chip):
    (clf, rows), chip = fit_with_boundary_rows(name, "float32"), create_chip("atmega2560")
    source = export(clf, chip.directory / "model.h").path.read_text()
    source += "int predict(const float *x) { return model_predict(x); }\n"
    rows = rows[:: 100 if name == "sparse" else 10]
    assert np.array_equal(chip.run_rows(source, rows, "-std=c99")[0], clf.predict(rows))


@pytest.mark.parametrize("name", CASES)
def test_predict_does_not_depend_on_the_batch(name):
    clf, rows = fit_with_boundary_rows(name, "float32")
    singly = [clf.predict(row[None])[0] for row in rows[:60]]
    assert clf.predict(rows)[:60].tolist() == singly
    assert np.array_equal(clf.predict_proba(rows).argmax(axis=1), clf.predict(rows))
