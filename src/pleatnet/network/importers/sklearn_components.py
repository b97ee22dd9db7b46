"""Traversing a scikit-learn pipeline, and running its final estimator without any patch."""

from collections.abc import Iterator
from typing import Any

from pleatnet.network.importers.rows import as_matrix
from pleatnet.utils.arrays import Floats

PREDICTION_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def get_unpatched_type(component: Any) -> Any:
    """Return the class that `component` had before it was patched, or else its own."""
    return getattr(type(component), "unpatched_type", type(component))


def is_pipeline(component: Any) -> bool:
    from sklearn.pipeline import Pipeline

    return isinstance(component, Pipeline)


def walk_components(model: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each pipeline and step in `model` with its name, unwrapping frozen estimators."""
    from sklearn.frozen import FrozenEstimator

    if isinstance(model, FrozenEstimator):
        yield from walk_components(model.estimator, name)
    elif model not in (None, "passthrough"):
        yield name or get_unpatched_type(model).__name__, model
        for step_name, step in model.steps if is_pipeline(model) else ():
            yield from walk_components(step, step_name)


def list_steps(model: Any) -> list[tuple[str, Any]]:
    """Return the steps of a pipeline, however it is nested, with their names."""
    return [(name, step) for name, step in walk_components(model) if not is_pipeline(step)]


def view_unpatched(estimator: Any) -> Any:
    """Return an estimator of the user's class that shares this one's fitted arrays."""
    view = object.__new__(get_unpatched_type(estimator))
    vars(view).update(vars(estimator))
    return view


def to_matrix(X: Any) -> Any:
    """Return `X` as a CSR matrix if it is sparse, and otherwise as a float array."""
    return X.tocsr() if hasattr(X, "tocsr") else as_matrix(X, None, "X")


def run_dense_layers(estimator: Any, X: Any) -> tuple[Any, Floats]:
    """Return an unpatched estimator's features (rows, features) and logits (rows, outputs)."""
    from sklearn.neural_network._base import ACTIVATIONS

    features = values = to_matrix(X)
    if not hasattr(estimator, "coefs_"):
        return features, estimator.decision_function(X).reshape(features.shape[0], -1)
    for weights, bias in zip(estimator.coefs_[:-1], estimator.intercepts_, strict=False):
        values = values @ weights + bias
        ACTIVATIONS[estimator.activation](values)
    logits = values @ estimator.coefs_[-1] + estimator.intercepts_[-1]
    return features if estimator.activation == "relu" else values, logits
