"""Fitted models of every shape, and the real runtimes that run their exports."""

import ctypes
import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles, make_classification, make_moons

from pleatnet import ConflictWarning, PleatClassifier

AWKWARD_TEXT = [
    *("home.dest", "home dest", "home_dest_1", "float", "*/", "/* x", "年齢", "性別", "7"),
    *("n_inputs", "line\nbreak", "ends in \\", "??/", 'say "%s"', "\u202eevil", "{{ name }}"),
]


def make_separable(rng):
    X = rng.random((200, 6))
    X = X[abs(X[:, 0] - X[:, 5]) > 0.02]
    return X, X[:, 0] > X[:, 5], {"effort": 0}


def make_no_cut(rng):
    """No cut at all: the tolerance lets the net misclassify the only positive row."""
    return np.arange(50.0)[:, None], np.arange(50) == 20, {"tolerance": 0.1, "effort": 0}


def make_deep(rng):
    X = np.linspace(0, 1, 20_500)[:, None]
    return X, rng.integers(2, size=len(X)), {"projection": [1.0]}


def make_paper(rng):
    return rng.random((60, 3)), rng.choice(["no", "yes"], 60), {"method": "paper"}


def make_noisy(rng):
    """One column is 1,000 times the others."""
    X = rng.random((500, 9))
    y = np.where(X.sum(axis=1) + rng.normal(0, 0.4, 500) > 4.5, 40, -3)
    return X * [1000, *[1] * 8], y, {"effort": 0.05}


def make_curved(rng):
    return *make_moons(200, noise=0.08, random_state=0), {"effort": 0.2}


def make_wide(rng):
    X = rng.normal(size=(300, 3))
    X = X[abs(np.linalg.norm(X, axis=1) - 1.5) > 0.15]
    return X, np.linalg.norm(X, axis=1) > 1.5, {"max_width": None, "effort": 0.3}


def make_conflicting(rng):
    return rng.integers(5, size=(120, 2)) / 4, rng.choice([1.0, 2.0], 120), {"effort": 0}


def make_several(rng):
    X, y = make_classification(
        240, 5, n_informative=4, n_redundant=0, n_classes=4, class_sep=1.5, random_state=0
    )
    return X, np.array([3, 10, 11, 700])[y], {"effort": 0.05}


def make_rings(rng):
    """Three classes, whose nets have fronts."""
    X, inner = make_circles(150, noise=0.03, factor=0.4, random_state=0)
    return X, np.where(inner, "core", np.where(X[:, 0] > 0, "east", "west")), {"effort": 0.2}


def make_awkward(rng):
    X = pd.DataFrame(rng.random((80, len(AWKWARD_TEXT))), columns=AWKWARD_TEXT)
    return X, np.resize(AWKWARD_TEXT, 80).astype(object), {"effort": 0}


TWO_CLASSES = [
    make_separable,
    make_no_cut,
    make_deep,
    make_paper,
    make_noisy,
    make_curved,
    make_wide,
    make_conflicting,
]
CASES = {
    case.__name__.removeprefix("make_"): case
    for case in [*TWO_CLASSES, make_several, make_rings, make_awkward]
}


@cache
def _fit_case(name, precision="float64"):
    rng = np.random.default_rng(0)
    table, y, options = CASES[name](rng)
    with warnings.catch_warnings(action="ignore", category=ConflictWarning):
        clf = PleatClassifier(precision=precision, **options).fit(table, y)
    X = np.asarray(table)
    new = X.mean(axis=0) + 2 * X.std(axis=0) * rng.normal(size=(400, X.shape[1]))
    named = pd.DataFrame(new, columns=table.columns) if hasattr(table, "columns") else new
    return SimpleNamespace(
        clf=clf,
        X=X.astype(precision),
        y=y,
        certified=np.setdiff1d(
            np.arange(len(y)), [r for c in clf.certificates_ for r in c.misclassified]
        ),
        new=new.astype(precision),
        new_labels=clf.predict(named),
    )


@pytest.fixture(scope="session")
def fitted():
    """A function from a case's name and a precision to its model and rows."""
    return _fit_case


@pytest.fixture(
    params=[(name, precision) for name in CASES for precision in ("float64", "float32")],
    ids="-".join,
)
def case(request):
    return _fit_case(*request.param)


@pytest.fixture
def load_c(compile_c):
    """Build model.h into a library, and return a function from rows to class indices."""

    def load_library(*flags):
        source = (
            '#include "model.h"\nint predict(const model_real *x) { return model_predict(x); }\n'
        )
        # With -Ofast, the start files would make this whole process flush subnormals to 0.
        library = compile_c(source, "model.so", "-shared", "-fPIC", "-nostartfiles", *flags)
        predict = ctypes.CDLL(library).predict
        predict.argtypes = [ctypes.c_void_p]
        return lambda X: np.array([predict(row.ctypes.data) for row in np.ascontiguousarray(X)])

    return load_library
