"""Integer sequences in a header: the boundaries of an axis, and the values of an output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pleatnet.utils.c_source.constants import ConstantArray, ConstantPool

_WORD_BITS = 32


@dataclass(frozen=True)
class IntegerSequence:
    """A sequence whose element i is `minimum + step * multiples[i]`.

    An arithmetic progression has `multiples[i] == i`, and stores nothing. Otherwise `words` holds
    the multiples: their low 32 bits and, if any is wider, their high 32 bits.
    """

    minimum: int
    maximum: int
    step: int
    length: int
    words: tuple[ConstantArray, ...] = ()

    @classmethod
    def from_values(cls, values: Sequence[int], constants: ConstantPool, array_name: str) -> Self:
        """Describe `values`, which fit in int64, and add any arrays to `constants`."""
        minimum, maximum = min(values), max(values)
        step = math.gcd(*(value - minimum for value in values)) or 1
        multiples = np.array([(value - minimum) // step for value in values], np.uint64)
        if np.array_equal(multiples, np.arange(len(values))):
            return cls(minimum, maximum, step, len(values))
        high_words, low_words = np.divmod(multiples, 1 << _WORD_BITS)
        arrays = [constants.add_array(array_name, low_words)]
        if high_words.any():
            arrays.append(constants.add_array(f"{array_name}_high", high_words))
        return cls(minimum, maximum, step, len(values), tuple(filter(None, arrays)))

    @property
    def offset_type(self) -> str:
        """The unsigned C type that holds every element's difference from `minimum`."""
        return "uint64_t" if (self.maximum - self.minimum) >> _WORD_BITS else "uint32_t"

    @property
    def element_type(self) -> str:
        """The signed C type that holds every element."""
        return "int32_t" if self.minimum >= -(2**31) and self.maximum < 2**31 else "int64_t"

    def format_element_offset(self, index: str) -> str:
        """Return the C expression, of `offset_type`, for element `index` less `minimum`."""
        reads = [array.format_read(index) for array in self.words] or [index]
        multiple = f"({self.offset_type}){reads[0]}"
        if len(reads) > 1:
            multiple = f"({multiple} | (uint64_t){reads[1]} << {_WORD_BITS})"
        return f"{multiple} * {self.step}u" if self.step > 1 else multiple
