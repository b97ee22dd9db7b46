"""Checking a program on labelled rows, which need not be a whole table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import PleatnetError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.decoder import decode_answers
from pleatnet.lookup.program import Program
from pleatnet.lookup.queries import find_query_offsets, split_query_columns
from pleatnet.lookup.verification import EntryFailure, TableVerification

_MAX_LISTED_FAILURES = 10


def verify_rows(
    program: Program, axes: Sequence[Axis], classes: NDArray, X: Any, y: Any
) -> TableVerification:
    """Check that each row of `X`, as `CompressedTable.predict` takes it, gets its label in `y`.

    With several outputs, `y` is a structured array or has shape (rows, outputs).
    """
    offsets, labels = find_query_offsets(X, axes), np.asarray(y).tolist()
    if np.ndim(y) == 0 or len(labels) != len(offsets):
        raise PleatnetError(
            f"X has {len(offsets):,} rows, and y has the shape {np.shape(y)}. "
            "Give one label for each row."
        )
    labels = [_to_hashable_label(label) for label in labels]
    index_by_label = {label: index for index, label in enumerate(classes.tolist())}
    answers = decode_answers(program, offsets)
    expected = np.array([index_by_label.get(label, -1) for label in labels], int)
    is_proven, is_in_range = (answers >= 0) & (answers == expected), (offsets >= 0).all(axis=1)
    columns = dict(zip((axis.name for axis in axes), split_query_columns(X, axes), strict=True))
    failures = [
        EntryFailure(
            {name: column.item(row) for name, column in columns.items()},
            classes.item(answers[row]) if answers[row] >= 0 else None,
            (labels[row],),
            bool(is_in_range[row]),
        )
        for row in np.flatnonzero(~is_proven)[:_MAX_LISTED_FAILURES]
    ]
    return TableVerification(
        entry_count=len(labels),
        proven_count=int(is_proven.sum()),
        out_of_range_count=int((~is_in_range).sum()),
        extra_cell_count=0,
        failures=tuple(failures),
    )


def _to_hashable_label(label: Any) -> Any:
    """Return a row of outputs as a tuple, or as a scalar if it has one element."""
    if not isinstance(label, list):
        return label
    return label[0] if len(label) == 1 else tuple(label)
