"""`CompressedTable`: a program, with the axes and labels that give its answers a meaning."""

import base64
import math
from collections.abc import Iterable, Mapping
from copy import replace
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup import serialisation
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.cost import Cost
from pleatnet.lookup.program import Program
from pleatnet.lookup.queries import find_query_offsets
from pleatnet.lookup.reading_record import ReadingRecord
from pleatnet.lookup.serialisation import Json
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.arrays import Ints

if TYPE_CHECKING:
    from pleatnet.lookup.verification import TableVerification

# More would take a saved model past 2 kB of overhead.
_MAX_ALTERNATIVE_COSTS = 12


@dataclass(frozen=True)
class CompressionOptions:
    """The arguments of `compress` that determine its result."""

    max_instructions: int | None = None
    dont_care: bool = False
    effort: float = 1.0
    random_state: int | None = 0

    def to_dict(self) -> Json:
        limit, seed = self.max_instructions, self.random_state
        return {
            "max_instructions": None if limit is None else int(limit),
            "dont_care": bool(self.dont_care),
            "effort": float(self.effort),
            "random_state": None if seed is None else int(seed),
        }

    @classmethod
    def from_dict(cls, record: Json) -> Self:
        return cls(
            max_instructions=record["max_instructions"],
            dont_care=record["dont_care"],
            effort=record["effort"],
            random_state=record["random_state"],
        )


