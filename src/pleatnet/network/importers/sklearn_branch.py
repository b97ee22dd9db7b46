"""Reading, running and removing the branch of a patched scikit-learn model.

The branch is in the final estimator, whose class has an `unpatched_type`. That estimator has:

- `branch_`, the `Branch`;
- `branch_scalers_`, the scalers between the branch's coordinates and the estimator's input.

Users' pickles store both attribute names.
"""

import copy
from functools import partial
from typing import Any

import numpy as np

from pleatnet.network.bump import Branch
from pleatnet.network.importers.sklearn_components import (
    is_pipeline,
    list_steps,
    run_dense_layers,
    view_unpatched,
    walk_components,
)
from pleatnet.network.importers.sklearn_scaling import read_scaler, scale_branch, select_columns
from pleatnet.network.importers.steps import Step
from pleatnet.utils.arrays import Floats


def select_sides(scalers: list[Any], branch: Branch) -> list[Any]:
    """Return copies of `scalers` that have one column for each side of `branch`."""
    return [select_columns(scaler, branch.columns.ravel()) for scaler in scalers]


def split_branch(model: Any) -> tuple[Any, Branch | None, bool]:
    """Return an unpatched copy of `model`, its branch or None, and whether that reads the inputs.

    A branch that does not read the model's inputs reads the features of the final estimator.
    """
    unpatched = copy.deepcopy(model)
    *transformers, estimator = (step for _, step in list_steps(unpatched))
    branch, scalers = vars(estimator).get("branch_"), vars(estimator).get("branch_scalers_")
    for _, component in walk_components(unpatched):
        if component is estimator or is_pipeline(component):
            detach_branch(component)
    if branch is None or not scalers:
        return unpatched, branch, branch is None
    scale = partial(scale_branch, branch, dtype=branch.starts.dtype, is_sparse=False)
    if all(isinstance(read_scaler(step), Step) for step in transformers):
        current = scale(select_sides(transformers, branch))
        if all(map(np.array_equal, current, scale(scalers), strict=True)):
            return unpatched, branch, True
    # The estimator was taken out of its pipeline, or the steps before it were changed.
    return unpatched, scale(scalers), False


def detach_branch(component: Any) -> None:
    """Restore a patched estimator or pipeline to the user's class, in place."""
    if hasattr(type(component), "unpatched_type"):
        vars(component).pop("branch_", None)
        vars(component).pop("branch_scalers_", None)
        component.__class__ = component.unpatched_type


def compute_features_and_logits(model: Any, X: Any) -> tuple[Any, Floats]:
    """Return what the last step's dense layers read, and the logits with any branch added."""
    *transformers, estimator = (step for _, step in list_steps(model))
    for transformer in transformers:
        X = transformer.transform(X)
    features, logits = run_dense_layers(view_unpatched(estimator), X)
    return features, logits + run_branch(estimator, features) if "branch_" in vars(
        estimator
    ) else logits


def run_branch(estimator: Any, features: Any) -> Floats:
    """Return what the estimator's branch adds to its logits, shaped (rows, outputs)."""
    branch = estimator.branch_
    if scalers := estimator.branch_scalers_:
        dtype = features.dtype if features.dtype.kind == "f" else np.float64
        branch = scale_branch(branch, scalers, dtype, is_sparse=hasattr(features, "tocsr"))
    return branch.compute_logit_offsets(features)
