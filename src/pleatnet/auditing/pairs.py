"""Pairs of columns: selection within a budget, a fast screening pass, and each pair's probes."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import comb, isqrt

import numpy as np
import pandas as pd

from pleatnet.auditing.cuts import find_quadrant_threshold
from pleatnet.auditing.probes import (
    MAX_DISCRETE_LEVELS,
    RARE_GROUP_NAME,
    Column,
    Groups,
    Probe,
    build_derived_column,
    encode_levels,
)
from pleatnet.auditing.sample import AuditSample
from pleatnet.training.sampling import sample_stratified_rows
from pleatnet.utils.arrays import Bools, Floats, Ints

_ARITHMETIC_OPERATIONS = {
    "difference": (np.subtract, "-"),
    "sum": (np.add, "+"),
    "ratio": (np.divide, "/"),
    "product": (np.multiply, "*"),
}
PROBES_PER_PAIR = len(_ARITHMETIC_OPERATIONS) + 2

_SCREEN_ROWS = 600
_SCREEN_BATCH = 1000
_SCREEN_BIN_COUNTS = (2, 8)  # Fine bins find a threshold anywhere, but scatter a rare class.
_MAX_SCREENED_PAIRS = 40


def choose_pairs(columns: Sequence[Column], evidence: Sequence[float], max_pairs: int) -> Ints:
    """Return up to `max_pairs` pairs of column indices, shaped (pairs, 2), the lower index first.

    If not all pairs fit, half of the budget goes to dates and the columns with the highest
    `evidence`, and the rest to nearby columns, such as `start` and `end`.
    """
    n_columns = len(columns)
    if comb(n_columns, 2) <= max_pairs:
        return np.column_stack(np.triu_indices(n_columns, 1))
    by_priority = sorted(
        range(n_columns), key=lambda index: (columns[index].kind != "date", -evidence[index])
    )
    top_columns = np.sort(np.array(by_priority)[: isqrt(max_pairs)])
    candidates = [top_columns[np.column_stack(np.triu_indices(len(top_columns), 1))]]
    for distance in range(1, min(n_columns, 2 * max_pairs // n_columns + 2)):
        candidates.append(np.arange(n_columns - distance)[:, None] + np.array([0, distance]))
    return pd.DataFrame(np.concatenate(candidates)).drop_duplicates().to_numpy()[:max_pairs]


def screen_pairs(
    columns: Sequence[Column], pairs: Ints, sample: AuditSample, rng: np.random.Generator
) -> Ints:
    """Return the `pairs` that most reduce label alternations, relative to their better column.

    A few hundred sampled rows are sorted by each way of combining a pair; a good ordering has few
    label changes between neighbours. At most `_MAX_SCREENED_PAIRS` pairs are returned.
    Both `pairs` and the result hold indices into `columns`, shaped (pairs, 2).
    """
    if len(pairs) <= _MAX_SCREENED_PAIRS:
        return pairs
    # The rows are shuffled, so that ties are broken randomly.
    rows = sample_stratified_rows(sample.y, _SCREEN_ROWS, rng)
    y = sample.y[rows]
    values = np.array([column.values[rows] for column in columns])
    equality_keys = np.array([column.equality_keys[rows] for column in columns])
    ranks = pd.DataFrame(values).rank(axis=1, method="min", na_option="top").to_numpy() - 1
    is_discrete = np.array([column.is_discrete for column in columns])
    binnings = [
        np.where(is_discrete[:, None], ranks, ranks * n_bins // len(rows))
        for n_bins in _SCREEN_BIN_COUNTS
    ]

    def count_alternations(keys: Floats) -> Ints:
        labels = y[np.argsort(keys, axis=1)]
        return np.count_nonzero(labels[:, 1:] != labels[:, :-1], axis=1)

    column_alternations = count_alternations(ranks)
    gains = []
    for batch in np.array_split(pairs, -(-len(pairs) // _SCREEN_BATCH)):
        first, second = np.where(is_discrete[batch[:, 1:]], batch[:, ::-1], batch).T
        with np.errstate(all="ignore"):
            keys = [
                operation(values[first], values[second])
                for operation, _ in _ARITHMETIC_OPERATIONS.values()
            ]
        keys += [bins[first] * len(rows) + ranks[second] for bins in binnings]
        keys.append(1.0 * (equality_keys[first] == equality_keys[second]))
        pair_alternations = np.min([count_alternations(key) for key in keys], axis=0)
        baseline = np.minimum(column_alternations[first], column_alternations[second])
        gains.append((baseline - pair_alternations) / np.sqrt(baseline + 1))
    return pairs[np.argsort(-np.concatenate(gains), kind="stable")[:_MAX_SCREENED_PAIRS]]


def generate_pair_probes(first: Column, second: Column, sample: AuditSample) -> Iterator[Probe]:
    """Yield the probes on the columns `first` and `second`, the simplest first."""
    first_name, second_name = first.name, second.name
    make_probe = partial(Probe, (first_name, second_name))
    if first.kind == second.kind:
        equal = first.equality_keys == second.equality_keys
        groups = Groups.from_names(
            1 * equal,
            f"{first_name} differs from {second_name}",
            f"{first_name} equals {second_name}",
        )
        yield make_probe("equality", f"whether {first_name} equals {second_name}", groups)

    if first.kind == second.kind == "date":
        days = build_derived_column(
            f"the days from {first_name} to {second_name}", (second.values - first.values) / 86400
        )
        yield make_probe("difference", days.name, axis=days)
    elif first.kind == second.kind == "number":
        for kind, (operation, symbol) in _ARITHMETIC_OPERATIONS.items():
            with np.errstate(all="ignore"):
                result = build_derived_column(
                    f"{second_name} {symbol} {first_name}", operation(second.values, first.values)
                )
            yield make_probe(kind, result.name, axis=result)

    make_combination = partial(
        make_probe, "combination", f"{first_name} together with {second_name}"
    )
    if first.is_discrete and second.is_discrete:
        yield make_combination(_cross_groups(first, second))
    elif first.is_discrete or second.is_discrete:
        levels, ordered = (first, second) if first.is_discrete else (second, first)
        yield make_combination(levels.group_rows(MAX_DISCRETE_LEVELS), ordered)
    else:
        yield make_combination(partial(_split_at_threshold, first, second, sample), second)


def _cross_groups(first: Column, second: Column) -> Groups:
    """Group the rows by their combination of values in two discrete columns."""
    first_groups, second_groups = first.group_rows(), second.group_rows()
    codes = encode_levels(
        first_groups.codes * (second_groups.codes.max() + 1) + second_groups.codes
    )
    return Groups(
        codes,
        lambda row: (
            f"{first_groups.describe_row(row)} and {second_groups.describe_row(row)}"
            if codes[row]
            else RARE_GROUP_NAME
        ),
    )


def _split_at_threshold(axis: Column, other: Column, sample: AuditSample, train: Bools) -> Groups:
    """Group the rows by the threshold on `axis` that best complements a cut along `other`.

    The threshold is chosen on the rows in the mask `train`. Missing values form a third group.
    """
    cut, cost = find_quadrant_threshold(
        axis.values[train], other.values[train], sample.y[train], sample
    )
    codes = np.select([axis.values <= cut, axis.values > cut], [0, 1], 2)
    threshold_text = axis.format_cell(int(np.argmax(axis.values == cut)))
    names = [
        f"{axis.name} is {side}"
        for side in (f"at most {threshold_text}", f"above {threshold_text}", "missing")
    ]
    return Groups.from_names(codes, *names, cost=cost)
