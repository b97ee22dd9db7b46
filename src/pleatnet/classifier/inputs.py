"""Validating the caller's rows and labels, and converting them to a matrix and class indices."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.validation import validate_data

from pleatnet.errors import PleatnetError, format_list
from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.column_values import order_by_columns
from pleatnet.utils.limits import MAX_CLASSES

if TYPE_CHECKING:
    from pleatnet.tables import Schema

_FLOAT_DTYPES = np.float64, np.float32
# Maps a pattern in an error of scikit-learn or numpy to a template that describes the cell.
_NON_NUMERIC_ERRORS = {
    r"convert string to float: (?:np\.str_\()?(.*['\"])": r"strings, such as \1",
    r"X contains NaN|not 'NAType'": "NaN or a missing value",
    r"DateTime64|not '(datetime\.\w+|Timestamp|NaTType)'": "dates",
}


def validate_input(estimator: Any, *data: Any, **checks: Any) -> Any:
    """Run scikit-learn's checks, which its global settings could otherwise turn off."""
    with config_context(assume_finite=False, array_api_dispatch=False), _suggest_encoder_on_error():
        return validate_data(estimator, *data, **checks)


def validate_prediction_input(estimator: Any, X: Any, require_finite: bool) -> Floats:
    """Return `X` as a float matrix with the columns that `estimator` was fitted on.

    An array that is already one skips scikit-learn's checks, which take longer than one prediction.
    """
    is_float_matrix = type(X) is np.ndarray and X.dtype in _FLOAT_DTYPES and X.ndim == 2
    has_valid_shape = is_float_matrix and len(X) > 0 and X.shape[1] == estimator.n_features_in_
    if has_valid_shape and not require_finite and not hasattr(estimator, "feature_names_in_"):
        return X
    return validate_input(
        estimator, X, reset=False, dtype=_FLOAT_DTYPES, ensure_all_finite=require_finite
    )


@np.errstate(all="ignore")
def check_finite_matrix(matrix: NDArray) -> None:
    """Raise ValueError for NaN or infinity, whatever scikit-learn's global settings."""
    if np.isfinite(matrix.sum()):
        return
    with config_context(assume_finite=False, array_api_dispatch=False), _suggest_encoder_on_error():
        assert_all_finite(matrix, input_name="X")


@contextmanager
def _suggest_encoder_on_error() -> Iterator[None]:
    """Replace scikit-learn's errors for text, dates and missing cells with one remedy."""
    try:
        yield
    except (ValueError, TypeError) as error:
        summary = str(error).partition("\n")[0]
        for pattern, content in _NON_NUMERIC_ERRORS.items():
            if match := re.search(pattern, summary):
                raise PleatnetError(
                    f"X contains {match.expand(content)}, and PleatClassifier takes only numbers. "
                    "To encode text, dates and missing cells, fit "
                    "make_pipeline(pleatnet.TableEncoder(), PleatClassifier())."
                ) from None
        raise


def order_by_inputs(value: Any, input_names: list[str] | None, parameter: str) -> Any:
    """Return `order_by_columns` for a parameter of the classifier, which may be in a pipeline."""
    remedy = (
        "Fit on a data frame, or pass an array. In a pipeline, call "
        'set_output(transform="pandas") before fit, so that its steps keep the names.'
    )
    return order_by_columns(value, input_names, parameter, remedy)


def convert_labels(y: Any) -> Any:
    """Convert pandas labels to numpy, because scikit-learn would cast nullable ones to float."""
    if not hasattr(y, "isna"):
        return y
    if (missing_rows := np.flatnonzero(np.asarray(y.isna()))).size:
        raise PleatnetError(
            f"y is missing (NaN) in rows {format_list(missing_rows.tolist())}; "
            "leave those rows out."
        )
    labels = np.asarray(y)
    return np.array(labels.tolist()) if _has_boxed_integers(labels) else labels


def _has_boxed_integers(labels: NDArray) -> bool:
    return labels.dtype == object and all(
        isinstance(label, int | np.bool_) for label in labels.flat
    )


def find_classes(labels: NDArray) -> NDArray:
    """Return the sorted distinct labels. Raises unless there are from 2 to `MAX_CLASSES`."""
    classes = np.unique(labels)
    if len(classes) == 1:
        raise PleatnetError(
            f"Every row has the label {classes.tolist()[0]!r}: that is one class, "
            "and a classifier needs at least two."
        )
    if len(classes) > MAX_CLASSES:
        raise PleatnetError(
            f"There are {len(classes):,} classes and the limit is {MAX_CLASSES:,}; "
            "check the target, or merge its rare values."
        )
    return classes


def get_class_indices(y: ArrayLike, classes: NDArray) -> Ints:
    """Return each label's index in `classes`."""
    index_by_label = {label: code for code, label in enumerate(classes.tolist())}
    labels = column_or_1d(convert_labels(y)).tolist()
    if unknown := [repr(label) for label in dict.fromkeys(labels) if label not in index_by_label]:
        raise PleatnetError(
            f"The model has no class {format_list(unknown)}; "
            f"its classes are {format_list([repr(label) for label in index_by_label])}."
        )
    return np.array([index_by_label[label] for label in labels], int)


def apply_schema(X: Any, schema: Schema) -> Any:
    """Return the matrix that the nets read, whether `X` holds raw rows or is already encoded."""
    raw_names = schema.encoder.feature_names_in_.tolist()
    input_names = schema.encoder.get_feature_names_out().tolist()
    if hasattr(X, "columns"):
        is_encoded = list(X.columns) == input_names and not set(input_names) <= set(raw_names)
    else:
        matrix = np.asarray(X)
        is_encoded = matrix.dtype.kind in "biuf" and matrix.shape[1:] == (len(input_names),)
        # A schema without a target comes from a pipeline, where an ambiguous array is raw.
        is_encoded &= bool(schema.target) or len(raw_names) != len(input_names)
    return np.asarray(X) if is_encoded else schema.transform(X)
