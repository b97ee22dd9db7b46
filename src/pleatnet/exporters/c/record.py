"""The C struct of raw values: one member per table column, and one enum per categorical column."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from pleatnet.classifier import PleatClassifier
from pleatnet.tables import ColumnEncoding, Schema
from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.text import Identifier

_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class StructMember:
    """One column's struct member, and its conversion to the inputs from `input_index` onwards."""

    name: Identifier
    type: str | Identifier  # For a category, the tag of its enum.
    description: str
    input_index: int
    flag_index: int  # The column's last input, which is 1 where `flag` is set.
    flag: Identifier | None = None  # The member, or enumerator, that marks a missing value.
    fill_value: str = ""  # The C literal that replaces a missing value.
    origin: str = ""  # The C literal that is subtracted from the value; empty for none.
    limits: tuple[str, str] | None = None  # Inclusive bounds, if the type is wider than an input.
    # Enumerators and their descriptions.
    levels: list[tuple[Identifier, str]] = field(default_factory=list)
    is_ranked: bool = False  # Whether the categories become one rank input, not one-hot inputs.


class RowStruct:
    """The struct's members: one for each named column that produces inputs.

    `prefix` starts every identifier of the header. `scope` counts the header's identifiers, without
    that prefix; the enum tags and enumerators are added to it.
    """

    def __init__(self, clf: PleatClassifier, prefix: str, scope: Counter[str]) -> None:
        self._ranges = clf.heads_[0].ranges
        self._precision = clf.heads_[0].network.precision
        self.input_type = f"{prefix}_{'real' if self._ranges is None else 'input'}"
        self._header_scope = scope
        self._member_scope = Counter[str]()
        schema = clf.schema_ or Schema.from_numeric_columns(clf.input_names() or [], "")
        columns = [column for column in schema.encoder.columns_ if column.output_names]
        stem_scope = Counter[str]()
        stems = [
            Identifier(text.format_identifier_stem(column.name), column.name, stem_scope)
            for column in columns
        ]
        input_offsets = np.cumsum([0, *(len(column.output_names) for column in columns)]).tolist()
        self.members = list(
            map(self._build_member, columns, map(str, stems), input_offsets[:-1], strict=True)
        )

    def _build_member(self, column: ColumnEncoding, stem: str, input_index: int) -> StructMember:
        """Return the member for `column`, whose identifiers start with `stem`."""
        # The scale is in the name so that a refit which changes it breaks callers at compile time.
        scale = 10 ** (column.decimals or 0)
        name = f"{stem}_x{scale}" if scale > 1 else stem + "_" * (stem in text.RESERVED)
        if column.kind == "identifier":  # The net reads only whether the identifier is missing.
            name = f"{stem}_is_missing"
        elif column.values:
            name = f"{stem}_index"
        member_name = Identifier(name, column.name, self._member_scope)
        last_input_index = input_index + len(column.output_names) - 1
        member = StructMember(member_name, "bool", repr(column.name), input_index, last_input_index)
        if column.kind in ("category", "rank"):
            return self._to_enum_member(column, stem, member)
        if column.values:
            return replace(member, type=self.input_type, description=column.describe_outputs()[0])
        if column.kind in ("number", "date"):
            member = self._to_numeric_member(column, member)
        if column.n_missing and column.kind != "identifier":
            inputs = np.zeros((1, len(column.output_names)))
            column.write_outputs(np.array([np.nan]), inputs)
            fill_value = inputs[0, :1].astype(self._precision if self._ranges is None else np.int64)
            flag = Identifier(f"{stem}_is_missing", column.name, self._member_scope)
            member = replace(
                member, flag=flag, fill_value=text.format_number_literals(fill_value).strip()
            )
        return replace(member, description=member.description + f", times {scale}" * (scale > 1))

    def _to_enum_member(
        self, column: ColumnEncoding, stem: str, member: StructMember
    ) -> StructMember:
        """Return `member` with an enum of "other", each category and, if needed, "missing"."""

        def build_enumerator(suffix: str, description: str) -> tuple[Identifier, str]:
            return Identifier(
                f"{stem}_{suffix}", column.name + description, self._header_scope
            ), description

        levels = [build_enumerator("other", "any value that is not listed")]
        levels += [
            build_enumerator(text.format_identifier(value), repr(value))
            for value in column.categories
        ]
        flag = build_enumerator("missing", "")[0] if column.n_missing else None
        tag = Identifier(stem, column.name, self._header_scope)
        return replace(member, type=tag, levels=levels, flag=flag, is_ranked=column.kind == "rank")

    def _to_numeric_member(self, column: ColumnEncoding, member: StructMember) -> StructMember:
        """Return `member` with the C type, origin and limits of a number or date column.

        A column with an origin gets a type wide enough for its raw values, so that the header can
        subtract the origin exactly. If no C type is wide enough, the description tells the
        caller to subtract it.
        """
        description = member.description + f", in {column.unit}" * bool(column.unit)
        if column.kind == "date":
            description += (
                f", in {'days' if column.step == _SECONDS_PER_DAY else 'seconds'} since 1970 UTC"
            )
        origin = int(column.origin) // int(column.step) * 10 ** (column.decimals or 0)
        if column.kind == "date" and column.step != _SECONDS_PER_DAY and self._ranges is None:
            return replace(member, type="double", description=description, origin=f"({origin}LL)")
        if not origin:
            return replace(member, type=self.input_type, description=description)
        min_input, max_input = (
            (-(2**53), 2**53) if self._ranges is None else self._ranges[member.input_index].tolist()
        )
        if not -(2**63) < origin < 2**64:
            return replace(
                member, type=self.input_type, description=f"{description}, less {origin}"
            )
        dtype_name, suffix = ("uint64", "ULL") if origin >= 2**63 else ("int64", "LL")
        if column.step == _SECONDS_PER_DAY:
            dtype_name = "int32"
            suffix = "L"
            min_input = max(min_input, -(2**30))
            max_input = min(max_input, 2**30)
        type_info = np.iinfo(dtype_name)
        min_value = max(origin + min_input, type_info.min + 1)
        max_value = min(origin + max_input, type_info.max - 1)
        limits = (f"{min_value}{suffix}", f"{max_value}{suffix}")
        literal = f"({origin}{suffix})"
        return replace(
            member, type=f"{dtype_name}_t", description=description, origin=literal, limits=limits
        )
