"""Choosing keys (random projections) that separate rows, and slots for the rows to correct."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pleatnet.certificate import compute_enclosure
from pleatnet.errors import PrecisionError
from pleatnet.network import Network
from pleatnet.network.slots import Sections, Slots
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision
from pleatnet.utils.sorting import sort_with_order

_N_RANDOM_KEYS = 8  # Keys drawn per call of `generate_random_keys`.
_SAMPLE_SIZE = 4096  # Rows from which each column's typical magnitude is estimated.


class LabelledRows(NamedTuple):
    """`X` (n_rows, n_columns), each row's target `label`, and a mask of the rows to correct."""

    X: Floats
    label: Ints
    needs_correction: Bools


class IntervalGroups(NamedTuple):
    """The merged key intervals that contain a row to correct, in ascending order.

    `low`, `high` and `first_row` have shape (n_groups,).
    """

    low: Floats
    high: Floats
    first_row: Ints  # The index of one row in each group.
    min_gap: float  # The minimum distance from a group to any other interval.
    conflicting_pairs: Ints  # Shape (n_pairs, 2): adjacent rows in one group with different labels.


def generate_random_keys(
    X: Floats, precision: Precision, rng: np.random.Generator, centred: bool
) -> Iterator[Network]:
    """Yield random projections of `X` to which all non-constant columns contribute similarly.

    If `centred`, each column is scaled by its spread, which separates the rows furthest. Otherwise
    it is scaled by its magnitude, which loses the least to rounding.
    """
    sample = np.sort(X[:: len(X) // _SAMPLE_SIZE + 1], axis=0)
    magnitudes = np.abs(sample - centred * sample[len(sample) // 2])
    typical_magnitude = np.ma.median(np.ma.masked_equal(magnitudes, 0), axis=0).filled(0)
    typical_magnitude = np.where(
        typical_magnitude > 0, typical_magnitude, np.maximum(X.max(axis=0), -X.min(axis=0))
    )
    scale = np.divide(
        1, typical_magnitude, out=np.zeros(len(typical_magnitude)), where=np.ptp(X, axis=0) > 0
    )
    for _ in range(_N_RANDOM_KEYS):
        weights = scale * rng.uniform(0.5, 1, len(scale)) * rng.choice([-1, 1], len(scale))
        yield Network([], (weights, 0.0), precision)


def merge_key_intervals(
    low: Floats, high: Floats, rows: LabelledRows, section: Ints | None = None
) -> IntervalGroups:
    """Merge the overlapping key intervals [`low`, `high`], and return those with a row to correct.

    If `section` is given, only rows in the same section merge. The arrays have shape (n_rows,).
    """
    order = sort_with_order(low)[1]
    if section is not None:
        order = order[np.argsort(section[order], kind="stable")]
    low, high, label = low[order], high[order], rows.label[order]
    section_starts = np.flatnonzero([] if section is None else np.diff(section[order])) + 1
    high = np.concatenate([np.maximum.accumulate(part) for part in np.split(high, section_starts)])
    gaps = np.concatenate([[np.inf], low[1:] - high[:-1], [np.inf]])
    gaps[section_starts] = np.inf
    edges = np.flatnonzero(gaps > 0)
    is_selected = np.logical_or.reduceat(rows.needs_correction[order], edges[:-1])
    starts, stops = edges[:-1][is_selected], edges[1:][is_selected]
    conflict_indices = np.flatnonzero((label[1:] != label[:-1]) & ~(gaps[1:-1] > 0))
    conflict_indices = conflict_indices[
        is_selected[edges.searchsorted(conflict_indices, "right") - 1]
    ]
    min_gap = float(min(gaps[starts].min(), gaps[stops].min()))
    conflicting_pairs = np.column_stack([order[conflict_indices], order[conflict_indices + 1]])
    return IntervalGroups(low[starts], high[stops - 1], order[starts], min_gap, conflicting_pairs)


def find_best_slots(
    keys: Iterator[Network], rows: LabelledRows, target_ratio: float
) -> tuple[Slots, float]:
    """Return the slots on the best of `keys`, and their minimum distance from any other row.

    Keys are ranked by the ratio of that distance to the slots' range, and the search stops at
    `target_ratio`. Raises PrecisionError if every key puts rows of different labels in one slot.
    """
    chosen_slots, best_gap, best_ratio = None, 0.0, -1.0
    conflicting_rows = np.flatnonzero(rows.needs_correction)
    for key in keys:
        groups = merge_key_intervals(*compute_enclosure(key, rows.X), rows)
        if len(groups.conflicting_pairs):
            conflicting_rows = np.unique(groups.conflicting_pairs)
        elif (ratio := groups.min_gap / (groups.high[-1] - groups.low[0] + 1)) > best_ratio:
            chosen_slots = Slots(key, groups.low, groups.high, rows.label[groups.first_row])
            best_gap, best_ratio = groups.min_gap, ratio
        if best_ratio >= target_ratio:
            break
    if chosen_slots is None:
        raise _build_collision_error(conflicting_rows)
    return chosen_slots, best_gap


def find_sectioned_slots(
    keys: Iterator[Network], rows: LabelledRows, slots_per_section: int
) -> tuple[Slots, Floats]:
    """Return slots on two of `keys`, and the margin around each slot, of shape (n_slots,).

    A *cluster* is a set of rows that the section key cannot separate. A section consists of
    complete clusters, with at most `slots_per_section` rows to correct unless one cluster has more.
    Rows that collide on the slot key are put in different sections. No other row lies within a
    slot's margin, or within the rounding margin above a border.

    Raises PrecisionError if rows of different labels collide on every pair of keys.
    """
    failures = []
    for key, section_key in pairwise(keys):
        # A border is one more term in the key's sum, so it adds to the rounding error.
        low, high = compute_enclosure(section_key, rows.X)
        padding: Floats = high - low + 2 * compute_rounding_margin(low, high, key.precision)
        all_rows = rows._replace(needs_correction=np.ones(len(low), bool))
        clusters = merge_key_intervals(low - padding, high + padding, all_rows)
        cluster_index = clusters.low.searchsorted(low, "right") - 1
        ends = _find_section_ends(np.sort(cluster_index[rows.needs_correction]), slots_per_section)

        low, high = compute_enclosure(key, rows.X)
        padding = compute_rounding_margin(low, high, key.precision)
        while True:
            section = ends.searchsorted(cluster_index)
            groups = merge_key_intervals(low - 2 * padding, high + 2 * padding, rows, section)
            pairs = cluster_index[groups.conflicting_pairs]
            is_separable = pairs[:, 0] != pairs[:, 1]
            if not is_separable.any():
                break
            # Add one border per conflicting section: it often separates other pairs too.
            first_pairs = np.unique(
                section[groups.conflicting_pairs[is_separable, 0]], return_index=True
            )[1]
            ends = np.union1d(ends, pairs[is_separable][first_pairs].sum(axis=1) // 2)
        if not len(groups.conflicting_pairs):
            first_border = clusters.low[0] - np.abs(clusters.low[0]) / 2
            borders = round_to_precision(
                np.append(clusters.high, first_border)[ends], key.precision
            )
            margin = compute_rounding_margin(groups.low, groups.high, key.precision) / 2
            low, high = round_to_precision(
                [groups.low + margin, groups.high - margin], key.precision
            )
            sections = Sections(section_key, borders, section[groups.first_row])
            return Slots(key, low, high, rows.label[groups.first_row], sections), margin
        failures.append(np.unique(groups.conflicting_pairs))
    raise _build_collision_error(min(failures, key=len))


def _find_section_ends(cluster_indices: Ints, slots_per_section: int) -> Ints:
    """Return the cluster index before the first section, and the last one of each section.

    `cluster_indices` is sorted and has one entry per row to correct. A cluster is never divided.
    """
    ends = [cluster_indices[0] - 1]
    last_start = len(cluster_indices) - slots_per_section
    while (start := int(cluster_indices.searchsorted(ends[-1], "right"))) < last_start:
        ends.append(max(cluster_indices[start], cluster_indices[start + slots_per_section] - 1))
    return np.unique([*ends, cluster_indices[-1]])


def compute_rounding_margin(low: Floats, high: Floats, precision: Precision) -> Floats:
    """Bound the error of comparing a key in [`low`, `high`] with a nearby value, strictly."""
    eps = float(np.finfo(precision).eps)
    relative_margin = 3 * eps + 2.0**-47  # The second term covers the rounding in the proof itself.
    min_magnitude = eps**2.5  # Slopes are divided by the margin, and must not overflow.
    return relative_margin * np.maximum(np.maximum(-low, high), min_magnitude)


def round_to_precision(values: Floats | list[Floats], precision: Precision) -> Floats:
    """Return `values` rounded to `precision`, as float64."""
    return np.asarray(values).astype(precision).astype(np.float64)


def _build_collision_error(rows: Ints) -> PrecisionError:
    return PrecisionError(rows, "have different labels, but no key was found that separates them.")
