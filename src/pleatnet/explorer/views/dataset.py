"""The labelled rows of a page or figure, validated and named as a model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, check_is_fitted

from pleatnet.classifier import PleatClassifier, unwrap_pipeline
from pleatnet.errors import PleatnetError, format_list
from pleatnet.explorer.views.axes import compute_deviation
from pleatnet.network import Imported, Network, import_model, is_importable
from pleatnet.training.sampling import sample_stratified_rows
from pleatnet.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from pleatnet.tables import Schema, TableEncoder

Model = PleatClassifier | Imported


@dataclass(frozen=True)
class Dataset:
    """Checked rows: `X` is (rows, columns), and `codes` indexes `classes`.

    `cells` is the table that `schema` made `X` from, if it is known.
    """

    X: Floats
    codes: Ints
    classes: list[Any]
    columns: list[str]
    weights: Floats | None = None
    schema: Schema | None = None
    cells: Any = None

    @cached_property
    def encoder(self) -> TableEncoder:
        from pleatnet.tables import Schema  # pandas is slow to import.

        return (self.schema or Schema.from_numeric_columns(self.columns, "")).encoder

    @property
    def labels(self) -> ArrayLike:
        return np.asarray(self.classes)[self.codes]

    def sample_indices(self, max_count: int) -> Ints:
        """Return at most `max_count` random row indices, ascending, including rare classes."""
        return np.sort(
            sample_stratified_rows(
                self.codes, max_count, np.random.default_rng(0), balanced_fraction=0.05
            )
        )


def compute_input_spreads(encoder: TableEncoder, X: Floats) -> Floats:
    """Return the standard deviation of each numeric input, and 0 for categories and flags."""
    spread, input_index = np.zeros(X.shape[1]), 0
    for column in encoder.columns_:
        if column.kind == "number" and not np.isin(X[:, input_index], (0, 1)).all():
            spread[input_index] = compute_deviation(X[:, input_index])
        input_index += len(column.output_names)
    return spread


def to_drawable_model(source_model: Any) -> Model:
    """Return `source_model` as a fitted classifier or an imported net, or raise PleatnetError."""
    model = unwrap_pipeline(source_model)
    if isinstance(model, PleatClassifier):
        check_is_fitted(model)
        return model
    if isinstance(model, Network | Imported) or is_importable(model):
        return import_model(model)
    raise PleatnetError(
        f"Cannot draw a {type(model).__name__}. Pass a fitted PleatClassifier, a Network, a ReLU "
        "MLPClassifier, a torch Sequential or the path of an ONNX file."
    )


def build_dataset(
    model: Model, X: Any, y: ArrayLike, feature_names: Sequence[str] | None = None
) -> Dataset:
    """Check the rows, and name their columns and classes as the model does."""
    names = get_input_names(model)
    if isinstance(model, Imported):
        rows = model.extract_features(X)
        model = replace(model, classes=model.classes or _infer_classes(y, model.network))
        codes, classes = model.encode_labels(y), list(model.classes or ())
    else:
        rows = model.encode_rows(X) if model.schema_ else X
        codes, classes = model.encode_labels(y), model.classes_.tolist()
    try:
        matrix = check_array(rows, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PleatnetError(f"X must be a table of finite numbers: {error}") from error
    if len(codes) != len(matrix):
        raise PleatnetError(f"X has {len(matrix)} rows but y has {len(codes)}. Give one per row.")
    if hasattr(X, "columns") and (rows is X or not names):
        fitted_names, names = names, [str(name) for name in X.columns]
        if unknown := [name for name in names if fitted_names and name not in fitted_names]:
            raise PleatnetError(
                f"The net was not fitted on {format_list(unknown)}. "
                "Pass the columns it was fitted on."
            )
    column_count = matrix.shape[1]
    if feature_names is not None:
        if len(feature_names) != column_count:
            raise PleatnetError(
                f"Give {column_count} feature names, one per column, not {len(feature_names)}."
            )
        names = [str(name) for name in feature_names]
    names = names or [f"x{column + 1}" for column in range(column_count)]
    return Dataset(matrix, codes, classes, names, schema=getattr(model, "schema_", None))


def get_input_names(model: Model) -> list[str] | None:
    return model.feature_names if isinstance(model, Imported) else model.input_names()


def _infer_classes(y: ArrayLike, network: Network) -> list[Any]:
    """Name the outputs of a net that has no classes: by y's labels in order, or by position."""
    try:
        class_count, labels = max(2, network.n_outputs), np.unique(np.asarray(y)).tolist()
    except TypeError:
        raise PleatnetError("y has gaps, or mixes kinds. Give each row a label.") from None
    if len(labels) == class_count:
        return labels
    if set(labels) <= set(range(class_count)):
        return list(range(class_count))
    raise PleatnetError(
        f"This net tells {'two' if class_count == 2 else class_count} classes apart, but y holds "
        f"{format_list(labels)}. Pass its labels, which are matched to its outputs in sorted order."
    )
