"""The entry points: the full `audit`, and the quick single-column check that `fit` prints."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pleatnet.auditing.doubt import LabelCheck
from pleatnet.auditing.finding import Finding
from pleatnet.auditing.net_sizes import TableNets
from pleatnet.auditing.probes import generate_column_probes, select_varying_columns
from pleatnet.auditing.report import Audit
from pleatnet.auditing.rules import Rule
from pleatnet.auditing.sample import FOLD_COUNT, AuditSample, can_hold_out
from pleatnet.auditing.search import (
    LOW_INFORMATION_NATS,
    MIN_SCORE,
    NEARLY_SOLVED_SCORE,
    Search,
    fit_best_rule,
)
from pleatnet.errors import PleatnetError, TableError, format_list
from pleatnet.messages import Message, Parameter
from pleatnet.tables import LabelledRows, Table, TablePoints, find_column, labelled, to_table
from pleatnet.training.sampling import sample_stratified_rows
from pleatnet.utils.arrays import Ints

# The search samples a large table: this many cells, within these (minimum, maximum) row counts.
_AUDIT_CELLS, _AUDIT_ROW_LIMITS = 4_000_000, (2_000, 200_000)
_QUICK_CELLS, _QUICK_ROW_LIMITS = 400_000, (500, 20_000)
_QUICK_CANDIDATE_COUNT = 10
_MIN_CELL_SURPRISAL = 10  # In nats: a probability of about 2**-15.


def audit(
    table: Any,
    target: str | int | ArrayLike,
    *,
    drop: Sequence[str | int] = (),
    na_label: bool | None = None,
    top: int = 10,
    min_score: float = MIN_SCORE,
    max_pairs: int = 20_000,
    nets: bool = True,
    effort: float = 0.0,
    random_state: int = 0,
) -> Audit:
    """Search for rules that predict the label from one column, two columns or the row order.

    A strong legitimate feature is indistinguishable from a leak, so review each finding. If the
    labels are shuffled, the probability of any finding is at most 5%, however many rules are tried.

    Parameters
    ----------
    table : path, Table, matrix, or pandas or polars DataFrame
        A frame's named index counts as a column.
    target : str, int or array-like of shape (rows,)
        The label's column, by name or by position from 1; or the labels, in the rows' order.
    drop : sequence of str or int
        Columns to leave out.
    na_label : bool, optional
        Whether `NA` in the target is a class or a missing value; by default this is inferred.
    top : int
        The maximum number of findings, and of exceptions, to list.
    min_score : float
        The minimum held-out ROC AUC of a listed finding. A finding that nearly determines one of
        several classes is listed regardless of its mean. So is one that determines the label of a
        few rows, unless this is raised above its default.
    max_pairs : int
        The maximum number of pairs of columns to try.
    nets : bool
        Whether to fit models, which give the depths, conflicts and exceptions.
    effort : float
        The effort of those fits; see `PleatClassifier`.
    random_state : int
        Seeds the samples and folds.

    Returns
    -------
    Audit
        Print it for a summary; `.shortcuts` holds the findings, the strongest first, and
        `.doubt` says for each row how likely its label is wrong.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"size": [3, 1, 4, 1, 5] * 20, "sold": ["no", "yes"] * 50})
    >>> audit(table, "sold", nets=False).shortcuts[0].title
    'the order of the rows'
    """
    for name, value, minimum in [
        ("top", top, 1),
        ("max_pairs", max_pairs, 0),
        ("random_state", random_state, 0),
    ]:
        if value < minimum:
            raise PleatnetError(t"{Parameter(name)} must be at least {minimum}, got {value}.")
    if not 0 <= min_score <= 1:
        raise PleatnetError(t"{Parameter('min_score')} must be between 0 and 1, got {min_score}.")
    labelled_rows, has_label = _read_labelled_rows(table, target, drop, na_label)
    y, classes = pd.factorize(np.asarray(labelled_rows.labels), sort=True)
    if not can_hold_out(y):
        raise TableError(
            "An audit cross-validates, "
            f"so it needs two classes with at least {FOLD_COUNT} rows each; "
            f"the target {labelled_rows.target!r} has "
            f"{np.count_nonzero(np.bincount(y) >= FOLD_COUNT)}. "
            "Add rows, or choose another target."
        )
    points = TablePoints(labelled_rows.features, y)
    max_rows = _compute_sample_size(labelled_rows.features, y, _AUDIT_CELLS, _AUDIT_ROW_LIMITS)
    has_lines = _is_file_table(table) or labelled_rows.features.index.name == "line"
    row_numbers = (
        pd.Index(labelled_rows.lines, name="the line")
        if has_lines
        else pd.Index(np.flatnonzero(has_label), name="the row's position")
    )
    search = Search(points, classes, row_numbers, max_rows, max_pairs, random_state)
    rules = _sort_by_score([rule for rule in search.rules if _should_report(rule, min_score)])
    notes = _build_search_notes(search, len(rules) - top, labelled_rows.skipped_count, points)

    findings, conflicts, exceptions = [Finding.from_rule(rule) for rule in rules[:top]], [], []
    label_check = LabelCheck(labelled_rows, has_label, points, random_state, has_lines)
    class_names = classes.astype(str).tolist()
    if nets:
        try:
            conflicts = label_check.list_conflicts()
            notes += _build_dropped_column_notes(labelled_rows) if conflicts else []
            exceptions = label_check.list_exceptions(class_names, top)
            table_nets = TableNets(label_check.matrix, label_check.encoder, effort, random_state)
            findings = [
                Finding.from_rule(rule, *table_nets.measure_sizes(rule)) for rule in rules[:top]
            ]
            notes += [table_nets.format_note(len(search.sample.y))] if findings else []
        except TableError as error:
            notes.append(Message(t"No net was fitted. {error}"))
    return Audit(
        target=str(labelled_rows.target),
        rows=len(y),
        baseline_accuracy=float(np.bincount(y).max() / len(y)),
        shortcuts=findings,
        conflicts=conflicts,
        exceptions=exceptions,
        copies=points.duplicate_count,
        too_few=points.describe_insufficient_points() if search.too_few else "",
        columns_tried=search.n_columns,
        pairs_tried=search.n_pairs,
        pairs_untried=search.n_pairs_untried,
        notes=notes,
        _doubt=label_check.compute_doubt,
    )


def find_best_single_column(features: pd.DataFrame, labels: ArrayLike) -> Finding | None:
    """Find the column that best predicts the label alone, from a sample of at most 20,000 rows.

    Parameters
    ----------
    features : pandas DataFrame
        Cells as read, not yet encoded.
    labels : array-like of shape (rows,)

    Returns
    -------
    Finding or None
        The best, however weak. None if no column varies or there are too few rows to hold out.
    """
    y, classes = pd.factorize(np.asarray(labels), sort=True)
    max_rows, rng = (
        _compute_sample_size(features, y, _QUICK_CELLS, _QUICK_ROW_LIMITS),
        np.random.default_rng(0),
    )
    points = TablePoints(features, y, np.sort(sample_stratified_rows(y, max_rows, rng)))
    if points.duplicate_count and len(points.input_names) < features.shape[1] and max_rows < len(y):
        points = TablePoints(features, y)  # A sample may lack the originals of numbered copies.
    sample = AuditSample.draw_sample(
        points.sample_one_row_per_point(rng), points.y, classes, max_rows, rng
    )
    if not can_hold_out(sample.y):
        return None
    counts = np.bincount(y)
    sample = replace(sample, table_counts=counts, distinct_counts=counts, thorough=False)
    columns = select_varying_columns(points, sample.rows)
    rules = [fit_best_rule(generate_column_probes(column, sample), sample)[0] for column in columns]
    candidates = sorted(rules, key=lambda rule: -rule.evidence)[:_QUICK_CANDIDATE_COUNT]
    return Finding.from_rule(_sort_by_score(candidates)[0]) if candidates else None


def _is_file_table(source: Any) -> bool:
    return isinstance(source, Table | str | os.PathLike)


def _read_labelled_rows(
    source: Any, target: Any, drop: Sequence[str | int], na_label: bool | None
) -> tuple[LabelledRows, pd.Series]:
    """Return the labelled rows, and a mask of them with the index of `source`.

    A data frame's named index levels become columns, because they can leak the label too.
    """
    table = to_table(source)
    frame, index = table.frame.copy(deep=False), table.frame.index
    if isinstance(source, pd.DataFrame):
        index = source.index
    elif not _is_file_table(source):
        index = pd.RangeIndex(len(frame))
    original_columns = list(frame.columns)

    def add_column(name: str, values: Any) -> str:
        while name in frame.columns:
            name += "'"
        frame[name] = pd.Series(values).array
        return name

    levels = [(level, name) for level, name in enumerate(index.names) if name is not None]
    # The index holds line numbers.
    if index.equals(frame.index) and index.name == frame.index.name:
        levels = []
    index_columns = [add_column(str(name), index.get_level_values(level)) for level, name in levels]

    def resolve_column(column: str | int) -> str:
        """Return the name of `column`. An integer position counts only the original columns."""
        return str(column) if column in index_columns else find_column(original_columns, column)

    if np.ndim(target):
        labels = pd.DataFrame(target if hasattr(target, "iloc") else np.asarray(target, object))
        if labels.shape != (len(frame), 1):
            raise TableError(
                t"The table has {len(frame):,} rows, and the labels have the shape {labels.shape}. "
                t"{Parameter('target')} must be a column's name, or one label for each row."
            )
        name = add_column(
            str(getattr(target, "name", None) or "label"), labels.iloc[:, 0].infer_objects()
        )
    else:
        name = resolve_column(target)
    rows = labelled(
        replace(table, frame=frame), name, [resolve_column(dropped) for dropped in drop], na_label
    )
    return rows, pd.Series(frame.index.isin(rows.lines), index)


def _compute_sample_size(
    features: pd.DataFrame, y: Ints, max_cells: int, row_limits: tuple[int, int]
) -> int:
    """Return the number of rows that fit in `max_cells`; a class costs about as much as a column.

    The result is clipped to `row_limits`, and then raised to one row for each fold and class.
    """
    n_classes = int(y.max()) + 1
    return max(
        int(np.clip(max_cells // max(features.shape[1], n_classes), *row_limits)),
        FOLD_COUNT * n_classes,
    )


def _should_report(rule: Rule, min_score: float) -> bool:
    """Return whether `rule` qualifies as a finding; see `min_score` in `audit`."""
    best_class_score = float(rule.held_out.class_scores[rule.held_out.best_class])
    is_multiclass = len(rule.sample.classes) > 2
    return (
        rule.held_out.score >= min_score
        or (is_multiclass and best_class_score >= NEARLY_SOLVED_SCORE)
        or (min_score <= MIN_SCORE and _has_pure_cell(rule))
    )


def _has_pure_cell(rule: Rule) -> bool:
    """Return whether a cell of under half the rows is almost all one class, beyond chance.

    Such a cell barely affects the ROC AUC.
    """
    sizes, priors = rule.counts.sum(axis=1, keepdims=True), rule.sample.priors
    is_pure = sizes - rule.counts <= 0.1 * sizes * (1 - priors)
    is_significant = -rule.counts * np.log(priors) > _MIN_CELL_SURPRISAL
    return bool((is_pure & is_significant & (sizes < sizes.sum() / 2)).any())


def _sort_by_score(rules: list[Rule]) -> list[Rule]:
    """Sort by descending held-out score. Ties keep their order: columns, row order, then pairs."""
    return sorted(rules, key=lambda rule: -round(rule.held_out.score, 9))


def _build_dropped_column_notes(rows: LabelledRows) -> list[str]:
    """Return a note that names the dropped columns, if there are any."""
    names = [repr(name) for name in rows.all_features if name not in rows.features]
    return [f"Dropped, and not compared in conflicts: {format_list(names)}."] if names else []


def _build_search_notes(
    search: Search, n_unlisted: int, n_skipped: int, points: TablePoints
) -> list[str]:
    """Return the report's notes on what was sampled, skipped or omitted."""
    notes: list[str] = []
    sample = search.sample
    if n_unlisted > 0:
        notes.append(
            Message(
                t"Weaker findings left out: {n_unlisted:,}. Raise {Parameter('top')} to see them."
            )
        )
    if n_skipped:
        notes.append(f"Rows skipped for having no label: {n_skipped:,}.")
    if points.duplicate_count:
        notes.append(
            f"Copies of other rows' inputs, not counted again: {points.duplicate_count:,}."
        )
    if len(sample.y) < len(points.first_rows):
        notes.append(f"The search read a random sample of {len(sample.y):,} rows.")
    if sample.baseline_cost < LOW_INFORMATION_NATS:
        notes.append(
            "There are too few rows outside the commonest class to distinguish a weak or complex "
            "shortcut from chance, so one may have been missed."
        )
    if search.n_pairs_untried:
        notes.append(
            Message(
                t"Pairs of columns left untried: {search.n_pairs_untried:,}. Dates, the strongest "
                t"columns and neighbours in the table had priority. "
                t"Raise {Parameter('max_pairs')} to try more."
            )
        )
    return notes
