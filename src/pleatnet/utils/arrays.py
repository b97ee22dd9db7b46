"""Array type aliases, and matrix layouts that speed up arithmetic."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
# Weights (out, in) and biases (out,).
Layer = tuple[Floats, Floats]
# Consecutive layers of one shape: weights (layers, out, in) and biases (layers, out).
Stack = tuple[Floats, Floats]
Precision = Literal["float64", "float32"]

_VALUES_PER_BLOCK = 1 << 17
_MIN_SPARSE_ENTRIES = 20_000  # A smaller matrix multiplies quickly in dense form.
_MIN_SPARSE_ROWS = 128  # With fewer rows, the conversion costs more than it saves.


def copy_transposed(matrix: Floats, columns: Ints | slice = slice(None)) -> Floats:
    """Return a contiguous copy of ``matrix[:, columns].T``, made in cache-sized blocks."""
    result = np.empty((matrix[:0, columns].shape[1], len(matrix)), matrix.dtype)
    rows_per_block = max(16, _VALUES_PER_BLOCK // max(1, len(result)))
    for start in range(0, len(matrix), rows_per_block):
        result[:, start : start + rows_per_block] = matrix[
            start : start + rows_per_block, columns
        ].T
    return result


def sparsify_for_products(matrix: Floats, n_rows: float = np.inf) -> Any:
    """Return 2-D `matrix` in the form that is fastest to multiply with `n_rows` rows.

    That is a CSR array if it is large and at least 90% zeros, and otherwise `matrix` itself.
    """
    too_small = n_rows < _MIN_SPARSE_ROWS or matrix.size < _MIN_SPARSE_ENTRIES
    if too_small or np.count_nonzero(matrix) > matrix.size / 10:
        return matrix
    from scipy.sparse import csr_array  # Slow to import, and seldom needed.

    return csr_array(matrix)
