"""Choosing which sides of a bump to close, and where. Each costs a neuron, and most stay open.

A closed side falls to 0 between the box's face and that face's *limit*. Arrays of faces and limits
have shape (2 * n_columns,), in the order that `obstacles` defines.
"""

import math

import numpy as np

from pleatnet.geometry.bumps.greedy import close_sides
from pleatnet.geometry.bumps.obstacles import Obstacles
from pleatnet.network import Side
from pleatnet.utils.arrays import Bools, Floats, Ints

_RAMP_WIDTH = 1e-3  # How far a bump may extend beyond its box, in spreads of the column.
_MIN_OBSTACLES = 100  # With fewer, a local bump also closes both sides of _EXTRA_COLUMNS columns.
_EXTRA_COLUMNS = 16


def compute_min_gap(faces: Floats) -> Floats:
    """Return the distance beyond each of `faces` from which an obstacle is provably outside."""
    info = np.finfo(faces.dtype)
    # Proofs compute in float64, so they distinguish adjacent float32 values, and 5/8 of eps rounds
    # to exactly one such step. In float64 they need extra steps for their own rounding.
    eps_multiple = 5 / 8 if faces.dtype == np.float32 else 20
    return np.maximum(eps_multiple * info.eps * np.abs(faces), info.smallest_normal / info.eps)


def choose_sides(
    faces: Floats, obstacles: Obstacles, is_avoided: Bools, local: bool
) -> tuple[dict[int, Side], list[int]]:
    """Return each closed face's `Side`, and the obstacles in `is_avoided` that overlap the box.

    With `local`, additional sides are closed to exclude new rows; otherwise redundant ones reopen.
    """
    ramp = (_RAMP_WIDTH * obstacles.spread).astype(faces.dtype)
    limits = faces + np.maximum(np.append(ramp, ramp), 4 * compute_min_gap(faces))
    greedy_faces, near_indices = close_sides(
        obstacles.by_row, obstacles.by_column, is_avoided, limits, local
    )
    closed, overlapping = greedy_faces.tolist(), []
    if len(near_indices):
        entries = obstacles.get_entries(near_indices)
        is_clear = entries >= faces + compute_min_gap(faces)
        is_apart = is_clear.any(axis=1)
        overlapping = near_indices[~is_apart].tolist()
        _tighten_limits(limits, closed, entries[is_apart], is_clear[is_apart])
    if not local:
        closed = _drop_redundant_faces(closed, limits, obstacles, is_avoided, overlapping)
    elif np.count_nonzero(is_avoided) - len(overlapping) < _MIN_OBSTACLES:
        closed += _choose_extra_faces(
            faces, obstacles.get_entries(np.flatnonzero(is_avoided)) >= limits
        ).tolist()
    return {face: _build_side(face, faces, limits) for face in sorted(closed)}, overlapping


def _tighten_limits(limits: Floats, closed: list[int], entries: Floats, is_clear: Bools) -> None:
    """Lower `limits` and extend `closed`, in place, until they exclude every near obstacle.

    `entries` and `is_clear` have shape (n_near, n_faces). `is_clear` marks the faces on which an
    obstacle is provably outside the box; each obstacle has at least one.
    """
    while len(entries):
        counts = is_clear.sum(axis=0)
        face = next(
            (closed_face for closed_face in closed if counts[closed_face]), int(counts.argmax())
        )
        if face not in closed:
            closed.append(face)
        is_excluded = is_clear[:, face]
        limits[face] = entries[is_excluded, face].min()
        entries, is_clear = entries[~is_excluded], is_clear[~is_excluded]


def _drop_redundant_faces(
    closed: list[int],
    limits: Floats,
    obstacles: Obstacles,
    is_avoided: Bools,
    overlapping: list[int],
) -> list[int]:
    """Reopen in turn each `closed` face that admits no obstacle, and return the remaining faces."""
    is_avoided, trial_limits = is_avoided.copy(), np.full_like(limits, np.inf)
    is_avoided[overlapping], trial_limits[closed] = False, limits[closed]
    for face in closed:
        trial_limits[face] = np.inf
        if obstacles.has_obstacle_within(trial_limits, is_avoided):
            trial_limits[face] = limits[face]
    return [face for face in closed if trial_limits[face] < np.inf]


def _choose_extra_faces(faces: Floats, is_beyond: Bools) -> Ints:
    """Return both faces of the columns in which the most obstacles lie outside the box."""
    outside_counts = is_beyond.sum(axis=0).reshape(2, -1).sum(axis=0)
    contains_zero = (faces >= 0).reshape(2, -1).all(axis=0)  # Sparse rows would be inside.
    # Adjacent columns are often correlated.
    tie_breaker = np.random.default_rng(0).random(len(outside_counts))
    chosen = np.lexsort([tie_breaker, contains_zero, -outside_counts])[:_EXTRA_COLUMNS]
    return np.append(chosen, chosen + len(outside_counts))


def _build_side(face: int, faces: Floats, limits: Floats) -> Side:
    """Return a side whose ramp to 0 lies strictly between `face` and its limit."""
    edge, limit = faces.item(face), limits.item(face)
    start = float(faces.dtype.type(edge + (limit - edge) / 4))
    slope = 2.0 ** math.frexp(2 / (limit - start))[1]
    is_lower, column = divmod(face, len(faces) // 2)
    return Side(column, -start, -slope) if is_lower else Side(column, start, slope)
