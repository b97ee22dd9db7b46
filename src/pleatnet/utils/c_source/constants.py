"""A header's constant arrays: their C types, and the expressions that read them from flash.

The macros in those expressions are defined by `templates/flash.jinja`.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pleatnet.utils.c_source import text

_INTEGER_DTYPES = ("uint8", "int8", "uint16", "int16", "int32", "uint32", "int64")
_READER_SUFFIXES = {1: "byte", 2: "word", 4: "dword"}  # By item size, as in avr-libc's pgm_read_*.
_MAX_OBJECT_BYTES = 32_767  # avr-gcc rejects a larger array.
_CHUNK_BYTES = 16_384
_VIRTUAL_ADDRESS_STEP = 1 << 24  # Exceeds every real AVR address, and every AVR's flash size.


def find_narrowest_dtype(values: ArrayLike, signed: bool = False) -> np.dtype:
    """Return the smallest integer dtype that holds all `values`; a signed one if `signed`."""
    array = np.asarray(values)
    min_value = array.min(initial=0)
    max_value = array.max(initial=0)
    infos = (np.iinfo(name) for name in _INTEGER_DTYPES if not signed or name[0] == "i")
    return next(info.dtype for info in infos if info.min <= min_value and max_value <= info.max)


def format_c_type(dtype: DTypeLike) -> str:
    """Return the C name of `dtype`, such as "float" or "uint8_t"."""
    name = np.dtype(dtype).name
    return {"float32": "float", "float64": "double"}.get(name, f"{name}_t")


def format_offset(dtype: DTypeLike, pointer: object, count: object) -> str:
    """Return the C expression for the flash pointer `count` elements after `pointer`."""
    return f"PLEATNET_OFFSET({format_c_type(dtype)}, {pointer}, {count})" if count else str(pointer)


def format_read(dtype: DTypeLike, pointer: object, index: object = 0) -> str:
    """Return the C expression for `pointer[index]`, where `pointer` is a flash pointer."""
    dtype = np.dtype(dtype)
    kind = format_c_type(dtype) if dtype.kind == "f" else _READER_SUFFIXES[dtype.itemsize]
    return f"PLEATNET_LOAD({kind}, {format_c_type(dtype)}, {format_offset(dtype, pointer, index)})"


@dataclass(frozen=True)
class ConstantArray:
    """One constant array. In a template it renders as a flash pointer to its first element."""

    name: str
    values: NDArray
    virtual_address: int  # Used only on AVR, and only if the array is split into chunks.

    def __str__(self) -> str:
        if self.values.nbytes > _MAX_OBJECT_BYTES:
            return f"PLEATNET_SPLIT_ADDRESS({self.name}, {self.virtual_address:#x})"
        return f"PLEATNET_ADDRESS({self.name})"

    @property
    def type_name(self) -> str:
        return format_c_type(self.values.dtype)

    @property
    def initializer(self) -> str:
        return text.format_number_literals(self.values)

    @property
    def chunks(self) -> list[ConstantArray]:
        """The parts in which AVR stores the array; empty if it fits in one object."""
        if self.values.nbytes <= _MAX_OBJECT_BYTES:
            return []
        values = self.values.ravel()
        length = _CHUNK_BYTES // self.values.itemsize
        return [
            ConstantArray(
                f"{self.name}_chunk_{index}",
                values[start : start + length],
                self.virtual_address + index * _CHUNK_BYTES,
            )
            for index, start in enumerate(range(0, len(values), length))
        ]

    def format_read(self, index: object) -> str:
        """Return the C expression for the element at the flat `index`."""
        return format_read(self.values.dtype, self, index)

    def format_offset(self, count: object) -> str:
        """Return the C expression for a flash pointer to the element at the flat index `count`."""
        return format_offset(self.values.dtype, self, count)


@dataclass
class ConstantPool:
    """The arrays of one header, in the order in which they are written."""

    prefix: str
    arrays: list[ConstantArray] = field(default_factory=list)

    def add_array(
        self, name: str, values: NDArray, dtype: DTypeLike | None = None
    ) -> ConstantArray | None:
        """Append `values` as `dtype`, by default the narrowest integer type, and return the array.

        Returns None if `values` is empty, because C has no empty arrays.
        """
        if not values.size:
            return None
        split_count = sum(array.values.nbytes > _MAX_OBJECT_BYTES for array in self.arrays)
        virtual_address = (split_count + 1) * _VIRTUAL_ADDRESS_STEP
        stored_values = values.astype(dtype or find_narrowest_dtype(values))
        self.arrays.append(ConstantArray(f"{self.prefix}_{name}", stored_values, virtual_address))
        return self.arrays[-1]

    @property
    def n_bytes(self) -> int:
        return sum(array.values.nbytes for array in self.arrays)
