"""Descriptions of conflicts in terms of the lines and columns of the user's table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pleatnet.errors import format_list
from pleatnet.tables import LabelledRows, TableEncoder
from pleatnet.utils.plurals import format_count

_MAX_EXAMPLES = 3


@dataclass(frozen=True)
class Conflict:
    """Rows with different labels that reach the net as the same inputs.

    Attributes
    ----------
    lines : list of int
        The rows' line numbers; for a data frame or a matrix, their positions from 1.
    labels : list of str
        The rows' labels.
    rounding : bool
        Whether their inputs are equal only up to rounding.
    left_out : list of str
        The columns in which they differ and that the net does not read.
    rewritten : list of str
        The columns that the net reads, and whose cells differ in spelling but encode equally.
    indices : list or None
        The rows' keys in the index of a data frame or a matrix; None for a file.
    """

    # These field names are keys of the JSON reports.
    lines: list[int]
    labels: list[str]
    rounding: bool
    left_out: list[str]
    rewritten: list[str]
    indices: list[Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the conflict in JSON types. Only a table without lines has the key `indices`."""
        fields = asdict(self)
        if indices := fields.pop("indices"):
            fields["indices"] = [convert_index_to_json(index) for index in indices]
        return fields

    @property
    def cause(self) -> str:
        """Why the net cannot distinguish the rows, as a clause that follows the word "rows"."""
        if self.left_out:
            suffix = ", and in rounding" * self.rounding
            return (
                f"that differ only in {_format_names(self.left_out)}, "
                f"which the net leaves out{suffix}"
            )
        if self.rounding:
            return "that are equal but for rounding"
        if self.rewritten:
            return f"that differ only in how {_format_names(self.rewritten)} is written"
        return "that are identical"


def convert_index_to_json(index: Any) -> int | str:
    """Return a key of a data frame's index unchanged if it is an integer, and otherwise as text."""
    return index if type(index) is int else str(index)


def explain_conflicts(
    groups: list[list[int]], rounded: list[list[int]], rows: LabelledRows, encoder: TableEncoder
) -> list[Conflict]:
    """Return a `Conflict` for each of `groups`, which are lists of indices into `rows`.

    `rounded` lists the groups whose inputs are equal only up to rounding.
    """
    input_columns = {
        column.name
        for column in encoder.columns_
        if column.output_names and column.kind != "identifier"
    }
    rounded_first_indices = {group[0] for group in rounded}
    return [
        Conflict(
            rows.lines[group].tolist(),
            rows.labels[group].astype(str).tolist(),
            group[0] in rounded_first_indices,
            [name for name in differing if name not in input_columns],
            [name for name in differing if name in input_columns],
        )
        for group, differing in zip(groups, rows.differences(groups), strict=True)
    ]


def describe_conflicts(conflicts: Sequence[Conflict]) -> list[str]:
    """Return one sentence for each cause, with the rows and labels of its first few conflicts."""
    by_cause: dict[str, list[Conflict]] = {}
    for conflict in conflicts:
        by_cause.setdefault(conflict.cause, []).append(conflict)
    sentences = []
    for cause, group in by_cause.items():
        examples = "; ".join(
            format_list(
                [
                    f"{row!r} ({label})"
                    for row, label in zip(
                        example.indices or example.lines, example.labels, strict=True
                    )
                ],
                max_items=4,
            )
            for example in group[:_MAX_EXAMPLES]
        )
        noun = "indices" if group[0].indices else "lines"
        sentences.append(
            f"{format_count(len(group), 'conflict')} of labels among rows {cause}: "
            f"{noun} {examples}{'; and more' * (len(group) > _MAX_EXAMPLES)}."
        )
    return sentences


def _format_names(names: list[str]) -> str:
    return format_list([repr(name) for name in names], max_items=4)
