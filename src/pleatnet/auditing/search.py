"""The search for rules whose evidence is statistically significant.

Inputs: the table's distinct rows and their labels. A rule's *evidence* is the code length that it
saves, in nats. On shuffled labels it exceeds t with probability at most exp(-t), so a union bound
over all probes gives a threshold that limits false findings to `FALSE_FINDING_RATE`.

1. Sample the distinct rows, and fit every probe on each column and on the row order.
2. Screen pairs of columns, fit the best, and keep those that clearly outperform both columns.
3. If removing copies leaves too few rows, look for truth tables, which have no held-out score.

Step 1 costs a few sorts and cut searches for each column. Step 2 sorts a few hundred rows for each
pair, and fits a fixed number of pairs.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import comb, log, prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pleatnet.auditing.pairs import (
    PROBES_PER_PAIR,
    choose_pairs,
    generate_pair_probes,
    screen_pairs,
)
from pleatnet.auditing.probes import (
    MAX_DISCRETE_LEVELS,
    Column,
    Probe,
    generate_column_probes,
    generate_order_probes,
    select_varying_columns,
)
from pleatnet.auditing.rules import Rule, fit_rule
from pleatnet.auditing.sample import AuditSample, can_hold_out, compute_log_multinomial
from pleatnet.tables import TablePoints
from pleatnet.utils.arrays import Floats

FALSE_FINDING_RATE = 0.05  # Per table, split evenly between single columns and pairs.
MIN_SCORE, NEARLY_SOLVED_SCORE = 0.7, 0.95
LOW_INFORMATION_NATS = 100  # About 150 rows in balanced classes, or 25 rare rows among 500.

_TIE_TOLERANCE_NATS = 3.0  # A probe must exceed a simpler one's evidence by more than this.
_MISSINGNESS_FRACTION = 0.8  # Missingness is reported if it has this fraction of the best evidence.
_MIN_INFORMATION_NATS = 25  # About 40 rows in balanced classes.
# With more levels, a column is discrete only if its values are small-range integers.
_MAX_ARBITRARY_LEVELS = 4
_MIN_COVERAGE_PERCENT = 75  # Of all input combinations, for a truth table.
_MAX_EXPECTED_MISSING_ROWS = 5  # Per absent combination; a sample rarely lacks a more frequent one.
_MIN_TRUTH_TABLE_SCORE = 0.9  # The ROC AUC of a truth table with a few wrong labels.


class Search:
    """Runs the search on at most `max_rows` rows and `max_pairs` pairs of columns.

    `rules` holds the significant rules, and `sample` the rows searched. `too_few` is whether
    removing copies left too few rows to test on. `row_numbers` is as in `generate_order_probes`.
    """

    def __init__(
        self,
        points: TablePoints,
        classes: NDArray[Any],
        row_numbers: pd.Index,
        max_rows: int,
        max_pairs: int,
        seed: int,
    ) -> None:
        y, rng = points.y, np.random.default_rng(seed)
        self.sample = sample = AuditSample.draw_sample(
            points.sample_one_row_per_point(rng), y, classes, max_rows, rng
        )
        self.too_few = bool(points.duplicate_count) and (
            sample.baseline_cost < _MIN_INFORMATION_NATS or not can_hold_out(sample.y)
        )
        columns = select_varying_columns(points, sample.rows)
        self.rules, single_rules = _fit_single_rules(columns, sample, row_numbers)
        candidate_pairs = choose_pairs(
            columns, [rule.evidence for rule in single_rules[:-1]], max_pairs
        )
        self.n_columns, self.n_pairs = len(columns), len(candidate_pairs)
        self.n_pairs_untried = comb(len(columns), 2) - len(candidate_pairs)
        for first, second in screen_pairs(columns, candidate_pairs, sample, rng):
            rule, _ = fit_best_rule(
                generate_pair_probes(columns[first], columns[second], sample), sample
            )
            if _outperforms_single_rules(
                rule,
                [single_rules[first], single_rules[second]],
                len(candidate_pairs) * PROBES_PER_PAIR,
            ):
                self.rules.append(rule)

        # Copies count once, which may leave too little evidence for even a true rule.
        if self.too_few or (points.duplicate_count and sample.baseline_cost < LOW_INFORMATION_NATS):
            full_sample = AuditSample.draw_sample(np.arange(len(y)), y, classes, max_rows, rng)
            self._add_rules(_find_truth_table_rules(points, replace(full_sample, with_copies=True)))
        if self.too_few and points.has_conflicts:
            # An identifier or the row order may distinguish rows whose inputs are equal.
            unrepeated = np.diff(points.point_indices * len(classes) + y, prepend=-1).nonzero()[0]
            sample = AuditSample.draw_sample(unrepeated, y, classes, max_rows, rng)
            identifiers = [
                column
                for column in select_varying_columns(points, sample.rows)
                if column.identifier
            ]
            rules, _ = _fit_single_rules(identifiers, sample, row_numbers)
            self._add_rules(rule for rule in rules if rule.held_out.score >= NEARLY_SOLVED_SCORE)

    def _add_rules(self, rules: Iterable[Rule]) -> None:
        """Append those of `rules` whose columns have no rule yet."""
        covered_columns = {rule.probe.columns for rule in self.rules}
        self.rules.extend(rule for rule in rules if rule.probe.columns not in covered_columns)


def fit_best_rule(probes: Iterable[Probe], sample: AuditSample) -> tuple[Rule, int]:
    """Fit all `probes`; return the first rule with near-maximal evidence, and the probe count."""
    rules = [fit_rule(probe, sample) for probe in probes]
    max_evidence = max(rule.evidence for rule in rules)

    def is_near_best(rule: Rule) -> bool:
        fraction = _MISSINGNESS_FRACTION if rule.probe.kind == "missingness" else 1
        return rule.evidence >= min(max_evidence, fraction * max_evidence) - _TIE_TOLERANCE_NATS

    return next(filter(is_near_best, rules)), len(rules)


def _fit_single_rules(
    columns: list[Column], sample: AuditSample, row_numbers: pd.Index
) -> tuple[list[Rule], list[Rule]]:
    """Return the significant rules, and the best rule of each column and of the row order."""
    results = [fit_best_rule(generate_column_probes(column, sample), sample) for column in columns]
    results.append(fit_best_rule(generate_order_probes(sample, row_numbers), sample))
    best_rules = [rule for rule, _ in results]
    threshold = _compute_evidence_threshold(sum(n_probes for _, n_probes in results))
    return [rule for rule in best_rules if rule.evidence > threshold], best_rules


def _compute_evidence_threshold(n_tried: int) -> float:
    """Return the union-bound threshold in nats. `n_tried` includes pairs that were screened out."""
    return log(n_tried / (FALSE_FINDING_RATE / 2))


def _outperforms_single_rules(pair: Rule, single_rules: Sequence[Rule], n_tried: int) -> bool:
    """Return whether `pair` has substantially more evidence than either of its columns.

    `single_rules` holds the best rule of each of the two columns, and `n_tried` is the number of
    probes on all candidate pairs.
    """
    best_single = max(single_rules, key=lambda rule: rule.evidence)
    single_evidence = max(best_single.evidence, 0)
    gain = pair.evidence - single_evidence
    if gain <= _compute_evidence_threshold(n_tried):
        return False
    unexplained = pair.sample.baseline_cost - single_evidence
    if best_single.held_out.score >= NEARLY_SOLVED_SCORE:
        return gain >= 0.75 * unexplained
    return gain >= min(0.25 * unexplained, single_evidence)


def _find_truth_table_rules(points: TablePoints, sample: AuditSample) -> Iterator[Rule]:
    """Yield the rules on one column, or else on two, that determine every point's majority label.

    Any labelling of a few points is a function of some columns. So the rule must either be
    significant, or be short and come from a table with nearly every combination of inputs.
    """
    majority_labels, count_combinations = (
        points.class_counts.argmax(axis=1),
        points.count_combinations,
    )
    deciding_singles = [
        [name]
        for name in points.input_names
        if count_combinations([name], majority_labels) == count_combinations([name])
    ]
    columns = select_varying_columns(points, sample.rows)
    for names in deciding_singles or [points.deciding_columns]:
        match [column for column in columns if column.name in names]:
            case [column]:
                rule, _ = fit_best_rule(generate_column_probes(column, sample), sample)
            case [first, second]:
                rule, _ = fit_best_rule(generate_pair_probes(first, second, sample), sample)
            case _:
                continue
        is_short = np.count_nonzero(rule.counts.sum(axis=1)) <= MAX_DISCRETE_LEVELS
        if (rule.held_out.score >= MIN_SCORE and _is_significant(names, points)) or (
            rule.held_out.score >= _MIN_TRUTH_TABLE_SCORE and is_short and _is_full_grid(points)
        ):
            yield rule


def _is_significant(names: list[str], points: TablePoints) -> bool:
    """Return whether ``len(names)`` columns would rarely determine the labels after a shuffle."""
    counts = np.bincount(points.class_counts.argmax(axis=1))
    n_column_subsets = comb(len(points.input_names), len(names))
    log_labellings = points.count_combinations(names) * log(np.count_nonzero(counts))
    return compute_log_multinomial(counts) - log_labellings > log(
        n_column_subsets / FALSE_FINDING_RATE
    )


def _is_full_grid(points: TablePoints) -> bool:
    """Whether the inputs are discrete, and lack only a few combinations, as a sample may."""
    values = [np.unique(points.columns[name].values) for name in points.input_names]
    is_discrete = all(
        len(levels) <= _MAX_ARBITRARY_LEVELS
        or _are_small_range_integers(levels[np.isfinite(levels)])
        for levels in values
    )
    n_combinations, n_present = prod(map(len, values)), len(points.first_rows)
    if not is_discrete or 100 * n_present < _MIN_COVERAGE_PERCENT * n_combinations:
        return False
    row_counts = np.bincount(points.point_indices)
    frequencies = [
        np.bincount(level, row_counts)[level] / row_counts.sum()
        for level in points.value_codes.values()
    ]
    absent_probability = 1 - np.prod(frequencies, axis=0).sum()  # Assumes independent columns.
    return n_present == n_combinations or bool(
        row_counts.sum() * absent_probability
        <= _MAX_EXPECTED_MISSING_ROWS * (n_combinations - n_present)
    )


def _are_small_range_integers(values: Floats) -> bool:
    """Return whether ascending `values` are integers that span less than `MAX_DISCRETE_LEVELS`."""
    return not (values % 1).any() and values[-1] < values[0] + MAX_DISCRETE_LEVELS
