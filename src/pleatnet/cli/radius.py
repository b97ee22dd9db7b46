"""Convert the values of `--radius` to one radius per input of a net."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError
from pleatnet.explorer.views import compute_deviation, compute_input_spreads
from pleatnet.network import Imported
from pleatnet.tables import Schema, TableEncoder, find_column
from pleatnet.utils.arrays import Floats


def parse_radius(text: str) -> tuple[str, float, bool]:
    """Return the column name or "", the amount, and whether it is in standard deviations.

    For example, "mass=0.5" gives ("mass", 0.5, False), and "1%" gives ("", 0.01, True).
    """
    column, _, value = text.strip().rpartition("=")
    try:
        amount = float(value.removesuffix("%"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise PleatnetError(
            "--radius takes COLUMN=VALUE, such as mass=0.5, or a percentage of each numeric "
            f"column's standard deviation, such as 1%. It must be finite and >= 0, got {text!r}."
        )
    return (column, amount / 100, True) if value.endswith("%") else (column, amount, False)


def compute_input_radii(radius_options: list[str], encoder: TableEncoder, X: Floats) -> Floats:
    """Return each input's radius, (n_inputs,), in the units of `X`, (n_rows, n_inputs).

    `X` is the output of `encoder`. A value in `radius_options` without a column name applies to
    every numeric column that varies and is not a flag. A value with a name overrides it.
    """
    radius = np.zeros(X.shape[1])
    for column, amount, is_relative in sorted(
        map(parse_radius, radius_options), key=lambda parsed: bool(parsed[0])
    ):
        input_indices = (
            [_find_input_index(column, encoder)]
            if column
            else np.flatnonzero(compute_input_spreads(encoder, X))
        )
        if amount and not len(input_indices):
            raise PleatnetError(
                "--radius needs a numeric column that varies, and the table has only constants, "
                "categories and flags. Omit --radius, or name a column as COLUMN=VALUE."
            )
        radius[input_indices] = (
            amount * compute_deviation(X[:, input_indices]) if is_relative else amount
        )
    return radius


def compute_patch_radius(
    radius_options: list[str], net: Imported, columns: list[str], X: Any, X_keep: Any
) -> Any:
    """Return the `radius` argument of `patch`: None, "auto", or an array (n_features,).

    Unlike in `compute_input_radii`, a plain number applies to every feature, even a constant one.
    Percentages refer to the standard deviation over the rows of both `X` and `X_keep`.
    """
    if not radius_options or "auto" in radius_options:
        # `patch` rejects "auto" that is combined with other values.
        return ", ".join(radius_options) or None
    names = replace(net, feature_names=columns).names
    plain_values = [text for text in radius_options if "=" not in text and "%" not in text]
    expanded_options = [f"{name}={value}" for value in plain_values for name in names]
    expanded_options += [text for text in radius_options if text not in plain_values]
    features = np.vstack([net.extract_features(X), net.extract_features(X_keep, "keep")])
    return compute_input_radii(
        expanded_options, Schema.from_numeric_columns(names, "").encoder, features
    )


def _find_input_index(column_name: str, encoder: TableEncoder) -> int:
    """Return the index of the input that holds the number or date column `column_name`."""
    names = [column.name for column in encoder.columns_]
    if column_name.strip().lstrip("+-").isdecimal() and column_name.strip() not in names:
        raise PleatnetError(
            f"--radius takes a name, such as {names[0]!r}, not a position; got {column_name!r}."
        )
    column_index = names.index(find_column(names, column_name))
    column = encoder.columns_[column_index]
    if column.kind not in ("number", "date"):
        read_as = f"{column.name!r} was read as: {column.describe()}"
        raise PleatnetError(f"--radius is for numbers and dates, and {read_as}.")
    return sum(len(preceding.output_names) for preceding in encoder.columns_[:column_index])
