"""The data inside a compressed table's page.

The summary is always included. The program, the axes' values and the entries follow in that order,
each if it fits within the size limit, and a note explains each omission.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.explorer.page import compress_payload, deflate_bytes
from pleatnet.explorer.table.entries import CheckedEntries, check_entries, encode_entries
from pleatnet.lookup.c.cost_model import estimate_event_costs
from pleatnet.lookup.compressed_table import CompressedTable
from pleatnet.lookup.decoder import Survey, survey_program
from pleatnet.lookup.events import Event
from pleatnet.lookup.serialisation import encode_layout
from pleatnet.lookup.table import LookupTable
from pleatnet.lookup.verification import match_labels, verify_program

type Payload = dict[str, Any]

# In characters. The remainder of 5 MB is for the script, the style and the notes.
MAX_PAYLOAD_LENGTH = 4_700_000
_MAX_LABEL_LENGTH = 120
_MAX_AXIS_VALUE_COUNT = 1_000_000
_MAX_LISTED_FAILURES = 1000
_CENTRAL_ENTRY_SAMPLE_SIZE = 10_000
_DEFLATE_OVERHEAD = 1.03  # Deflating base64 does not fully recover its 6 bits a character.
_SIZE_REASON = "To keep this page under 5 MB"


def build_payload(
    compressed: CompressedTable, table: LookupTable | None, is_subset: bool = False
) -> Payload:
    """Return the page's data. With `is_subset`, `table` holds only some of the entries."""
    program = compressed.program
    event_costs = estimate_event_costs(program.layout)
    survey = survey_program(program, event_costs)
    payload: Payload = {
        "layout": encode_layout(program.layout),
        "eventCosts": {event.name: event_costs[event] for event in Event},
        "axes": [{"name": axis.name, "isText": axis.is_text} for axis in compressed.axes],
        "labels": _format_labels(compressed.classes_),
        "entryCount": compressed.entry_count,
        "options": compressed.options,
        "cost": compressed.cost,
        "alternativeCosts": compressed.alternative_costs,
        "packedBytes": str(compressed.packed_table_bytes),  # It may exceed 2**53.
        "byteCounts": _count_flash_bytes(compressed, survey),
        "testCount": survey.test_count,
        "netCount": survey.net_count,
        "initialCell": [size // 2 for size in compressed.shape],
        "failures": [],
        "notes": ["The search was interrupted, so a smaller result may exist."]
        * compressed.interrupted,
    }
    if table is not None:
        dont_care = compressed.options.dont_care or is_subset
        result = verify_program(
            program, compressed.axes, compressed.classes_, dont_care, table, survey
        )
        payload["verification"] = {
            "holds": result.holds,
            "entryCount": result.entry_count,
            "provenCount": result.proven_count,
            "outOfRangeCount": result.out_of_range_count,
            "extraCellCount": result.extra_cell_count,
            "isSubset": is_subset,
            "checksEmptyCells": not dont_care,
        }
        entries = check_entries(compressed, table)
        payload |= _index_table_labels(compressed, table)
        wrong_indices = np.flatnonzero(entries.is_wrong)[:_MAX_LISTED_FAILURES]
        payload["failures"] = entries.get_offsets(wrong_indices)
        if len(wrong_indices):
            payload["initialCell"] = payload["failures"][0]
        elif len(entries.codes):
            payload["initialCell"] = _find_central_entry(entries, compressed.shape)

    free_length = MAX_PAYLOAD_LENGTH - len(compress_payload(payload))
    program_text = deflate_bytes(program.data)
    free_length -= round(len(program_text) * _DEFLATE_OVERHEAD)
    if free_length < 0:
        payload["notes"].append(
            f"{_SIZE_REASON}, it omits the program's {len(program.data):,} bytes, and so shows "
            "no cells. The other figures cover the whole table."
        )
        return payload
    payload["program"] = program_text
    free_length = _add_axis_values(payload, compressed, free_length)
    if table is not None and len(entries.codes):
        are_empty_cells_implied = not dont_care and not result.extra_cell_count
        max_length = int(free_length / _DEFLATE_OVERHEAD)
        payload["entries"] = encode_entries(
            entries, table.allowed, compressed.shape, are_empty_cells_implied, max_length
        )
        payload["notes"] += _describe_omitted_entries(payload["entries"])
    return payload


def _find_central_entry(entries: CheckedEntries, shape: tuple[int, ...]) -> NDArray:
    """Return the offsets of an entry near the table's centre, so that its slice is not empty."""
    indices = np.linspace(0, len(entries.codes) - 1, _CENTRAL_ENTRY_SAMPLE_SIZE, dtype=int)
    offsets = entries.get_offsets(indices)
    return offsets[np.abs(offsets / shape - 0.5).sum(axis=1).argmin()]


def _format_labels(classes: NDArray) -> list[str]:
    """Return each label as text. Several outputs read as "name = value, name = value"."""
    names = classes.dtype.names
    texts = [
        ", ".join(f"{name} = {label[name]!s}" for name in names) if names else str(label)
        for label in classes
    ]
    return [
        text if len(text) <= _MAX_LABEL_LENGTH else f"{text[:_MAX_LABEL_LENGTH]}…" for text in texts
    ]


def _index_table_labels(compressed: CompressedTable, table: LookupTable) -> Payload:
    """Return the page's index of each label of `table`. Those that the program lacks come last."""
    table_indices = match_labels(compressed.classes_, table.classes)
    label_indices = np.full(len(table.classes), -1)
    label_indices[table_indices[table_indices >= 0]] = np.flatnonzero(table_indices >= 0)
    is_new = label_indices < 0
    label_indices[is_new] = len(compressed.classes_) + np.arange(is_new.sum())
    labels = _format_labels(compressed.classes_) + _format_labels(table.classes[is_new])
    return {"labels": labels, "tableLabels": label_indices}


def _count_flash_bytes(compressed: CompressedTable, survey: Survey) -> dict[str, int]:
    """Return the bytes of each part of the header. They sum to its `flash_bytes`."""
    counts = {} if compressed.program.layout.as_branches else survey.byte_counts
    return counts | {"code": compressed.cost.flash_bytes - sum(counts.values())}


def _add_axis_values(payload: Payload, compressed: CompressedTable, free_length: int) -> int:
    """Add the values of each axis that fits within `free_length`, and return the remainder."""
    for axis, record in zip(compressed.axes, payload["axes"], strict=True):
        if axis.values is None:
            continue
        if axis.size <= _MAX_AXIS_VALUE_COUNT:
            values = [str(value) for value in axis.values]
            if (length := len(compress_payload(values))) <= free_length:
                record["values"] = values
                free_length -= length
                continue
        record |= {"name": f"{axis.name} (index)", "isText": False}
        payload["notes"].append(
            f"{_SIZE_REASON}, the axis {axis.name} shows indices, not its {axis.size:,} values."
        )
    return free_length


def _describe_omitted_entries(entries: Payload | None) -> list[str]:
    """Return a sentence for each way in which the result of `encode_entries` is incomplete."""
    if entries is None:
        return [f"{_SIZE_REASON}, it omits the table's entries, and shows answers only."]
    notes = []
    if not entries["hasAllSets"]:
        notes.append(f"{_SIZE_REASON}, it lists allowed labels only where the answer is wrong.")
    if entries["storedCount"] < entries["totalCount"]:
        noun = "states" if entries["isList"] else "cells"
        notes.append(
            f"{_SIZE_REASON} and limit its memory, it holds the table for the first "
            f"{entries['storedCount']:,} of {entries['totalCount']:,} {noun}, and shows answers "
            "only for the rest. The check covered all of them."
        )
    return notes
