"""Totals over every cell of a program's box, which may be far too large to enumerate.

Each leaf is summarised once: a constant by its volume, a block by its fields, a staged table by
counting paths, and a net by evaluating its cells. The summaries are then combined from the leaves
to the root. Cell counts are Python integers, so they are exact at any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pleatnet.lookup.decoder.blocks import count_answered_fields
from pleatnet.lookup.decoder.nets import Net
from pleatnet.lookup.decoder.reader import make_error
from pleatnet.lookup.decoder.tree import Tree, parse_tree
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Program
from pleatnet.utils.arrays import Floats

_CHUNK_CELLS = 1 << 20
_MAX_ENUMERATED_CELLS = 1 << 32


@dataclass(frozen=True)
class Survey:
    """The properties of a program over all of its cells.

    Attributes
    ----------
    answered_cell_count : int
        The number of cells that get a label rather than -1.
    max_instructions : float
        The maximum of `count_events(program, cells) @ event_costs`. Sums of costs that are not
        exact in float64 may round differently in the last place.
    byte_counts : dict
        The bytes of "tests", "references", "constants", "blocks", "stages", "nets", "corrections"
        and "padding".
    test_count, net_count : int
        The number of stored tests and nets. A shared one counts once.
    """

    answered_cell_count: int
    max_instructions: float
    byte_counts: dict[str, int]
    test_count: int
    net_count: int


class _NetSurvey(NamedTuple):
    answered_cell_count: int
    max_instructions: float


def survey_program(program: Program, event_costs: Floats) -> Survey:
    """Validate `program` on every cell, and return its totals.

    `event_costs`, shaped (len(Event),), holds the instructions of each `Event`.
    """
    tree, event_costs = parse_tree(program), np.asarray(event_costs, float)
    nets, inner_nodes = _survey_nets(tree, event_costs), _list_inner_nodes(tree)
    return Survey(
        _count_answered_cells(tree, nets, inner_nodes),
        _find_slowest_path(tree, nets, inner_nodes, event_costs),
        dict(tree.byte_counts),
        tree.test_count,
        tree.net_count,
    )


def compute_max_instructions(program: Program, event_costs: Floats) -> float:
    """Return `Survey.max_instructions`, without reading or validating any block or stage table."""
    tree, event_costs = parse_tree(program), np.asarray(event_costs, float)
    nets = _survey_nets(tree, event_costs)
    return _find_slowest_path(tree, nets, _list_inner_nodes(tree), event_costs)


def _list_inner_nodes(tree: Tree) -> list[list[int]]:
    """Return the index and the two children of each test and reference, children first."""
    indices = np.flatnonzero(tree.nodes[:, 4])
    inner_nodes = np.column_stack([indices, tree.nodes[indices, 3:]]).tolist()
    # A test's children have smaller boxes than it has, and a reference's target is no reference.
    return sorted(inner_nodes, key=lambda row: 2 * tree.cell_counts[row[0]] + (row[1] == row[2]))


def _count_answered_cells(
    tree: Tree, nets: Sequence[_NetSurvey], inner_nodes: list[list[int]]
) -> int:
    first_label_code = tree.reader.layout.has_empty_code
    counts = [0] * len(tree.nodes)
    answered_field_counts = count_answered_fields(tree.reader, tree.blocks).tolist()
    field_counts = tree.blocks[:, 2].tolist()
    for node, (event, value) in enumerate(zip(*tree.nodes[:, :2].T.tolist(), strict=True)):
        if event == Event.CONSTANT:
            counts[node] = tree.cell_counts[node] if value >= first_label_code else 0
        elif event in (Event.BLOCK, Event.PALETTE):
            cells_per_field = tree.cell_counts[node] // field_counts[value]
            counts[node] = answered_field_counts[value] * cells_per_field
        elif event == Event.STAGED:
            counts[node] = tree.staged_tables[value].count_answered_cells()
        elif event == Event.NET:
            counts[node] = nets[value].answered_cell_count
    for node, left, right in inner_nodes:
        is_reference = left == right
        counts[node] = counts[right] if is_reference else counts[left] + counts[right]
    return counts[0]


def _find_slowest_path(
    tree: Tree, nets: Sequence[_NetSurvey], inner_nodes: list[list[int]], event_costs: Floats
) -> float:
    """Return the most instructions of a whole lookup."""
    events, values = tree.nodes[:, :2].T
    costs = (event_costs[events] + (events == Event.PALETTE) * event_costs[Event.BLOCK]).tolist()
    for node in np.flatnonzero(events == Event.STAGED).tolist():
        costs[node] = tree.staged_tables[values[node]].count_events() @ event_costs
    for node in np.flatnonzero(events == Event.NET).tolist():
        costs[node] = nets[values[node]].max_instructions
    for node, left, right in inner_nodes:
        costs[node] += max(costs[left], costs[right])
    return float(event_costs[Event.LOOKUP] + costs[0])


def _survey_nets(tree: Tree, event_costs: Floats) -> list[_NetSurvey]:
    """Survey each of `tree.nets`. Raises if the program has too many cells to enumerate."""
    enumerated_count = int(tree.blocks[:, 2].sum()) + sum(net.cell_count for net in tree.nets)
    if enumerated_count > _MAX_ENUMERATED_CELLS:
        raise make_error(
            f"its blocks and nets have {enumerated_count:,} cells, above {_MAX_ENUMERATED_CELLS:,}"
        )
    return [_survey_net(net, tree.reader.layout.has_empty_code, event_costs) for net in tree.nets]


def _survey_net(net: Net, first_label_code: int, event_costs: Floats) -> _NetSurvey:
    """Evaluate `net` on every cell of its box."""
    answered_count, max_cost = 0, -np.inf
    counter_costs = net.counter_events @ event_costs
    for start in range(0, net.cell_count, _CHUNK_CELLS):
        cell_indices = np.arange(start, min(start + _CHUNK_CELLS, net.cell_count))
        for _, codes, counts in net.evaluate_cells(cell_indices):
            answered_count += int(np.count_nonzero(codes >= first_label_code))
            max_cost = max(max_cost, np.einsum("i,ij", counter_costs, counts).max())
    return _NetSurvey(answered_count, float(net.fixed_events @ event_costs + max_cost))
