"""Integer arrays, each stored in the fewest bits that its range of values needs."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleatnet.lookup.encoder.bits import pack_fields
from pleatnet.utils.arrays import Ints

_LOAD_BYTES = 4  # The header reads any code by loading this many bytes.


class Field(NamedTuple):
    """The array `minimum + step * codes`. Only the codes are stored, in `width` bits each."""

    codes: Ints
    width: int
    minimum: int = 0
    step: int = 1

    @classmethod
    def from_values(cls, values: ArrayLike, use_step: bool = True) -> Field:
        """Encode the flattened integer `values`. Without `use_step`, the step is 1."""
        integers = np.ravel(values).astype(np.int64)
        minimum = int(integers.min())
        step = max(1, int(np.gcd.reduce(integers - minimum))) if use_step else 1
        codes = (integers - minimum) // step
        return cls(codes, int(codes.max()).bit_length(), minimum, step)

    @property
    def n_bits(self) -> int:
        return len(self.codes) * self.width


def concatenate_fields(fields: Collection[Field]) -> NDArray[np.uint8]:
    """Return the codes of `fields` as one bit stream, padded so that every load is in bounds."""
    codes = np.concatenate([field.codes for field in fields])
    widths = np.repeat([field.width for field in fields], [len(field.codes) for field in fields])
    data = pack_fields(codes, widths) + bytes(_LOAD_BYTES - 1)
    return np.frombuffer(data.ljust(_LOAD_BYTES, b"\0"), np.uint8)
