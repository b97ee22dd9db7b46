"""The boxes and rows that a bump must exclude, with a spatial index.

A box's *faces* are its upper bounds followed by its negated lower bounds, so that on every face
further out means larger. An obstacle's *entry* for a face is where it starts, moving outwards
through that face: its lower bound for an upper face, and its negated upper bound for a lower face.
"""

import numpy as np
from scipy.spatial import KDTree

from pleatnet.geometry.bumps.boxes import NO_LABEL, Boxes
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision, copy_transposed
from pleatnet.utils.jit import nonallocating_kernel

_INDEXED_COLUMNS = 16  # Columns by which neighbours are found.
_BLOCK_SIZE = 32  # Neighbouring obstacles that share one bounding box in the index.


class Obstacles:
    """The boxes followed by the rows, indexed in one sequence and rounded to `precision`.

    Attributes
    ----------
    by_row, by_column : tuple
        ``((low, high), (rows, rows))``, and the same with each array transposed. The rows may be a
        complete training set, so one array serves as both of their corners.
    labels : array of shape (n_obstacles,)
    spread : array of shape (n_columns,)
        A typical distance in each column.
    positions : array of shape (n_obstacles, n_indexed_columns)
        Each obstacle's lower corner, in units of `spread`.
    """

    def __init__(self, boxes: Boxes, rows: Floats, precision: Precision) -> None:
        arrays = boxes.low, boxes.high, rows
        low, high, rows = (np.require(array, precision, ["C", "W"]) for array in arrays)
        columns = copy_transposed(rows)
        self.by_row = (low, high), (rows, rows)
        self.by_column = (copy_transposed(low), copy_transposed(high)), (columns, columns)
        self.labels = np.append(boxes.labels, np.full(len(rows), NO_LABEL))
        sample = self.get_entries(_subsample_evenly(np.arange(len(self.labels)), 255))
        self.spread = _compute_spread(sample[:, : len(columns)].astype(float))

        # The index: blocks of neighbours, and each block's minimum entries on the indexed faces.
        indexed = _subsample_evenly(np.argsort(-self.spread, kind="stable"), _INDEXED_COLUMNS)
        entries = np.hstack([np.vstack([lo[indexed], -hi[indexed]]) for lo, hi in self.by_column]).T
        self.positions = np.clip(entries[:, : len(indexed)] / self.spread[indexed], -1e300, 1e300)
        order = KDTree(self.positions, _BLOCK_SIZE).indices
        blocks = np.resize(order, (len(order) // _BLOCK_SIZE + 1, _BLOCK_SIZE))
        faces = np.append(indexed, indexed + len(columns))
        self._index = blocks, faces, entries[blocks].min(axis=1)

    def get_entries(self, indices: Ints) -> Floats:
        """Return the entries of the ascending `indices`, of shape (len(indices), 2 * n_columns)."""
        (low, high), (rows, _) = self.by_row
        boxes, chosen = indices[indices < len(low)], rows[indices[indices >= len(low)] - len(low)]
        return np.block([[low[boxes], -high[boxes]], [chosen, -chosen]])

    def has_obstacle_within(self, limits: Floats, is_avoided: Bools) -> bool:
        """Return whether an obstacle in `is_avoided` has all its entries below `limits`."""
        return _has_obstacle_within(self.by_row, *self._index, limits, is_avoided)


@nonallocating_kernel
def get_corners(by_row: tuple, obstacle: int) -> tuple[Floats, Floats]:
    """Return an obstacle's lowest and highest corner."""
    (low, high), (rows, _) = by_row
    if obstacle < len(low):
        return low[obstacle], high[obstacle]
    return rows[obstacle - len(low)], rows[obstacle - len(low)]


@nonallocating_kernel
def _has_obstacle_within(
    by_row: tuple, blocks: Ints, faces: Ints, min_entries: Floats, limits: Floats, is_avoided: Bools
) -> bool:
    """Scan the obstacles of each block whose `min_entries` are within `limits` on all `faces`."""
    for block in range(len(blocks)):
        is_near = True
        for face_index, face in enumerate(faces):
            is_near &= min_entries[block, face_index] < limits[face]
        for obstacle in blocks[block, : _BLOCK_SIZE * is_near]:
            if is_avoided[obstacle]:
                low, high = get_corners(by_row, obstacle)
                for column in range(len(low)):
                    if low[column] >= limits[column] or -high[column] >= limits[len(low) + column]:
                        break
                else:
                    return True
    return False


def _subsample_evenly(indices: Ints, max_count: int) -> Ints:
    """Return about `max_count` of `indices` or fewer, evenly spaced."""
    return indices[:: len(indices) // (max_count + 1) + 1]


def _compute_spread(values: Floats) -> Floats:
    """Return each column's median non-zero distance from its median; small but positive if none."""
    median = np.sort(values, axis=0)[len(values) // 2]
    distances = np.sort(np.abs(values - median), axis=0)
    median_index = len(values) - 1 - np.count_nonzero(distances, axis=0) // 2
    spread = distances[median_index, np.arange(len(median))]
    return np.where(spread > 0, spread, 1e-3 * np.clip(np.abs(median), 1e-3, 1))
