"""Exact integer proofs that strict linear inequalities are infeasible (Farkas certificates)."""

import numpy as np
from numpy.typing import NDArray

from pleatnet.utils.arrays import Floats


def scale_to_integers(X: Floats) -> NDArray[np.object_]:
    """Return `X` exactly as Python integers, with each column multiplied by a power of two."""
    fraction, exponent = np.frexp(X)
    shift = exponent - exponent.min(axis=0)
    return np.ldexp(fraction, 53).astype(np.int64).astype(object) << shift.astype(object)


def prove_infeasible(A: NDArray[np.object_]) -> bool:
    """Return True if a non-zero, non-negative combination of the rows of `A` is found to be 0.

    Then no z satisfies ``A @ z > 0``. `A` holds Python integers, and should have only the few rows
    in the support of a dual solution. False proves nothing.
    """
    from flint import fmpz_mat

    basis, nullity = fmpz_mat(A.T.tolist()).nullspace()
    # FLINT only proposes the weights. The sum is verified in Python integers.
    weights = np.array([abs(int(basis[row, 0])) for row in range(len(A))], object)
    return bool(nullity) and any(weights) and not any(weights @ A)
