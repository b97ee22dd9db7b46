"""Every public way to use a patched scikit-learn model gives the patched answers, or an error."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import get_scorer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)

from pleatnet import Network, certify, patch
from pleatnet.errors import PleatnetError

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)) * [1, 40, 0.01] + [0, 1000, 3]
Y = np.digitize(X[:, 0] + RNG.normal(size=200) / 2, [-0.5, 0.5])
CASES, KEEP_ROWS = X[:6], X[6:]
MODELS = {
    "bare": LogisticRegression(),
    "scaled": make_pipeline(StandardScaler(), LogisticRegression()),
    "discriminant": make_pipeline(RobustScaler(), LinearDiscriminantAnalysis()),
    "nested": make_pipeline(
        MinMaxScaler(), make_pipeline(StandardScaler(), MLPClassifier((5,), random_state=0))
    ),
    "nonlinear": make_pipeline(Normalizer(), LogisticRegression()),
}


@pytest.fixture(params=MODELS)
def models(request):
    """The original model, the patched model, and the labels of `CASES`."""
    original = clone(MODELS[request.param]).fit(X, Y)
    labels = (original.predict(CASES) + 1) % 3
    return original, patch(original, CASES, labels, keep=KEEP_ROWS).model, labels


def test_every_route_gives_the_patched_answers(models):
    original, model, labels = models
    routes = [model, copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    routes += [clone(FrozenEstimator(model)).fit(X, Y), make_pipeline(model)]
    if isinstance(model, Pipeline):
        routes += [model[:], Pipeline(model.steps)]
        assert np.array_equal(model[-1].predict(model[:-1].transform(CASES)), labels)
    for route in routes:
        assert route.score(CASES, labels) == get_scorer("accuracy")(route, CASES, labels) == 1
        assert route.predict_proba(CASES)[range(6), labels].min() >= 0.9
        assert (
            route.predict_proba(KEEP_ROWS).tobytes() == original.predict_proba(KEEP_ROWS).tobytes()
        )
    assert np.array_equal(type(original).predict(model, CASES), labels)
    assert np.array_equal(pickle.loads(pickle.dumps(model.predict))(CASES), labels)


def test_clone_is_an_unfitted_model_of_the_original_class(models):
    original, model, _ = models
    assert type(clone(model)) is type(original)
    with pytest.raises(NotFittedError):
        clone(model).predict(CASES)


def test_refitting_removes_the_patch(models):
    original, model, _ = models
    expected = clone(original).fit(X, 2 - Y).predict_proba(X)
    method = "fit_transform" if hasattr(model, "transform") else "fit"
    getattr(model, method)(X, 2 - Y)
    assert type(model) is type(original)
    assert np.array_equal(model.predict_proba(X), expected)


def test_fit_that_raises_keeps_the_patch(models):
    _, model, labels = models
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(3 * X[:, :2] + 7, Y[:-1])
    assert np.array_equal(model.predict(CASES), labels)
    assert np.array_equal(model.predict_proba(X), expected)


def test_skl2onnx_refuses_with_the_cause(models):
    skl2onnx, (_, model, _) = pytest.importorskip("skl2onnx"), models
    for route in (model, make_pipeline(model), Pipeline(getattr(model, "steps", [("a", model)]))):
        with pytest.raises(PleatnetError, match="would omit the patch"):
            skl2onnx.to_onnx(route, X[:1].astype("f4"))


def test_final_estimator_is_patched_again_without_its_pipeline():
    original = clone(MODELS["scaled"]).fit(X, Y)
    labels, scaled = (original.predict(X[:8]) + 1) % 3, original[:-1].transform(X)
    estimator = patch(original, CASES, labels[:6], keep=KEEP_ROWS).model[-1]
    assert certify(estimator, scaled[:6], labels[:6]).exact
    repatched = patch(estimator, scaled[6:8], labels[6:], keep=scaled[8:]).model
    assert repatched.predict(scaled).tolist() == [*labels, *original.predict(X[8:])]


def test_rows_of_a_lower_precision_than_the_weights_are_named():
    with pytest.raises(PleatnetError, match="Convert the rows to float64"):
        patch(clone(MODELS["scaled"]).fit(X, Y), X.astype("f4"), Y)


@pytest.mark.parametrize(("model_dtype", "input_dtype"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_scaling_moves_no_row_across_a_side(is_sparse, model_dtype, input_dtype):
    """With radius 0, each case lies on its box's boundary, and a kept row is 8 floats away."""
    convert = sparse.csr_array if is_sparse else np.asarray
    steps = StandardScaler(with_mean=not is_sparse), MaxAbsScaler(), LogisticRegression()
    original = make_pipeline(*steps).fit(X.astype(model_dtype), Y)
    cases = X[:40].astype(input_dtype)
    keep_rows = cases + 8 * np.spacing(cases.astype("f4")).astype(input_dtype)
    labels = (original.predict(cases) + 1) % 3
    model = patch(original, cases, labels, radius=0, keep=keep_rows).model
    assert model.predict_proba(convert(cases))[range(40), labels].min() >= 0.9
    assert np.array_equal(
        model.predict_proba(convert(keep_rows)), original.predict_proba(convert(keep_rows))
    )


