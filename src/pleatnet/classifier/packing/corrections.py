"""Correcting a front on a grid, in about four bits for each misclassified cell.

The corrections are those of a compressed table's nets (docs/lookup-format.md), applied to the
front's exact logits. `lookup.encoder` solves them and `lookup.decoder` evaluates them.

They also change the answers of some cells that hold no point. So the classifier's slots are made
from what they decode to on every cell, and its net then equals the header everywhere.
"""

import numpy as np

from pleatnet.classifier.packing.grid import count_cells, iterate_cell_logits
from pleatnet.classifier.packing.logits import count_logits, find_largest
from pleatnet.lookup.decoder import select_logits
from pleatnet.lookup.encoder.corrections import (
    Corrections,
    concatenate_choices,
    rank_choices,
    solve_corrections,
)
from pleatnet.lookup.encoder.ribbon import MAX_RIBBON_BYTES
from pleatnet.lookup.program import NetFormat
from pleatnet.network import Network
from pleatnet.utils.arrays import Ints

_MAX_CLASSES = 255  # The C code counts logits in a byte.
# Saved corrections are decoded with these constants, so changing one needs a new file format.
_WINDOW_SIZE = 32
_SIEVE_LIMIT = 24
_RANK_LIMIT = 8  # Keeps a cell below 256 queries, after which its seeds repeat.
_MAX_DIRECT_CLASSES = 128  # With more, a directly stored label can overflow its byte in C.


def select_net_format(front: Network, corrections: Corrections | None = None) -> NetFormat:
    """Return the format of a front's corrections. Its `weight_bits` is unused.

    Given the solved `corrections`, it has the smallest `length_size` that they fit in.
    """
    has_rank_limit = _RANK_LIMIT + 1 < count_logits(front) <= _MAX_DIRECT_CLASSES
    is_short = corrections and max(len(corrections.sieve), len(corrections.verdicts)) < 256
    return NetFormat(
        weight_bits=0,
        window_size=_WINDOW_SIZE,
        sieve_limit=_SIEVE_LIMIT,
        rank_limit=_RANK_LIMIT if has_rank_limit else 0,
        length_size=1 if is_short else 2,
    )


def solve_grid_corrections(
    front: Network, ranges: Ints, cell_indices: Ints, labels: Ints
) -> Corrections | None:
    """Return corrections that give the distinct `cell_indices` their `labels`.

    Returns None if there are more classes or wrong choices than the format holds.
    """
    if (n_classes := count_logits(front)) > _MAX_CLASSES:
        return None
    net_format, chunks, wrong_count = select_net_format(front), [], 0
    for chunk, logits in iterate_cell_logits(front, ranges, cell_indices):
        allowed = labels[chunk, None] == np.arange(n_classes)
        chunks.append(rank_choices(cell_indices[chunk], logits, allowed, net_format.rank_limit))
        wrong_count += sum(int(choices.is_wrong.sum()) for choices in chunks[-1])
        if wrong_count > 8 * MAX_RIBBON_BYTES:  # Each needs a bit of the verdicts.
            return None
    return solve_corrections(concatenate_choices(chunks), n_classes, net_format)


def decode_slots(front: Network, ranges: Ints, corrections: Corrections) -> tuple[Ints, Ints]:
    """Return the ascending indices of the cells that need a slot, and their corrected labels.

    Those are the cells on which `corrections` overrule the front, or on which the front ties.
    """
    net_format, all_cells = select_net_format(front, corrections), np.arange(count_cells(ranges))
    data = corrections.to_bytes(net_format.length_size)
    slot_cells, slot_labels = [], []
    for chunk, logits in iterate_cell_logits(front, ranges, all_cells):
        front_labels, margins = find_largest(logits)
        labels = select_logits(data, net_format, corrections.shift, all_cells[chunk], logits)
        needs_slot = (labels != front_labels) | (margins == 0)
        slot_cells.append(all_cells[chunk][needs_slot])
        slot_labels.append(labels[needs_slot])
    return np.concatenate(slot_cells), np.concatenate(slot_labels)
