"""Covering target boxes with bumps.

Invariant: a bump is exactly 0 on every *obstacle*, a protected row or a box of another label,
except those that overlap a target box and are reported.

1. Bound the network's outputs on each target box, to find the height (*lift*) that it needs.
2. Per label, grow a group of boxes by nearest neighbours while its bounding box has no obstacle.
3. Close enough sides of the bounding box to exclude all obstacles (`sides`). Each costs a neuron.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.spatial import KDTree

from pleatnet.errors import PrecisionError
from pleatnet.geometry.bumps.boxes import Boxes
from pleatnet.geometry.bumps.obstacles import Obstacles
from pleatnet.geometry.bumps.sides import choose_sides, compute_min_gap
from pleatnet.messages import Advice, Parameter
from pleatnet.network import Bump, Network, Side, compute_output_signs
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision

_MAX_FAILED_MERGES = 16  # A group stops growing after this many neighbours failed to merge.
_N_NEIGHBOURS = 128  # Merge candidates that each box in a group contributes.


def find_bumps(
    net: Network,
    boxes: Boxes,
    is_target: Bools,
    protected_rows: Floats | None = None,
    local: bool = False,
    margin: float = 1.0,
) -> tuple[list[Bump], list[tuple[int, int]]]:
    """Return bumps that give each target box its label, and the overlaps that were unavoidable.

    A bump is exactly 0 on boxes of other labels and on `protected_rows`, provably by interval
    arithmetic, unless they overlap a target box.

    Parameters
    ----------
    is_target : array of shape (n_boxes,)
    protected_rows : array of shape (n_rows, n_columns), optional
    local : bool
        If True, close more sides, so that new rows stay outside too. Otherwise minimise the sides.
    margin : float
        The minimum distance from 0 of every output on a target box.

    Returns
    -------
    bumps : list of Bump
    unavoidable : list of (obstacle_index, box_index)
        Obstacles that overlap a target box. Protected row i has the index ``len(boxes) + i``.

    Raises
    ------
    PrecisionError
        If target boxes of different labels overlap, or the network may overflow.
    """
    if not is_target.any():
        return [], []
    lifts = np.zeros(len(boxes))
    lifts[is_target] = _compute_required_lifts(net, boxes[is_target]) + margin
    if len(overflow_indices := np.flatnonzero(~(lifts < np.finfo(net.precision).max / 16))):
        raise PrecisionError(
            overflow_indices, f"may overflow {net.precision} in this net. Scale them down."
        )
    obstacles = Obstacles(
        boxes, boxes.low[:0] if protected_rows is None else protected_rows, net.precision
    )
    bumps, unavoidable = [], []
    for label in np.unique(boxes.labels[is_target]).tolist():
        box_indices = np.flatnonzero(is_target & (boxes.labels == label))
        for rows, sides, overlapping in _group_boxes(
            box_indices, obstacles, obstacles.labels != label, local
        ):
            if conflicting := [
                obstacle
                for obstacle in overlapping
                if obstacle < len(boxes) and is_target[obstacle]
            ]:
                raise build_conflict_error([rows[0], *conflicting], net.precision)
            unavoidable += [(obstacle, rows[0]) for obstacle in overlapping]
            bumps.append(Bump(label, float(lifts[rows].max()), sides, sorted(rows), net.n_inputs))
    return sorted(bumps, key=lambda bump: bump.rows), unavoidable


def build_conflict_error(rows: Iterable[int], precision: Precision) -> PrecisionError:
    """Return the error for `rows` whose boxes overlap and have different labels."""
    advice = Advice(t", or lower {Parameter('radius')}")
    return PrecisionError(
        sorted(rows),
        t"have different labels, but they are equal in {precision}, or their boxes meet. "
        t"Correct a label{advice}.",
    )


@np.errstate(over="ignore", invalid="ignore")
def _compute_required_lifts(net: Network, boxes: Boxes) -> Floats:
    """Return the height to add on each box, so that intervals prove every output's target sign."""
    eps = float(np.finfo(net.precision).eps)
    middle = np.add(boxes.low, boxes.high, dtype=np.float64) / 2
    half_width = boxes.high - middle
    for weights, bias in [*net.layers, net.readout]:
        rounding = 2 * eps * (weights.shape[1] + 2)
        half_width = (half_width + rounding * (np.abs(middle) + half_width)) @ np.abs(weights.T)
        half_width += rounding * np.abs(bias)
        middle = middle @ weights.T + bias
        low, high = middle - half_width, middle + half_width
        middle = (np.maximum(low, 0) + np.maximum(high, 0)) / 2
        half_width = np.maximum(high, 0) - middle
    shortfall = np.where(compute_output_signs(boxes.labels, net.n_outputs) > 0, -low, high)
    return 1.25 * np.maximum(shortfall.max(axis=1), 0)


def _group_boxes(
    box_indices: Ints, obstacles: Obstacles, is_avoided: Bools, local: bool
) -> Iterator[tuple[list[int], list[Side], list[int]]]:
    """Partition `box_indices`, which share a label, into groups that each get one bump.

    Yields each group's box indices, its sides, and the obstacles in `is_avoided` that overlap it.
    """
    low, high = (corner[box_indices] for corner in obstacles.by_row[0])
    faces, positions = np.hstack([high, -low]), obstacles.positions[box_indices]
    ranks = range(1, min(_N_NEIGHBOURS, len(box_indices)) + 1)
    nearest = KDTree(positions).query(positions, ranks, p=np.inf)[1]
    uncovered = np.ones(len(box_indices), bool)
    while uncovered[seed := int(uncovered.argmax())]:
        hull, group, queue = faces[seed], [seed], nearest[seed].tolist()
        failed: set[int] = set()
        uncovered[seed] = False
        for neighbour in queue:  # The queue grows: each merged box appends its neighbours.
            if not uncovered[neighbour] or neighbour in failed:
                continue
            # A local bump is shared only by boxes that overlap.
            is_apart = (
                local and ((low[neighbour] > high[seed]) | (high[neighbour] < low[seed])).any()
            )
            if is_apart or len(failed) == _MAX_FAILED_MERGES:
                break
            merged_hull = np.maximum(hull, faces[neighbour])
            if obstacles.has_obstacle_within(
                merged_hull + compute_min_gap(merged_hull), is_avoided
            ):
                failed.add(neighbour)
            else:
                hull, uncovered[neighbour] = merged_hull, False
                group.append(neighbour)
                queue += nearest[neighbour].tolist()
        sides, overlapping = choose_sides(hull, obstacles, is_avoided, local)
        inside = np.flatnonzero(uncovered)  # Through its open sides, a bump may cover more boxes.
        for face in sides:
            inside = inside[faces[inside, face] <= hull[face]]
        uncovered[inside] = False
        yield box_indices[[*group, *inside]].tolist(), list(sides.values()), overlapping
