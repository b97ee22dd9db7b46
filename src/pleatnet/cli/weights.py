"""Read row weights from the column that `--weight` names."""

from dataclasses import dataclass, replace

from pleatnet.errors import TableError
from pleatnet.messages import Parameter
from pleatnet.tables import LabelledRows, parse_column
from pleatnet.utils.arrays import Floats


@dataclass(frozen=True)
class WeightedRows(LabelledRows):
    """The rows that have a label and a positive weight, without the weight column."""

    weight_column: str | None = None
    weights: Floats | None = None  # (n_rows,); None if there is no weight column.
    zero_weight_count: int = 0  # The number of rows that were removed for having weight 0.


def extract_weights(rows: LabelledRows, column: str | None) -> WeightedRows:
    """Move `column` from the features of `rows` to the weights, and remove rows of weight 0.

    The column also leaves the raw cells, so it is never reported as distinguishing a conflict.
    """
    weighted = WeightedRows(**vars(rows), weight_column=column)
    if column is None:
        return weighted
    if column == rows.target:
        raise TableError(t"Column {column!r} is the target. Choose another {Parameter('weight')}.")
    parsed = parse_column(rows.all_features[column])
    if parsed.kind not in ("number", "boolean"):
        raise TableError(
            t"Column {column!r} does not hold numbers. Choose another {Parameter('weight')}."
        )
    if not (is_valid := parsed.values >= 0).all():
        raise TableError(
            f"The weight in {column!r} on line {rows.lines[is_valid.argmin()]} is missing or "
            "negative. Use a number >= 0; a weight of 0 excludes the row."
        )
    if not (is_positive := parsed.values > 0).any():
        raise TableError(t"Every weight in {column!r} is 0. Choose another {Parameter('weight')}.")
    return replace(
        weighted,
        features=rows.features.drop(columns=column, errors="ignore")[is_positive],
        all_features=rows.all_features.drop(columns=column)[is_positive],
        labels=rows.labels[is_positive],
        lines=rows.lines[is_positive],
        weights=parsed.values[is_positive],
        zero_weight_count=int((~is_positive).sum()),
    )
