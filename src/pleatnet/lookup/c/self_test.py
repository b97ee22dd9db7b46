"""Rendering a C file that checks a compressed table's header on the target.

The file holds a sample of the table's entries with their answers, and two checksums: of the
program's bytes, and of the answers in a *sweep* of the cells. The sweep visits every cell if there
are few enough, and otherwise a pseudorandom sample. Its flash does not grow with the table.

A checksum starts at 0, and takes in each value as `checksum * multiplier + value`, modulo 2**32.
The multiplier is odd, so a change to any one value changes the checksum.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from pleatnet import __version__
from pleatnet.errors import PleatnetError
from pleatnet.lookup.c.header import CHECKSUM_MULTIPLIER, TEMPLATES
from pleatnet.lookup.compressed_table import CompressedTable
from pleatnet.lookup.decoder import decode_answers
from pleatnet.lookup.table import LookupTable
from pleatnet.lookup.verification import verify_program
from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.constants import ConstantPool

_MAX_ENUMERATED_CELLS = 1 << 24
_SAMPLED_CELLS = 1 << 16
_MAX_STORED_OFFSETS = 512
_CHUNK_CELLS = 1 << 18


def render_self_test(
    compressed: CompressedTable, table: LookupTable, header_name: str, name: str
) -> str:
    """Return the self-test of the header that has the prefix `name`.

    `header_name` is the header's path as the `#include` gives it. Raises PleatnetError unless
    `compressed` is proven on `table`, whose entries are the test's expectations.
    """
    text.check_prefix(name)
    if '"' in header_name or "??" in header_name or not header_name.isprintable():
        raise PleatnetError(
            f"C cannot include a file named {header_name!r}. Give the header a name without "
            "double quotes, `??` or control characters."
        )
    program, layout = compressed.program, compressed.program.layout
    verification = verify_program(
        program, compressed.axes, compressed.classes_, compressed.options.dont_care, table
    )
    if table.shape != layout.axis_sizes or not verification.holds:
        raise PleatnetError(
            "The compressed table does not match `table`, so a self-test would check the wrong "
            "answers. Give the table that was compressed."
        )

    entry_offsets = _sample_entries(table)
    constants = ConstantPool(f"{name}_0_test")
    is_exhaustive = table.cell_count <= _MAX_ENUMERATED_CELLS
    sweep = _enumerate_cells(table) if is_exhaustive else [_sample_cells(table.shape)]
    return TEMPLATES.get_template("self_test.c.jinja").render(
        name=name,
        version=__version__,
        header_name=header_name,
        table=table,
        constants=constants,
        first_inputs=constants.add_array("first_inputs", np.array(layout.first_inputs), np.int32),
        axis_sizes=constants.add_array("axis_sizes", np.array(layout.axis_sizes)),
        entry_offsets=constants.add_array("offsets", entry_offsets),
        entry_answers=constants.add_array("answers", decode_answers(program, entry_offsets)),
        entry_count=len(entry_offsets),
        is_exhaustive=is_exhaustive,
        sweep_length=table.cell_count if is_exhaustive else _SAMPLED_CELLS,
        sweep_checksum=_compute_checksum(decode_answers(program, cells) for cells in sweep),
        data_checksum=None
        if layout.as_branches
        else _compute_checksum([np.frombuffer(program.data, np.uint8)]),
        multiplier=f"{CHECKSUM_MULTIPLIER:#x}u",
    )


def _sample_entries(table: LookupTable) -> NDArray:
    """Return the offsets of evenly spread entries, shaped (entries, axes)."""
    sample_size = min(table.entry_count, _MAX_STORED_OFFSETS // len(table.axes))
    indices = np.linspace(0, table.entry_count - 1, sample_size).round().astype(np.int64)
    samples = []
    for offsets, _ in table.iterate_entries():
        samples.append(offsets[indices[(indices >= 0) & (indices < len(offsets))]])
        indices -= len(offsets)
    return np.concatenate(samples)


def _enumerate_cells(table: LookupTable) -> Iterator[NDArray]:
    """Yield the offsets of all cells in row-major order, in chunks shaped (cells, axes)."""
    for start in range(0, table.cell_count, _CHUNK_CELLS):
        indices = np.arange(start, min(start + _CHUNK_CELLS, table.cell_count))
        offsets = np.empty((len(indices), len(table.axes)), np.int32)
        for axis_index, size in reversed(list(enumerate(table.shape))):
            indices, offsets[:, axis_index] = np.divmod(indices, size)
        yield offsets


def _sample_cells(shape: tuple[int, ...]) -> NDArray:
    """Return the offsets that the C file derives by hashing a counter, shaped (cells, axes)."""
    hashes = np.arange(_SAMPLED_CELLS * len(shape), dtype=np.uint32) * CHECKSUM_MULTIPLIER
    hashes = (hashes ^ (hashes >> 16)) * CHECKSUM_MULTIPLIER
    hashes ^= hashes >> 16
    return (hashes.reshape(-1, len(shape)) % np.array(shape)).astype(np.int32)


def _compute_checksum(chunks: Iterable[NDArray]) -> int:
    """Return the checksum of the concatenated integer `chunks`."""
    checksum = 0
    for values in chunks:
        factors = np.full(len(values), CHECKSUM_MULTIPLIER, np.uint32)
        powers = np.cumulative_prod(factors, dtype=np.uint32, include_initial=True)
        terms = values[::-1].astype(np.uint32) * powers[:-1]
        checksum = (checksum * int(powers[-1]) + int(terms.sum(dtype=np.uint32))) % 2**32
    return checksum
