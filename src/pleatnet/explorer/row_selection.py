"""Select the rows that a page includes, and describe their cells as the user wrote them."""

from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from pleatnet.errors import PleatnetError
from pleatnet.explorer.evaluation import Evaluation
from pleatnet.explorer.page import compress_payload
from pleatnet.explorer.views.dataset import Dataset
from pleatnet.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from pleatnet.tables import ColumnEncoding

_MIN_ROWS, _MAX_ROWS, _MAX_ADDED_ROWS = 50, 3000, 20_000
# Drawing more added rows than this fraction of the sample would misrepresent the table.
_MAX_DRAWN_ADDED_FRACTION = 0.05
_MAX_ROW_BYTES = 3.5e6
_MAX_MULTIPLICATIONS = 2e8


def describe_cells(dataset: Dataset, rows: Ints) -> list[dict[str, Any]] | None:
    """Describe the cells of `rows` in each column that the net reads.

    Returns None if the original table is unknown, or lacks one of those columns.
    """
    from pleatnet.tables import match_names, to_table  # pandas is slow to import.

    if dataset.cells is None:
        return None
    frame, rules = (
        to_table(dataset.cells).frame,
        [r for r in dataset.encoder.columns_ if r.output_names],
    )
    if len(frame) != len(dataset.X):
        raise PleatnetError(f"cells has {len(frame)} rows but X has {len(dataset.X)}.")
    columns, end = [], 0
    for rule, column_index in zip(
        rules, match_names([r.name for r in rules], [*frame]), strict=True
    ):
        if column_index is None:
            return None
        start, end = end, end + len(rule.output_names)
        texts = _format_cells(frame.iloc[rows, column_index], rule, dataset.X[rows, start:end])
        unit = f"({rule.describe()})" if rule.kind == "date" else ""
        columns.append({"name": rule.name, "from": start, "to": end, "unit": unit, "texts": texts})
    return columns


def select_rows(
    dataset: Dataset, models: list[Evaluation], required_indices: Ints
) -> tuple[Ints, Ints]:
    """Return the indices of the rows that a page includes, and of those drawn only on request.

    It includes a sample that keeps it small and quick, `required_indices`, and the notable rows of
    each model's `groups`.
    """
    probe_indices = np.arange(0, len(dataset.X), max(1, len(dataset.X) // 40))
    bytes_per_row = len(
        compress_payload([dataset.X[probe_indices], describe_cells(dataset, probe_indices)])
    ) / len(probe_indices)
    max_parameter_count = max(net.network.n_parameters for model in models for net in model.nets)
    max_row_count = int(
        max(
            _MIN_ROWS,
            min(_MAX_ROW_BYTES / bytes_per_row, _MAX_MULTIPLICATIONS / max_parameter_count),
        )
    )
    sample = np.union1d(dataset.sample_indices(min(max_row_count, _MAX_ROWS)), required_indices)
    groups = (rows.tolist() for model in models for rows in model.groups.values())
    notable = np.fromiter(dict.fromkeys(chain(*groups)), np.intp)
    added = notable[~np.isin(notable, sample)][: min(max_row_count, _MAX_ADDED_ROWS)]
    included_indices = np.union1d(sample, added)
    draws_all = len(included_indices) <= (1 + _MAX_DRAWN_ADDED_FRACTION) * len(sample)
    return included_indices, added[:0] if draws_all else added


def _format_cells(cells: Any, rule: ColumnEncoding, inputs: Floats) -> list[str | None]:
    """Return each cell as written: "" for a blank, and None if the net ignores the text.

    Text is copied only if it spells a value that the net reads, or a missing value. So a name in a
    column that was left out, or a value too rare for an input of its own, cannot reach the page.
    """
    from pleatnet.tables.cells import BOOLEANS, MISSING_VALUE, normalize_cell, to_trimmed_strings

    def format_cell(text: str, row_inputs: Floats) -> str | None:
        key = normalize_cell(text)
        if key in MISSING_VALUE:
            return text
        if rule.n_missing and row_inputs[-1] == 1:
            return None
        if rule.kind in ("number", "date") or (rule.kind == "boolean" and key in BOOLEANS):
            return text
        index = row_inputs[0]
        if rule.kind == "category":
            category_count = len(rule.categories)
            index = row_inputs[:category_count] @ np.arange(1, category_count + 1) - 1
        if rule.kind not in ("category", "rank") or not 0 <= index < len(rule.categories):
            return None
        category = rule.categories[int(index)]
        return text if normalize_cell(category) == key else category

    return list(map(format_cell, to_trimmed_strings(cells).to_pylist(), inputs, strict=True))
