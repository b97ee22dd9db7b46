"""scikit-learn's linear classifiers and MLPs, behind any pipeline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError
from pleatnet.network.importers.host import Host, wrap_runtime_errors
from pleatnet.network.importers.outputs import compute_probabilities
from pleatnet.network.importers.rows import as_array, select_named_columns
from pleatnet.network.importers.sklearn_branch import compute_features_and_logits, split_branch
from pleatnet.network.importers.sklearn_components import (
    PREDICTION_METHODS,
    list_steps,
)
from pleatnet.network.importers.sklearn_scaling import read_scaler
from pleatnet.network.importers.steps import Step
from pleatnet.utils.arrays import Floats, Ints


class SklearnHost(Host):
    """The host of an estimator or pipeline. Unless it is a chain, the last step reads the features.

    Without a ReLU activation, an MLP's features are its last hidden layer.
    """

    def __init__(self, model: Any, features: str | None = None, X: Any = None) -> None:
        self.model, (self.unpatched, branch, reads_inputs) = model, split_branch(model)
        *transformers, (name, estimator) = steps = list_steps(self.unpatched)
        if not (
            hasattr(estimator, "classes_")
            and (hasattr(estimator, "coefs_") or hasattr(estimator, "coef_"))
        ):
            raise PleatnetError(
                f"This {type(estimator).__name__} is not fitted, or is not a linear classifier or "
                "MLPClassifier. Pass one of those, alone or at the end of a pipeline; from a "
                "search, pass its best_estimator_."
            )
        if hasattr(estimator, "support_") and len(estimator.classes_) > 2:
            raise PleatnetError(
                f"This {type(estimator).__name__} votes between pairs of classes, so it has no "
                "logits. Use LinearSVC."
            )
        if "multilabel" in getattr(getattr(estimator, "_label_binarizer", None), "y_type_", ""):
            raise PleatnetError(
                f"This {type(estimator).__name__} is multilabel; fit it on one label per row."
            )
        self.classes = estimator.classes_.tolist()
        self._passes_frames = any(hasattr(step, "feature_names_in_") for _, step in steps[1:])
        self.names = list(getattr(steps[0][1], "feature_names_in_", ())) or None

        dense_steps, scalers = (
            _read_dense_steps(estimator, name),
            [read_scaler(step) for _, step in transformers],
        )
        self.obstacle = next((scaler for scaler in scalers if isinstance(scaler, str)), "")
        if len(dense_steps) > 1 and estimator.activation != "relu":
            self.obstacle, dense_steps = (
                estimator.activation,
                [dense_steps[-1]._replace(source="hidden layer")],
            )
        features = features if reads_inputs else dense_steps[0].source
        dense_steps = [
            scaler for scaler in scalers if isinstance(scaler, Step) and not self.obstacle
        ] + dense_steps
        self._set_layers(dense_steps, lambda source: [source] if source else [], features)
        self.bumps = branch.to_bumps(self.n_features) if branch else ()

    def _convert_inputs(self, X: Any, argument: str) -> Any:
        import pandas as pd

        # A tuple holds rows: an estimator has only one input.
        X = list(X) if isinstance(X, tuple) else X
        if self.names is None:
            return X
        if isinstance(X, pd.DataFrame):  # A pipeline may not need every column that it saw.
            return X[[name for name in self.names if name in X]]
        columns = select_named_columns(X, self.names, argument) or as_array(X).T
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def _call_with_default_config(self, method: Callable[[Any], Any], X: Any) -> Any:
        """Return ``method(X)``, independently of scikit-learn's global configuration."""
        from sklearn import config_context

        # Steps that were fitted on frames may need the setting that made those frames.
        output = None if self._passes_frames else "default"
        with config_context(transform_output=output, assume_finite=False, array_api_dispatch=False):
            return method(X)

    def _run_batch(self, inputs: Any, features: bool) -> Any:
        features_and_logits = self._call_with_default_config(
            partial(compute_features_and_logits, self.model), inputs
        )
        return as_array(features_and_logits[0 if features else 1])

    @np.errstate(divide="ignore")  # predict_log_proba takes the logarithm of 0.
    def _run_outputs(self, inputs: Any) -> dict[str, Any]:
        names = [name for name in PREDICTION_METHODS if hasattr(self.model, name)]
        return {
            name: self._call_with_default_config(getattr(self.model, name), inputs)
            for name in names
        }

    def predict_indices(self, X: Any) -> Ints:
        index_by_label = {label: index for index, label in enumerate(self.classes or ())}
        with wrap_runtime_errors("X"):
            labels = self._call_with_default_config(
                self.model.predict, self._convert_inputs(X, "X")
            ).tolist()
        return np.array([index_by_label[label] for label in labels], np.intp)

    def predict_probabilities(self, X: Any) -> Floats:
        if hasattr(self.model, "predict_proba"):
            return self._call_with_default_config(
                self.model.predict_proba, self._convert_inputs(X, "X")
            )
        return compute_probabilities(
            self._call_with_default_config(
                self.model.decision_function, self._convert_inputs(X, "X")
            )
        )


def _read_dense_steps(estimator: Any, name: str) -> list[Step]:
    """Return the estimator's layers as steps, of which the first has `name` as its source."""
    if not hasattr(estimator, "coefs_"):
        return [Step(name, np.atleast_2d(as_array(estimator.coef_)), estimator.intercept_)]
    steps = [
        Step("", w.T, b, relu=True)
        for w, b in zip(estimator.coefs_, estimator.intercepts_, strict=True)
    ]
    steps[0] = steps[0]._replace(source=name)
    return [*steps[:-1], steps[-1]._replace(relu=False)]
