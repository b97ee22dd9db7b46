"""Adding a branch to a scikit-learn model, through a generated subclass of the user's class.

The branch is in the final estimator, through which every prediction passes; its attributes are
described in `importers.sklearn_branch`. A pipeline around it is subclassed only so that a `fit`
that raises restores its transformers.
"""

import copy
from functools import cache, partial, update_wrapper
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError
from pleatnet.network.bump import Branch
from pleatnet.network.importers import SklearnHost
from pleatnet.network.importers.outputs import compute_probabilities
from pleatnet.network.importers.sklearn_branch import detach_branch, run_branch, select_sides
from pleatnet.network.importers.sklearn_components import (
    PREDICTION_METHODS,
    get_unpatched_type,
    is_pipeline,
    list_steps,
    run_dense_layers,
    to_matrix,
    view_unpatched,
    walk_components,
)

_FIT_METHODS = ("fit", "partial_fit", "fit_transform", "fit_predict")


def patch_sklearn_model(host: SklearnHost, branch: Branch) -> Any:
    """Return a copy of the host's unpatched estimator that adds `branch` to its logits."""
    model = copy.deepcopy(host.unpatched)
    _attach_branch(model, branch, reads_inputs=not host.features_name)
    return model


def _attach_branch(model: Any, branch: Branch, reads_inputs: bool) -> None:
    """Patch `model` in place. The branch reads its inputs, or else its last step's features."""
    *transformers, estimator = (step for _, step in list_steps(model))
    estimator.branch_ = branch
    estimator.branch_scalers_ = select_sides(transformers, branch) if reads_inputs else []
    for _, component in walk_components(model):
        if component is estimator or is_pipeline(component):
            component.__class__ = _create_patched_type(get_unpatched_type(component))


class PatchedEstimator:
    """Adds `branch_` to an estimator's logits, until the estimator is successfully refitted."""

    unpatched_type: type

    def __getattribute__(self, name: str) -> Any:
        # Wrapping on access keeps each method's signature, and its absence under `available_if`.
        method = super().__getattribute__(name)
        if name in _FIT_METHODS:
            return update_wrapper(partial(_refit_without_branch, self, name), method)
        if name in (*PREDICTION_METHODS, "_forward_pass_fast") and not is_pipeline(self):
            return update_wrapper(partial(_predict_with_branch, self, name), method)
        return method

    def __reduce__(self) -> tuple[Any, ...]:
        return create_patched_estimator, (self.unpatched_type,), self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if vars(self).pop("unpatched_", None) is not None:
            # Version 0.3.0 stored a branch that reads the inputs in the pipeline itself.
            _attach_branch(self, vars(self).pop("branch_"), reads_inputs=True)
        elif "branch_" not in state and not is_pipeline(self):
            detach_branch(self)

    def __sklearn_clone__(self) -> Any:
        """Return an unfitted estimator of the user's class."""
        return view_unpatched(self).__sklearn_clone__()

    def onnx_parser(self, *_: Any, **__: Any) -> Any:
        """Refuse conversion: skl2onnx calls this for a class that it does not know."""
        raise PleatnetError(
            "skl2onnx cannot convert a patched model, as it would omit the patch. Pass the result "
            "of patch() to pleatnet.export, or convert the original model and patch the ONNX model."
        )

    onnx_shape_calculator = onnx_converter = onnx_parser


@cache
def _create_patched_type(base: Any) -> type:
    return type(f"Patched{base.__name__}", (PatchedEstimator, base), {"unpatched_type": base})


def create_patched_estimator(base: type) -> Any:
    """Return an uninitialised instance. Pickles refer to this function by its qualified name."""
    return object.__new__(_create_patched_type(base))


def _refit_without_branch(model: Any, method_name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Fit without the branch. If fitting raises, restore the branch and every fitted attribute."""
    snapshots = [(step, type(step), _copy_state(step)) for _, step in walk_components(model)]
    detach_branch(model)
    try:
        return getattr(model, method_name)(*arguments, **keywords)
    except BaseException:
        for step, step_type, state in snapshots:
            step.__class__, step.__dict__ = step_type, state
        raise


def _copy_state(component: Any) -> dict[str, Any]:
    if is_pipeline(component):
        return vars(component) | {"steps": list(component.steps)}
    return copy.deepcopy(vars(component))


def _predict_with_branch(estimator: Any, method_name: str, /, X: Any, **keywords: Any) -> Any:
    """Call the user's method, and replace its result on the rows where a bump is not 0."""
    unpatched = view_unpatched(estimator)
    result = getattr(unpatched, method_name)(X, **keywords)
    if "branch_" not in vars(estimator):
        return result
    reads_hidden_layer = getattr(unpatched, "activation", "relu") != "relu"
    features = run_dense_layers(unpatched, X)[0] if reads_hidden_layer else to_matrix(X)
    offsets = run_branch(estimator, features)
    if (rows := offsets.any(axis=1)).any():
        logits = run_dense_layers(unpatched, X)[1][rows] + offsets[rows]
        scores = compute_probabilities(logits)
        result[rows] = {
            "predict": estimator.classes_[scores.argmax(axis=1)],
            "predict_proba": scores,
            "predict_log_proba": np.log(np.maximum(scores, np.finfo(scores.dtype).tiny)),
            "decision_function": logits if result.ndim > 1 else logits[:, 0],
            "_forward_pass_fast": scores[:, -logits.shape[1] :],
        }[method_name]
    return result
