"""Linear scalers: as steps of a chain, and as a change of coordinates for a branch."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from pleatnet.network.bump import Branch
from pleatnet.network.importers.rows import as_array
from pleatnet.network.importers.steps import Step
from pleatnet.utils.arrays import Ints

_MIN_RAMP_WIDTH = 1e-30  # Keeps a slope finite in float32.


def read_scaler(scaler: Any) -> Step | str:
    """Return a linear scaler as a step, or else the transformer's name."""
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

    kind = type(scaler)
    if kind not in (StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler):
        return kind.__name__
    if getattr(scaler, "clip", False) or not hasattr(scaler, "scale_"):
        return repr(scaler)
    if kind is MinMaxScaler:
        return Step("", scaler.scale_, scaler.min_)
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else None
    centre = getattr(scaler, "center_", centre)
    factor = 1.0 if scaler.scale_ is None else 1 / scaler.scale_.astype(float)
    return Step("", factor, 0.0 if centre is None else -factor * centre)


def select_columns(scaler: Any, columns: Ints) -> Any:
    """Return a copy of a linear scaler that transforms `columns`, in that order, as an array."""
    selected = copy.copy(scaler)
    state = vars(selected)
    state.pop("feature_names_in_", None)
    state.pop("_sklearn_output_config", None)
    state |= {
        name: value[columns]
        for name, value in state.items()
        if np.ndim(value) == 1 and name.endswith("_")
    }
    state["n_features_in_"] = len(columns)
    return selected


@np.errstate(all="ignore")
def scale_branch(branch: Branch, scalers: Sequence[Any], dtype: Any, is_sparse: bool) -> Branch:
    """Return the branch that reads scaled rows, given one that reads the unscaled rows.

    `scalers` have one column for each side. Both ends of each side go through the same operations
    as the rows, in the rows' `dtype`. Rounded arithmetic is monotonic, so a row within a side's
    start stays within it, and a row beyond its end stays beyond it, with no rounding error.
    """
    from scipy.sparse import csr_array
    from sklearn import config_context

    signs, starts = np.sign(branch.slopes.ravel()), branch.starts.ravel().astype(np.float64)
    ends = starts + 1 / np.where(signs, branch.slopes.ravel(), 1).astype(np.float64)
    if np.dtype(dtype).itemsize > branch.starts.itemsize:
        # The proof is of rows rounded to the branch's dtype: include all that round to an end.
        starts = (starts + np.nextafter(starts.astype(branch.starts.dtype), signs * np.inf)) / 2
        ends = (ends + np.nextafter(ends.astype(branch.starts.dtype), -signs * np.inf)) / 2
    limits = np.where(signs, [starts, ends], 0).astype(dtype)
    limits = csr_array(limits) if is_sparse else limits
    with config_context(transform_output="default", assume_finite=True):
        for scaler in scalers:
            limits = scaler.transform(limits)
    starts, ends = as_array(limits, np.float64)
    widths = np.fmax(signs * (ends - starts), np.abs(np.spacing(starts)) / 2)
    # Rounded up, so that the bump is exactly 0 at the end of the side.
    slopes = signs * (1 + 4 * np.finfo(np.float64).eps) / np.fmax(widths, _MIN_RAMP_WIDTH)
    shape = branch.columns.shape
    return branch._replace(starts=starts.reshape(shape), slopes=slopes.reshape(shape))
