"""Searching the orders of a diagram's bits by sifting (Rudell, 1993).

A block of bits is moved through the order in both directions, and stays where the best grouping is
cheapest. Moving whole axes keeps a lookup's stages few. Moving single bits finds tiles.
"""

from collections.abc import Sequence

from pleatnet.lookup.search.stages.diagram import Bit, Diagram, WorkBudget
from pleatnet.lookup.search.stages.grouping import compute_min_cost
from pleatnet.utils.arrays import Ints

_MAX_GROWTH = 1.5  # A block moves no further once the cost has grown by this factor.
_NODE_COST = 0.1  # Bytes. It guides the order within a group, which the group's size ignores.
_PRICING_WORK_PER_LEVEL = 100


def sift_blocks(
    diagram: Diagram,
    blocks: Sequence[Sequence[Bit]],
    axis_sizes: Ints,
    step_cost: float,
    budget: WorkBudget,
) -> Diagram:
    """Return the best diagram found by moving each of `blocks` once, until `budget` runs out.

    The blocks partition the diagram's bits, in its order. Each step costs `step_cost` bytes.
    """

    def compute_cost(candidate: Diagram) -> float:
        budget.spend_work(_PRICING_WORK_PER_LEVEL * len(candidate.bits))
        node_cost = _NODE_COST * sum(candidate.state_counts)
        return compute_min_cost(candidate, axis_sizes, step_cost) + node_cost

    best_cost, order = compute_cost(diagram), list(blocks)
    node_counts = dict(zip(diagram.bits, diagram.state_counts, strict=False))
    for block in sorted(blocks, key=lambda block: -max(node_counts[bit] for bit in block)):
        initial, position = diagram, order.index(block)
        others = order[:position] + order[position + 1 :]
        for positions in range(position + 1, len(order)), range(position - 1, -1, -1):
            current = initial
            for new_position in positions:
                new_order = [*others[:new_position], block, *others[new_position:]]
                moved = current.reorder_levels([bit for bits in new_order for bit in bits], budget)
                if moved is None:
                    return diagram
                current, cost = moved, compute_cost(moved)
                if cost < best_cost:
                    diagram, best_cost, order = current, cost, new_order
                elif cost > _MAX_GROWTH * best_cost:
                    break
    return diagram
