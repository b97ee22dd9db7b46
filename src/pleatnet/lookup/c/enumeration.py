"""The C enum of a column's text values."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.text import Identifier


@dataclass(frozen=True)
class Enumeration:
    """An enum whose enumerators count from 0. Identifiers lack the header's prefix."""

    tag: Identifier
    other: Identifier  # The enumerator -1, for text that is not in the table.
    enumerators: list[tuple[Identifier, str]]  # With each one's text.

    @classmethod
    def from_texts(cls, stem: str, texts: list[str], role: str, scope: Counter[str]) -> Self:
        """Add the identifiers to `scope`. `role` tells apart two columns that have one `stem`."""

        def create_identifier(preferred: str, value: str | None = None) -> Identifier:
            return Identifier(preferred, repr((role, stem, value)), scope)

        enumerators = [
            (create_identifier(f"{stem}_{text.format_identifier(value)}", value), value)
            for value in texts
        ]
        # A listed value "other" keeps its plain name.
        is_other_listed = any(name.preferred == f"{stem}_other" for name, _ in enumerators)
        other = create_identifier(f"{stem}_unlisted" if is_other_listed else f"{stem}_other")
        return cls(create_identifier(stem), other, enumerators)