@dataclass(frozen=True, eq=False, repr=False)
class CompressedTable:
    """A lookup table in the form that its C header holds. `compress` returns one.

    Attributes
    ----------
    program : Program
        The bytes and the layout that determine every answer.
    axes : tuple of Axis
    output_names : tuple of str
    classes_ : array of shape (labels,)
        The labels, in the order of the header's indices. With several outputs it is a structured
        array, with a field for each.
    entry_count : int
    table_digest : str
        The SHA-256 of the table's content.
    options : CompressionOptions
    cost : Cost
        `constant_bytes`, `flash_bytes`, `instruction_count` and `stack_bytes` on a Cortex-M0.
    alternatives : list of CompressedTable
        The other results on the Pareto front of flash and instructions, fastest first. They are
        not saved, so the list is empty after `load`.
    alternative_costs : tuple of Cost
        The costs of up to 12 of the alternatives, fastest first. These are saved.
    interrupted : bool
        Whether Ctrl-C ended the search early.
    reading : ReadingRecord
        The options with which the table was read. `verify` reads with them again.
    """

    program: Program
    axes: tuple[Axis, ...]
    output_names: tuple[str, ...]
    classes_: NDArray
    entry_count: int
    table_digest: str
    options: CompressionOptions
    cost: Cost
    alternatives: list[CompressedTable] = field(default_factory=list)
    alternative_costs: tuple[Cost, ...] = ()
    interrupted: bool = False
    reading: ReadingRecord = field(default_factory=ReadingRecord)

    @classmethod
    def from_program(
        cls, program: Program, table: LookupTable, options: CompressionOptions, cost: Cost
    ) -> Self:
        """Attach the description of `table` to `program`. This does not verify the program."""
        return cls(
            program=program,
            axes=table.axes,
            output_names=table.output_names,
            classes_=table.classes,
            entry_count=table.entry_count,
            table_digest=table.digest,
            options=options,
            cost=cost,
        )

    def with_alternatives(self, alternatives: Iterable[CompressedTable]) -> CompressedTable:
        """Return a copy with these alternatives, each of which records the costs of the others."""
        ordered = sorted(alternatives, key=lambda other: other.cost.instruction_count)
        front: list[CompressedTable] = [self, *ordered]
        return replace(
            self,
            alternatives=[
                replace(other, alternative_costs=_select_costs(front, other)) for other in ordered
            ],
            alternative_costs=_select_costs(front, self),
        )

    def with_reading_options(self, source: Any, options: Mapping[str, Any]) -> CompressedTable:
        """Return a copy that records that its table was read from `source` with `options`."""
        reading = ReadingRecord.from_source(source, options)
        alternatives = [replace(other, reading=reading) for other in self.alternatives]
        return replace(self, reading=reading, alternatives=alternatives)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def cell_count(self) -> int:
        return math.prod(self.shape)

    @property
    def packed_table_bytes(self) -> int:
        """The size of a plain array that gives the same answers, in the fewest bits for a cell."""
        code_count = len(self.classes_) + self.program.layout.has_empty_code
        return -(-self.cell_count * (code_count - 1).bit_length() // 8)

    def predict_indices(self, X: Any) -> Ints:
        """Return what `NAME_predict` returns for each row: an index into `classes_`, or -1.

        `X` is as for `predict`.
        """
        from pleatnet.lookup.decoder import decode_answers

        return decode_answers(self.program, find_query_offsets(X, self.axes)).astype(np.int64)

    def predict(self, X: Any) -> NDArray:
        """Return the label of each row of `X`.

        Parameters
        ----------
        X : matrix or data frame of shape (rows, axes)
            A matrix holds the header's integer inputs, which for an array are its indices. A data
            frame holds values on the axes, in columns named after them, and each value selects the
            nearest cell.

        Returns
        -------
        array of shape (rows,)
            Where the header returns -1, the label is None, and the array then has dtype `object`.
            That is a row out of range, or a cell without an entry unless `dont_care` was set.
        """
        indices = self.predict_indices(X)
        if (indices >= 0).all():
            return self.classes_[indices]
        return np.append(self.classes_.astype(object), np.array([None]))[indices]

    def verify(self, table: Any, y: Any = None, **reading_options: Any) -> TableVerification:
        """Decode the program's bytes, and check its answer for every entry of `table`.

        Parameters
        ----------
        table : LookupTable, array, data frame or path
        y : array of shape (rows,), optional
            With it, `table` holds rows as `predict` takes them, and only those rows are checked.
        **reading_options
            As for `read_lookup_table`. They override the options with which the table was read
            for `compress`, and `missing` adds to them.

        Returns
        -------
        TableVerification
            Its `holds` is true if every entry gets an allowed label and, unless `dont_care` was
            set or `y` is given, every other cell gets -1.
        """
        from pleatnet.lookup.readers import to_lookup_table
        from pleatnet.lookup.row_verification import verify_rows
        from pleatnet.lookup.verification import verify_program

        if y is not None:
            if reading_options:
                raise TypeError(f"verify(X, y) takes no reading options, got {[*reading_options]}.")
            return verify_rows(self.program, self.axes, self.classes_, table, y)
        table = to_lookup_table(table, **self.reading.merge_options(table, reading_options))
        return verify_program(self.program, self.axes, self.classes_, self.options.dont_care, table)

    def to_dict(self, *, include_data: bool = True) -> Json:
        """Return everything but the alternatives as JSON values.

        The program's bytes are under "data", in base 64, unless `include_data` is false.
        """
        record = {
            "layout": serialisation.encode_layout(self.program.layout),
            "axes": [serialisation.encode_axis(axis) for axis in self.axes],
            "output_names": list(self.output_names),
            "classes": serialisation.encode_array(self.classes_),
            "entry_count": int(self.entry_count),
            "table_digest": self.table_digest,
            "options": self.options.to_dict(),
            "cost": serialisation.encode_cost(self.cost),
            "alternative_costs": list(map(serialisation.encode_cost, self.alternative_costs)),
            "interrupted": bool(self.interrupted),
            "reading": {"format": self.reading.source_format, "options": self.reading.options},
        }
        if include_data:
            record["data"] = base64.b64encode(self.program.data).decode()
        return record

    @classmethod
    def from_dict(cls, record: Json, data: bytes | None = None) -> Self:
        """Invert `to_dict`. `data` supplies the program's bytes if `record` has none.

        A malformed record raises KeyError, TypeError or ValueError.
        """
        layout = serialisation.decode_layout(record["layout"])
        axes = map(
            serialisation.decode_axis,
            record["axes"],
            layout.axis_sizes,
            layout.first_inputs,
            strict=True,
        )
        classes = serialisation.decode_array(record["classes"])
        if len(classes) != layout.label_count:
            raise ValueError(f"There are {len(classes)} labels for {layout.label_count} indices.")
        return cls(
            program=Program(layout, base64.b64decode(record["data"]) if data is None else data),
            axes=tuple(axes),
            output_names=tuple(record["output_names"]),
            classes_=classes,
            entry_count=int(record["entry_count"]),
            table_digest=str(record["table_digest"]),
            options=CompressionOptions.from_dict(record["options"]),
            cost=serialisation.decode_cost(record["cost"]),
            alternative_costs=tuple(map(serialisation.decode_cost, record["alternative_costs"])),
            interrupted=bool(record["interrupted"]),
            reading=ReadingRecord(record["reading"]["format"], dict(record["reading"]["options"])),
        )

    def __repr__(self) -> str:
        return (
            f"CompressedTable(shape={self.shape}, entry_count={self.entry_count}, "
            f"label_count={len(self.classes_)}, flash_bytes={self.cost.flash_bytes}, "
            f"instruction_count={self.cost.instruction_count})"
        )


def _select_costs(front: list[CompressedTable], excluded: CompressedTable) -> tuple[Cost, ...]:
    """Return evenly spread costs of `front` but `excluded`, with both ends, fastest first."""
    costs = [other.cost for other in front if other is not excluded]
    costs.sort(key=lambda cost: cost.instruction_count)
    indices = np.linspace(0, len(costs) - 1, min(len(costs), _MAX_ALTERNATIVE_COSTS))
    return tuple(costs[round(index)] for index in indices)
