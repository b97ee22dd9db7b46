"""A header's labels, as `templates/declarations.jinja` declares them."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.constants import ConstantArray, ConstantPool


@dataclass(frozen=True)
class LabelSet:
    """The labels' texts, their enumerators, and their copy in flash."""

    texts: list[str]
    identifiers: list[text.Identifier]
    size: int  # The bytes of the longest label, with its terminator.
    array: ConstantArray | None  # Shaped (labels * size,).

    @classmethod
    def from_texts(cls, texts: list[str], constants: ConstantPool, scope: Counter[str]) -> Self:
        """Add the labels' bytes to `constants`, and their enumerators to `scope`."""
        identifiers = [
            text.Identifier(f"class_{text.format_identifier(label)}", label, scope)
            for label in texts
        ]
        encoded = [text.encode_utf8(label) for label in texts]
        size = max(map(len, encoded)) + 1
        padded = np.array(encoded, f"S{size}").view(np.uint8)
        return cls(texts, identifiers, size, constants.add_array("label_text", padded, np.uint8))
