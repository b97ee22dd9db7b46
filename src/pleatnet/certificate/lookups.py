"""Proofs about `predict`, which replaces the tail by a lookup.

The lookup is a binary search of the cuts, or of the slots with the front as the fallback. Each
check bounds the score or key, and requires its entire interval to give the expected label, so it
holds for any rounding. The cost for each row is that bound and one binary search.
"""

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate.enclosure import Prover, compute_enclosure, validate_radius
from pleatnet.certificate.intervals import iterate_chunks
from pleatnet.certificate.proof import RowProof
from pleatnet.network import Network
from pleatnet.network.slots import Slots
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.sorting import count_cuts_below


def find_unproven_by_cuts(
    low: Floats, high: Floats, cuts: Floats, first_positive: bool, expected: Bools
) -> Ints:
    """Return the indices of the rows for which a search of `cuts` may not give `expected`.

    `low` and `high`, shaped (rows,), enclose each row's score. The search returns `first_positive`
    if an even number of cuts lie below the score. If `cuts` is not sorted, every row is unproven.
    """
    if not (np.diff(cuts) >= 0).all():
        return np.arange(len(low))
    n_cuts_below = count_cuts_below(cuts, low)
    # False if a bound is NaN.
    is_between_cuts = (low <= high) & (high <= np.append(cuts, np.inf)[n_cuts_below])
    return np.flatnonzero(~is_between_cuts | (((n_cuts_below & 1) != first_positive) != expected))


def find_unproven_by_slots(
    front: Network, slots: Slots | None, X: Floats, expected: Bools | Ints, radius: ArrayLike = 0.0
) -> Ints:
    """Return the indices of the rows of `X` on whose box the lookup may not give `expected`.

    The lookup returns the label of the slot that holds the key, or else the prediction of `front`.
    """
    radii, expected = validate_radius(radius, X.shape), expected.astype(np.int64)
    proven = Prover(front).prove_answers(X, radii, expected)
    if slots is None:
        return np.flatnonzero(~proven)
    if not _are_slots_sorted(slots):
        return np.arange(len(X))
    low, high = compute_enclosure(slots.key, X, radii)
    is_bounded, section = ~np.isnan(low), None
    if slots.sections:
        section_key_bounds = compute_enclosure(slots.sections.key, X, radii)
        section, last_section = slots.sections.borders.searchsorted(section_key_bounds)
        is_bounded &= (section == last_section) & ~np.isnan(section_key_bounds[0])
    # Find the first slot that the key can reach. Its interval must be inside or before that slot.
    slot, start = slots.find_next_slot(low, section)
    inside = (start <= low) & (high <= np.append(slots.high, np.nan)[slot])
    inside &= np.append(slots.label, -1)[slot] == expected
    return np.flatnonzero(~(is_bounded & np.where(start <= high, inside, proven)))


def prove_integer_rows(
    front: Network, slots: Slots | None, ranges: Ints, X: Floats, expected: Bools | Ints
) -> RowProof | None:
    """Do the work of `prove_rows` for a net that has passed `prove_slots_on_ranges`.

    The front and the key are then exact, so one evaluation gives the net's predictions. The outputs
    are integers, so each margin is at least 1. Return None if two outputs tie outside the slots, or
    if a value of `X` is not an integer within `ranges`, shaped (inputs, 2).
    """
    misclassified, empty_mask = np.zeros((2, len(X)), bool)
    for chunk in iterate_chunks(len(X), max(X.shape[1], front.width, front.n_outputs)):
        rows = X[chunk]
        if not ((rows == np.floor(rows)) & (ranges[:, 0] <= rows) & (rows <= ranges[:, 1])).all():
            return None
        outputs = front.forward(rows)
        if front.n_outputs == 1:
            outputs = np.column_stack([0 * outputs, outputs])
        labels = slots.lookup_labels(rows) if slots else np.full(len(rows), -1)
        n_maxima = np.count_nonzero(outputs == outputs.max(axis=1, keepdims=True), axis=1)
        if (n_maxima[labels < 0] > 1).any():
            return None
        misclassified[chunk] = (
            np.where(labels < 0, outputs.argmax(axis=1), labels) != expected[chunk]
        )
    return RowProof(misclassified, empty_mask, empty_mask, 1.0)


def _are_slots_sorted(slots: Slots) -> bool:
    """Return whether the slots are valid, disjoint and sorted, by section and then by key."""
    is_ordered = slots.high[:-1] < slots.low[1:]
    if slots.sections:
        section_steps = np.diff(slots.sections.slot_sections)
        is_ordered = np.append(
            np.where(section_steps, section_steps > 0, is_ordered),
            np.diff(slots.sections.borders) >= 0,
        )
    return bool(is_ordered.all() and (slots.low <= slots.high).all())
