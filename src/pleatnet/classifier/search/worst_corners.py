"""The search for the corner of each box at which a front's margin is lowest.

It follows the margin's gradient in float32, so it proves nothing. One linearisation costs a forward
and a backward pass.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pleatnet.training.front import Front, compute_margin_gradients
from pleatnet.utils.arrays import Bools, Floats, Ints

_VALUES_PER_CHUNK = 1 << 16  # A chunk's activations stay in the CPU cache.
_MIN_CHUNK_SIZE = 256
_MAX_RADIUS = 1e12  # In standard deviations. It keeps the corners within the range of float32.
_TARGET_MARGIN = 1.0  # Training raises margins to about this value.


class Corners(NamedTuple):
    """One corner of each box."""

    points: Floats  # Shaped (boxes, inputs).
    margins: Floats  # The estimated margin at each corner, shaped (boxes,).
    margin_loss: Floats  # The linear estimate of the centre's margin minus the corner's.


@dataclass(frozen=True)
class SearchBoxes:
    """Labelled boxes in a search space. They are axis-aligned before the space's rotation."""

    centres: Floats  # Shaped (boxes, inputs).
    radius: Floats  # Shaped (boxes, columns), in standard deviations.
    label: Bools | Ints
    rotation: Floats | None  # Shaped (columns, inputs).

    @classmethod
    def from_arrays(
        cls, centres: Floats, radius: Floats, label: Bools | Ints, rotation: Floats | None
    ) -> SearchBoxes:
        """Convert the arrays to contiguous float32."""
        return cls(
            np.ascontiguousarray(centres, np.float32),
            np.ascontiguousarray(np.minimum(radius, _MAX_RADIUS), np.float32),
            label,
            None if rotation is None else rotation.astype(np.float32),
        )

    def select_boxes(self, indices: Ints) -> SearchBoxes:
        """Return a copy of the boxes at `indices`."""
        return replace(
            self,
            centres=self.centres.take(indices, axis=0),
            radius=self.radius.take(indices, axis=0),
            label=self.label[indices],
        )

    def estimate_worst_corners(self, front: Front) -> Corners:
        """Return the corners that minimise the margins when linearised at the centres."""
        margins, gradients = _compute_input_gradients(front, self.centres, self.label)
        points, margin_loss = self._minimise_linear_functions(gradients)
        return Corners(points, margins - margin_loss, margin_loss)

    def find_worst_corners(self, front: Front) -> Corners:
        """Improve on `estimate_worst_corners` near the decision boundary.

        A ReLU may switch inside a box, so those margins are linearised again at the first corner.
        The corner with the lower margin is kept.
        """
        points, margins, margin_loss = self.estimate_worst_corners(front)
        indices = np.flatnonzero(margins < _TARGET_MARGIN + margin_loss / 2)
        boxes = self.select_boxes(indices)
        first_margins, gradients = _compute_input_gradients(front, points[indices], boxes.label)
        second_points = boxes._minimise_linear_functions(gradients)[0]
        second_margins = _compute_input_gradients(front, second_points, boxes.label)[0]
        is_lower = second_margins < first_margins
        points[indices[is_lower]] = second_points[is_lower]
        margins[indices] = np.minimum(first_margins, second_margins)
        return Corners(points, margins, margin_loss)

    def _minimise_linear_functions(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Return the corner that minimises each of `gradients`, and the decrease there."""
        if self.rotation is not None:
            gradients = gradients @ self.rotation.T
        offsets = np.copysign(self.radius, gradients)
        decrease = np.einsum("ij,ij->i", gradients, offsets)
        if self.rotation is not None:
            offsets = offsets @ self.rotation
        return self.centres - offsets, decrease


def _compute_input_gradients(
    front: Front, points: Floats, label: Bools | Ints
) -> tuple[Floats, Floats]:
    """Return the margins at `points`, shaped (points,), and their gradients, (points, inputs)."""
    *hidden, (readout, offset) = [
        (weights.astype(np.float32), bias.astype(np.float32)[:, None])
        for weights, bias in front.unpack_layers()
    ]
    margins, gradients = np.empty(len(points), np.float32), np.empty_like(points)
    chunk_size = max(_MIN_CHUNK_SIZE, _VALUES_PER_CHUNK // int(front.widths.max()))
    for start in range(0, len(points), chunk_size):
        chunk = slice(start, start + chunk_size)
        values, active_masks = points[chunk].T, []
        for weights, bias in hidden:
            values = weights @ values
            values += bias
            active_masks.append((values > 0).astype(np.float32))
            values *= active_masks[-1]
        outputs = readout @ values + offset
        slopes = compute_margin_gradients(outputs.T, label[chunk]).T
        margins[chunk] = (slopes * outputs).sum(axis=0)
        slopes = readout.T.dot(slopes)
        for (weights, _), is_active in zip(hidden[::-1], active_masks[::-1], strict=True):
            slopes *= is_active
            slopes = weights.T @ slopes
        gradients[chunk] = slopes.T
    return margins, gradients