@pytest.mark.parametrize("frozen_part", ["pipeline", "estimator", "scaler"])
def test_frozen_estimators_are_patched(frozen_part):
    original = clone(MODELS["scaled"]).fit(X, Y)
    frozen = {
        "pipeline": FrozenEstimator(original),
        "estimator": make_pipeline(original[0], FrozenEstimator(original[1])),
        "scaler": make_pipeline(FrozenEstimator(original[0]), original[1]),
    }[frozen_part]
    labels = (original.predict(CASES) + 1) % 3
    model = pickle.loads(pickle.dumps(patch(frozen, CASES, labels, keep=KEEP_ROWS).model))
    assert isinstance(model, type(frozen))
    assert model.predict(X).tolist() == [*labels, *original.predict(KEEP_ROWS)]


def test_label_has_the_largest_probability_where_scores_are_clipped():
    scaled = StandardScaler().fit_transform(X)
    original = SGDClassifier(loss="modified_huber", random_state=0).fit(scaled, Y)
    labels = original.predict(scaled)
    tied = np.flatnonzero(original.predict_proba(scaled).argmax(axis=1) != labels)
    assert len(tied)
    patched = patch(original, scaled, labels)
    assert set(tied) <= set(patched.fragile)
    assert np.array_equal(patched.model.predict_proba(scaled).argmax(axis=1), labels)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_overridden_output_is_refused(method):
    def roll_output(self, rows):
        return np.roll(getattr(LogisticRegression, method)(self, rows), 1, axis=-1)

    model = type("Rolled", (LogisticRegression,), {method: roll_output})().fit(X, Y)
    for call in (lambda: patch(model, X, Y), lambda: Network.from_sklearn(model)):
        with pytest.raises(PleatnetError, match=f"output '{method}' is not"):
            call()


@pytest.mark.parametrize("name", ["estimator", "pipeline", "features"])
def test_pickle_from_0_3_0_loads_with_its_patch(name):
    """Each model predicts x > 0, and was patched to predict 0 within 5 of 20."""
    path = Path(__file__).parent / "data" / f"sklearn_{name}_0_3_0.pkl"
    model = pickle.loads(path.read_bytes())
    rows, expected = [[-10.0], [10.0], [15.0], [25.0], [30.0]], [0, 1, 0, 0, 1]
    routes = [model, pickle.loads(pickle.dumps(model)), patch(model, [[-30.0]], [1], 1.0).model]
    if name != "estimator":
        routes += [model[:], Pipeline(model.steps)]
    for route in routes:
        assert route.predict(rows).tolist() == expected
        assert route.score(rows, expected) == 1
