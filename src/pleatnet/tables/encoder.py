"""The scikit-learn transformer from a table to the matrix that a net takes."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from pleatnet.errors import ConflictWarning, TableError, format_list
from pleatnet.messages import Advice, Message, Parameter
from pleatnet.tables.cells import (
    UNSEEN,
    Notation,
    ParsedColumn,
    emit_table_warning,
    find_group_differences,
)
from pleatnet.tables.columns import is_identifier_name, parse_column, parse_text
from pleatnet.tables.limits import MAX_NUMBERS, check_limit
from pleatnet.tables.names import make_unique_names, match_names, suggest_names
from pleatnet.tables.notation import get_notation, infer_notation
from pleatnet.tables.rules import ColumnEncoding, learn_encoding, learn_text_encoding
from pleatnet.tables.table import to_table
from pleatnet.utils.arrays import Floats

_ROWS_PER_BLOCK = 8192


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn numbers, booleans, dates, text and missing cells into a float64 matrix.

    Numbers pass unchanged and in order. No row is lost: a missing value gets the column's
    median and a flag, and a category that `fit` did not see gets zeros. Rare values are pooled
    and spellings merged only where that joins no rows of different labels; without `y`, no rows.

    Parameters
    ----------
    keep_identifiers : bool, default=False
        Keep row numbers, names and unique timestamps even if the table has other columns.
    whole_numbers : bool, default=False
        Multiply each column by the least power of ten that makes it whole, for int32.
    """

    columns_: list[ColumnEncoding]  # The rule for each column that `fit` was given.

    def __init__(self, keep_identifiers: bool = False, whole_numbers: bool = False) -> None:
        self.keep_identifiers = keep_identifiers
        self.whole_numbers = whole_numbers

    @classmethod
    def from_columns(cls, columns: Sequence[ColumnEncoding]) -> Self:
        """Return a fitted encoder that applies the encodings `columns`."""
        encoder = cls(whole_numbers=any(column.decimals is not None for column in columns))
        encoder.columns_ = list(columns)
        return encoder

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return np.array([column.name for column in self.columns_], dtype=object)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose each column's encoding. `X` is a frame, a `Table` or a matrix."""
        self._fit_encodings(to_table(X).frame, y)
        return self

    def fit_encode(self, X: Any, y: Any = None) -> Floats:
        """Fit, and return the matrix (rows, inputs), parsing each column only once."""
        return self._assemble_matrix(self._fit_encodings(to_table(X).frame, y))

    def encode(self, X: Any) -> Floats:
        """Return the matrix (rows, inputs). Columns are matched by name, and others are ignored."""
        check_is_fitted(self)
        table, expected_names = to_table(X), list(self.feature_names_in_)
        if not table.has_header and table.frame.shape[1] != len(expected_names):
            problem = f"X has {table.frame.shape[1]} features, but TableEncoder is expecting"
            raise TableError(
                f"{problem} {len(expected_names)} features as input, or named columns."
            )
        names = list(table.frame.columns) if table.has_header else expected_names
        matched = zip(expected_names, match_names(expected_names, names), strict=True)
        column_indices = {name: index for name, index in matched if index is not None}
        used_rules = [rule for rule in self.columns_ if rule.output_names]
        if absent_names := [rule.name for rule in used_rules if rule.name not in column_indices]:
            unmatched_names = [
                names[index]
                for index in sorted(set(range(len(names))) - set(column_indices.values()))
            ]
            absent_list = format_list([*map(repr, absent_names)])
            hint = suggest_names(absent_names[0], names, among=unmatched_names)
            raise TableError(
                f"The table has no column {absent_list}, which the model needs. {hint}"
            )
        frame, columns = table.frame, [column for _, column in table.frame.items()]
        inferred = infer_notation(
            frame,
            [column_indices[rule.name] for rule in used_rules if rule.kind in ("number", "date")],
        )
        # Where the training columns disagreed on a notation, each keeps its own.
        decimal = None if {".", ","} <= {rule.decimal for rule in used_rules} else inferred.decimal
        day_first = (
            None if {True, False} <= {rule.day_first for rule in used_rules} else inferred.day_first
        )
        notation = get_notation(frame, Notation(decimal, day_first))
        return self._assemble_matrix(
            {
                rule.name: rule.parse_values(columns[column_indices[rule.name]], notation)
                for rule in used_rules
            }
        )

    # scikit-learn wraps these two names, so that `set_output` can make them return frames.
    transform, fit_transform = encode, fit_encode

    def mark_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the training `frame` with categorical dtypes, so that any sample parses alike."""
        marked = frame.copy(deep=False)
        for name in (rule.name for rule in self.columns_ if rule.kind in ("category", "rank")):
            if categories := parse_column(frame[name]).categories:
                marked[name] = pd.Categorical.from_codes(categories.codes, categories.spellings)
        return marked

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the name of each column of the matrix, based on `input_features` if given."""
        check_is_fitted(self)
        names = self.feature_names_in_ if input_features is None else input_features
        if len(names) != self.n_features_in_:
            raise TableError(f"input_features should have length equal to {self.n_features_in_}.")
        pairs = zip(names, self.columns_, strict=True)
        outputs = (
            f"{name}{out[len(rule.name) :]}" for name, rule in pairs for out in rule.output_names
        )
        return np.array(make_unique_names(outputs), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit_encodings(self, frame: pd.DataFrame, y: Any) -> dict[str, Floats]:
        """Set `columns_`, and return the values, shaped (rows,), of each column with outputs."""
        check_consistent_length(frame, None if y is None else np.asarray(y))
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:  # Arrow releases the GIL.
            columns = pool.map(parse_column, (column for _, column in frame.items()))
            parsed = dict(zip(frame.columns, columns, strict=True))
        for keep_identifiers in (self.keep_identifiers, True):
            rules = {
                name: learn_encoding(name, column, keep_identifiers)
                for name, column in parsed.items()
            }
            if any(rule.output_names or rule.n_rare for rule in rules.values()):
                break
        _prevent_new_conflicts(frame, parsed, rules, y)
        if not (used_names := [name for name, rule in rules.items() if rule.output_names]):
            raise TableError("The table has no column to learn from: all are constant or empty.")
        values = {name: rules[name].get_training_values(parsed[name]) for name in used_names}
        _warn_of_inferred_identifiers(list(rules.values()))
        if self.whole_numbers:
            rules |= {
                name: rules[name].with_integer_scaling(frame[name], values[name])
                for name in used_names
            }
        self.columns_ = list(rules.values())
        return values

    def _assemble_matrix(self, values: dict[str, Floats]) -> Floats:
        """Return the matrix (rows, inputs) for the parsed `values` of each column, by name."""
        used_rules = [rule for rule in self.columns_ if rule.output_names]
        ends = np.cumsum([len(rule.output_names) for rule in used_rules]).tolist()
        n_rows = len(values[used_rules[0].name])
        remedy = "Use fewer rows, or leave out the columns with the most categories."
        check_limit(n_rows * ends[-1], MAX_NUMBERS, "numbers once it is encoded", remedy)
        matrix = np.zeros((n_rows, ends[-1]))
        for first_row in range(0, n_rows, _ROWS_PER_BLOCK):  # A block of rows stays in the cache.
            rows = slice(first_row, first_row + _ROWS_PER_BLOCK)
            for rule, start, end in zip(used_rules, [0, *ends], ends, strict=False):
                rule.write_outputs(values[rule.name][rows], matrix[rows, start:end])
        return matrix


def _warn_of_inferred_identifiers(rules: list[ColumnEncoding]) -> None:
    """Issue one TableWarning for the identifiers that were detected by their values, not names."""
    inferred = [
        rule for rule in rules if rule.kind == "identifier" and not is_identifier_name(rule.name)
    ]
    if not inferred:
        return
    problem = f"Left out as identifiers: {format_list([repr(rule.name) for rule in inferred])}."
    if flagged_names := format_list([repr(rule.name) for rule in inferred if rule.output_names]):
        problem += f" The net still reads which cells of {flagged_names} are missing."
    advice = Advice(t" {Parameter('keep_identifiers', True)} keeps their values.")
    emit_table_warning(t"{problem}{advice}")


def _prevent_new_conflicts(
    frame: pd.DataFrame, parsed: dict[str, ParsedColumn], rules: dict[str, ColumnEncoding], y: Any
) -> None:
    """Refine the text encodings that would make rows with different labels equal.

    `parsed` and `rules` are updated in place. If `y` is None, every row has a label of its own.
    An excluded identifier stays excluded; one ConflictWarning names them all if `y` was passed.
    """
    if not (lossy_names := [name for name, rule in rules.items() if rule.is_lossy]):
        return
    values = {
        name: rule.get_training_values(parsed[name])
        for name, rule in rules.items()
        if rule.output_names or rule.n_rare
    }
    groups = pd.util.hash_pandas_object(pd.DataFrame(values) + 0.0, index=False).to_numpy()
    labels = pd.Series(range(len(frame)) if y is None else np.reshape(y, (len(frame), -1))[:, 0])
    rows = np.flatnonzero(labels.groupby(groups).transform("nunique") > 1)
    varies = find_group_differences(frame[lossy_names].iloc[rows], groups[rows]).loc[groups[rows]]
    identifier_names = []
    for name in varies.columns[varies.any()]:
        conflicting_rows = rows[varies[name].to_numpy()]
        if rules[name].kind != "identifier":
            # Rows that were read as one value, yet differ, need one category per spelling.
            by_value = [
                groups[conflicting_rows],
                np.nan_to_num(parsed[name].values[conflicting_rows], nan=-1),
            ]
            if find_group_differences(frame[[name]].iloc[conflicting_rows], by_value)[name].any():
                parsed[name] = parse_text(frame[name], verbatim=True)
            encoded_rows = np.flatnonzero(values[name] != UNSEEN)
            rules[name] = learn_text_encoding(
                name, parsed[name], np.append(conflicting_rows, encoded_rows)
            )
        else:
            identifier_names.append(repr(name))
    if identifier_names and y is not None:
        problem = f"Rows of different labels are equal without {format_list(identifier_names)}."
        advice = Advice(t" {Parameter('keep_identifiers', True)} keeps identifiers as inputs.")
        warnings.warn(Message(problem, advice), ConflictWarning, 4)
