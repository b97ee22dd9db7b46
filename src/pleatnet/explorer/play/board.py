"""The points that play starts from: a built-in shape, or a table of two columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.demos import load_demo
from pleatnet.errors import PleatnetError, TableError, format_list
from pleatnet.explorer.views.axes import compute_linear_axes
from pleatnet.messages import Advice, Message, Parameter
from pleatnet.tables import LabelledRows, parse_column
from pleatnet.utils.arrays import Floats

MAX_POINTS, MAX_LABELS = 5000, 9
# By the demo's name: how many points to draw, or 0 if its points are fixed.
SHAPES = {"moons": 100, "circles": 100, "spirals": 100, "xor": 60, "pinwheel": 90}
SHAPES |= dict.fromkeys(["example1", "example2"], 0)


@dataclass(frozen=True)
class Board:
    """Points as (x, y, label), where the label indexes the sorted `classes`.

    `axes` are those of the canvas. `csv_words` are the three column names and the classes, as
    a spreadsheet should get them.
    """

    title: str
    columns: list[str]
    target: str
    classes: list[str]
    points: list[tuple[float, float, int]]
    axes: list[list[float]]
    csv_words: list[str]


def create_blank_board() -> Board:
    """Return a board without points."""
    axes, words = [[-1.0, 1.0, 0.0]] * 2, ["x", "y", "label", "A", "B"]
    return Board("Your points", words[:2], words[2], words[3:], [], axes, words)


def create_shape_board(name: str) -> Board:
    """Return the board of one of `SHAPES`, with coordinates rounded as drawn ones are."""
    demo = load_demo(name, SHAPES[name] or None)
    return _create_board(demo.title, demo.X.round(3), demo.y, demo.columns, "label")


def create_table_board(rows: LabelledRows, title: str) -> Board:
    """Return a table's rows as points. Raises PleatnetError unless it has two numeric columns."""
    names = [str(name) for name in rows.features.columns]
    if len(names) != 2:
        remedy = (
            t"Leave the others out with {Parameter('drop')}."
            if len(names) > 2
            else t"Add a second one."
        )
        raise PleatnetError(
            t"Play needs two columns beside the label {rows.target!r}, and the table has "
            t"{format_list([repr(name) for name in names]) or 'none'}. {remedy}"
        )
    check_point_count(len(rows.labels))
    try:
        columns = [parse_column(rows.features[name]) for name in names]
    except TableError as error:  # Its optional advice, to read categories, does not apply here.
        parts = [part for part in Message(str(error)).parts if not isinstance(part, Advice)]
        raise TableError(Message(*parts)) from None
    for name, column in zip(names, columns, strict=True):
        if column.kind != "number" or not np.isfinite(column.values).all():
            raise PleatnetError(
                f"Play needs a number in every cell of {name!r}. Fill its gaps, or choose another."
            )
    X = np.column_stack([column.values for column in columns])
    return _create_board(title, X, rows.labels, names, rows.target)


def check_point_count(point_count: int) -> None:
    """Raise PleatnetError above `MAX_POINTS`, where rebuilding the nets would be too slow."""
    if point_count > MAX_POINTS:
        raise PleatnetError(
            f"Play takes at most {MAX_POINTS:,} points, and these are {point_count:,}. "
            "Use fewer, or fit them and explore the model."
        )


def _create_board(
    title: str, X: Floats, label_values: NDArray[Any], columns: list[str], target: str
) -> Board:
    labels = [str(label) for label in label_values.tolist()]
    classes = sorted(set(labels))
    if len(classes) > MAX_LABELS:
        raise PleatnetError(
            t"Play has at most {MAX_LABELS} labels, and {target!r} holds {len(classes):,}. "
            t"Keep the rows of some of them, or name another {Parameter('target')}."
        )
    if len(classes) == 1:
        classes = sorted([*classes, f"not {classes[0]}"])
    points = [
        (x, y, classes.index(label)) for (x, y), label in zip(X.tolist(), labels, strict=True)
    ]
    words = [*columns, target, *classes]
    return Board(title, columns, target, classes, points, compute_linear_axes(X).tolist(), words)
