"""SOAP (Vyas and others, 2024): Adam, run in the eigenbases of each layer's gradient covariance.

It needs several times fewer steps than plain Adam to fit a large table closely.
"""

import numpy as np

from pleatnet.training.backprop import MAX_BASIS_SIZE
from pleatnet.training.front import Front
from pleatnet.utils.arrays import Floats, Ints

_COVARIANCE_DECAY = 0.85  # The factor on the accumulated gradient covariance at each update.


class SoapBases:
    """Two orthonormal bases per layer: one for its units, then one for its inputs and bias.

    A dimension above `MAX_BASIS_SIZE` has an empty basis and is not rotated.
    """

    def __init__(self, widths: Ints) -> None:
        self._widths = widths
        dimensions = np.column_stack([widths[1:], widths[:-1] + 1]).ravel()
        self._bases = [
            np.eye(n if n <= MAX_BASIS_SIZE else 0, dtype=np.float32) for n in dimensions
        ]
        self._covariances = [0 * basis for basis in self._bases]

    def to_flat_array(self) -> Floats:
        return np.concatenate(self._bases, axis=None)

    def update_bases(self, gradients: Floats, mean: Floats, mean_square: Floats) -> None:
        """Recompute the bases from the recent `gradients`, shaped (steps, parameters).

        Adam's `mean` and `mean_square`, shaped (parameters,), are rotated into them in place.
        """
        layer_views = [
            Front(self._widths, array).get_layer_views() for array in (gradients, mean, mean_square)
        ]
        for basis_index, old_basis in enumerate(self._bases):
            if not old_basis.size:
                continue
            samples, means, squares = (views[basis_index // 2] for views in layer_views)
            if basis_index % 2 == 0:
                samples, means, squares = samples.mT, means.T, squares.T
            samples = np.nan_to_num(samples.reshape(-1, len(old_basis)), posinf=0, neginf=0)
            self._covariances[basis_index] = (
                _COVARIANCE_DECAY * self._covariances[basis_index] + samples.T @ samples
            )
            new_basis = self._bases[basis_index] = np.linalg.eigh(self._covariances[basis_index])[1]
            rotation = old_basis.T @ new_basis
            means[:], squares[:] = means @ rotation, squares @ rotation**2
