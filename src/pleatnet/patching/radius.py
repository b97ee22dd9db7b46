"""Choosing the radius of each case's box.

By default a box covers the model's run-to-run noise and rounding to float16. With "auto" it grows,
in standard deviations, almost halfway to the nearest kept row or box of another label. Either box
is then shrunk to stay short of those neighbours, but never below the noise or an explicit radius.
The cost is O(cases * neighbours * features).
"""

from typing import Any

import numpy as np

from pleatnet.certificate import validate_radius
from pleatnet.errors import PleatnetError
from pleatnet.geometry.bumps import Boxes
from pleatnet.messages import Parameter
from pleatnet.network import Imported
from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import kernel

_MAX_SAMPLE_ROWS = 4096  # Kept rows that a standard deviation is taken from.
_DISTANCE_FRACTION = 0.49  # Just under halfway to the nearest other row, which may have a box too.


def choose_radii(
    radius: Any, model: Imported, X: Any, cases: Boxes, earlier_boxes: Boxes, keep_rows: Floats
) -> tuple[Floats, Floats | None]:
    """Return the radii (cases, features) and, for "auto", their size in standard deviations.

    `cases` holds the features of X as boxes of radius 0, and `keep_rows` is (rows, features).
    """
    is_auto = isinstance(radius, str)
    explicit_radii: Floats = np.zeros(cases.low.shape)
    if is_auto:
        _validate_auto_radius(radius, len(keep_rows))
    if radius is not None and not is_auto:
        explicit_radii = validate_radius(
            model.align_with_inputs(radius, X, "radius"), cases.low.shape
        )
        if not model.features_name:  # Inputs have no noise.
            return explicit_radii, None
    sample = np.vstack([cases.low, keep_rows[:: len(keep_rows) // _MAX_SAMPLE_ROWS + 1]])
    deviation = sample.std(axis=0, dtype=np.float64)
    noise = _estimate_noise(model, X, cases.low, deviation)
    neighbours = [cases, earlier_boxes, Boxes.from_rows(keep_rows)]
    grown = (
        _compute_max_multiples(cases, neighbours, deviation, noise, np.inf)
        if is_auto
        else np.zeros(len(cases))
    )
    radii = np.maximum(np.outer(grown, deviation), _compute_float16_radii(cases.low, deviation))
    shrink_factors = _compute_max_multiples(cases, neighbours, radii, noise, 1.0)
    radii = np.maximum(radii * shrink_factors[:, None], np.maximum(noise, explicit_radii))
    return radii, grown * shrink_factors if is_auto else None


def _validate_auto_radius(radius: str, keep_row_count: int) -> None:
    """Raise `PleatnetError` unless `radius` is "auto" and there are rows to keep."""
    if radius != "auto":
        remedy = (
            " For 1% of each feature's standard deviation, pass 0.01 * features.std(axis=0)."
            if radius.endswith("%") and "auto" not in radius
            else ""
        )
        raise PleatnetError(
            t'{Parameter("radius")} takes either numbers or "auto", got {radius!r}.{remedy}'
        )
    if not keep_row_count:
        raise PleatnetError(
            t"{Parameter('radius', 'auto')} needs rows to keep, which limit how far a box grows. "
            t"Pass them with {Parameter('keep')}; they are usually the training rows."
        )


def _estimate_noise(model: Imported, X: Any, features: Floats, deviation: Floats) -> Floats:
    """Return a conservative estimate of each feature's run-to-run variation, shaped (features,)."""
    if not model.features_name:
        return np.zeros(len(deviation))
    unbatched_features = model.host.run_model(
        model.prepare_inputs(X), features=True, unbatched=True
    )
    max_difference = np.abs(unbatched_features - features[: len(unbatched_features)]).max()
    return 4 * max_difference + 128 * np.finfo(features.dtype).eps * (
        deviation + np.minimum(deviation.mean(), 1)
    )


def _compute_float16_radii(features: Floats, deviation: Floats) -> Floats:
    """Return radii, shaped as `features`, that cover slight noise and then rounding to float16."""
    magnitudes, float16 = np.abs(features, dtype=np.float64), np.finfo(np.float16)
    typical = np.where(deviation > 0, deviation, np.median(magnitudes, axis=1)[:, None].clip(max=1))
    rounding = magnitudes * (magnitudes <= float16.max) * float(float16.eps) / 2 + float(
        float16.smallest_subnormal
    )
    return rounding + typical / 1024


def _compute_max_multiples(
    cases: Boxes, neighbours: list[Boxes], units: Floats, noise: Floats, max_multiple: float
) -> Floats:
    """Return how many `units` each case's box may extend in every feature, shaped (cases,).

    `units` broadcasts to (cases, features). The result is at most `max_multiple`, and is 0 where
    it would be infinite.
    """
    nearest = np.full(len(cases), max_multiple / _DISTANCE_FRACTION)
    centres = cases.low.astype(np.float64)
    scales = np.divide(1, units, out=np.zeros(centres.shape), where=units > 0)
    for boxes in neighbours:
        ends = (np.require(end, None, ["C", "W"]) for end in (boxes.low, boxes.high))
        _update_nearest_distances(
            nearest, centres, cases.labels, scales, noise, *ends, boxes.labels
        )
    return np.where(nearest < np.inf, _DISTANCE_FRACTION * nearest, 0)


@kernel
def _update_nearest_distances(
    nearest: Floats,
    centres: Floats,
    labels: Ints,
    scales: Floats,
    noise: Floats,
    low: Floats,
    high: Floats,
    other_labels: Ints,
) -> None:
    """Reduce `nearest` (cases,), in place, to the distance to the nearest box of another label.

    `centres` and `scales` are (cases, features); `low` and `high` are (boxes, features). Distance
    is the largest scaled gap in any column. A box within `noise` (features,) is skipped.
    """
    for case in range(len(centres)):
        for box in range(len(low)):
            distance = 0.0
            for column in range(low.shape[1] if other_labels[box] != labels[case] else 0):
                centre = centres[case, column]
                gap = max(low[box, column] - centre, centre - high[box, column])
                if gap > noise[column]:
                    distance = max(distance, gap * scales[case, column])
                if distance >= nearest[case]:
                    break
            if 0 < distance < nearest[case]:
                nearest[case] = distance
