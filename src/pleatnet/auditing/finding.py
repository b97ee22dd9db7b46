"""A shortcut as an audit reports it, with its description and its figure."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import rel_entr

from pleatnet.auditing.net_sizes import NetSize, fit_ignoring_conflicts
from pleatnet.auditing.rules import Rule
from pleatnet.auditing.search import NEARLY_SOLVED_SCORE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_DESCRIBED_CELLS = 4


@dataclass(frozen=True)
class Finding:
    """A rule that predicts the label from at most two columns.

    Attributes
    ----------
    columns : list of str
        Empty for the order of the rows.
    kind : str
        "column", "identifier", "missingness", "row_order", or for a pair "equality",
        "difference", "sum", "ratio", "product" or "combination".
    title : str
        A description of the quantity that the rule reads.
    rule : list of str
        Sentences that describe the rule's most informative cells, over all the rows searched.
    score : float
        Held-out ROC AUC: 0.5 is chance. With several classes, the mean of `class_scores`.
    class_scores : dict
        Held-out ROC AUC of each class against the rest, for classes of at least five rows.
    accuracy : float
        Held-out accuracy.
    held_out : bool
        False where the distinct rows are too few to hold any out. The scores then describe the
        table's own rows, copies included, and say nothing of other inputs.
    net_with, net_without : NetSize or None
        The size of a net that also receives this rule's prediction, and of one without its columns.
        With several classes, these are nets for the class that the rule predicts best.
        None where no net was fitted.
    """

    columns: list[str]
    kind: str
    title: str
    rule: list[str]
    score: float
    class_scores: dict[str, float]
    accuracy: float
    held_out: bool
    net_with: NetSize | None
    net_without: NetSize | None
    _fitted: Rule = field(repr=False, compare=False)

    @classmethod
    def from_rule(
        cls, rule: Rule, net_with: NetSize | None = None, net_without: NetSize | None = None
    ) -> Finding:
        """Describe and cross-validate `rule`. The net sizes are stored as given."""
        probe, held_out = rule.probe, rule.held_out
        by_class = zip(rule.sample.classes, held_out.class_scores, strict=True)
        return cls(
            columns=list(probe.columns),
            kind=probe.kind,
            title=probe.title,
            rule=_describe_rule(rule),
            score=held_out.score,
            class_scores={str(label): float(auc) for label, auc in by_class if auc >= 0},
            accuracy=held_out.accuracy,
            held_out=not rule.sample.with_copies,
            net_with=net_with,
            net_without=net_without,
            _fitted=rule,
        )

    @property
    def nearly_solves(self) -> bool:
        """Whether `score` is 0.95 or more."""
        return self.score >= NEARLY_SOLVED_SCORE

    def figure(self) -> Figure:
        """Plot the rows along this finding's axis, with the cuts of a net fitted to it."""
        from pleatnet.figures import score_line  # Deferred, as matplotlib is optional.

        rule = self._fitted
        sample, axis, class_index = rule.sample, rule.probe.axis, rule.held_out.best_class
        label = str(sample.classes[class_index])
        other_label = str(sample.classes[0]) if len(sample.classes) == 2 else f"not {label}"
        y = np.where(sample.y == class_index, label, other_label)

        if axis and not rule.groups and len(set(y[axis.sorted_indices])) == 2:
            name, scores, y = axis.name, axis.values[axis.sorted_indices], y[axis.sorted_indices]
        else:
            name, scores = (
                f"fraction of {label} in the row's group",
                rule.cell_probabilities[rule.cells, class_index],
            )
        # Values that differ only by rounding, as 0.3 - 0.1 and 0.2 do, are one point.
        digits = 11 - int(np.log10(np.abs(scores).max() or 1.0))
        X = scores.round(digits)[:, None]

        figure = score_line(fit_ignoring_conflicts(X, y, projection=[1.0]), X, y)
        figure.axes[0].set_xlabel(name, parse_math=False)
        figure.suptitle(f"{self.title}: ROC AUC {self.score:.3f}", parse_math=False)
        return figure

    def to_dict(self) -> dict[str, Any]:
        """Return the finding in JSON types."""
        return {
            "columns": self.columns,
            "kind": self.kind,
            "title": self.title,
            "rule": self.rule,
            "score": self.score,
            "class_scores": self.class_scores,
            "accuracy": self.accuracy,
            "held_out": self.held_out,
            "depth_with": self.net_with and self.net_with.depth,
            "forced_errors_with": self.net_with and self.net_with.forced_errors,
            "depth_without": self.net_without and self.net_without.depth,
            "forced_errors_without": self.net_without and self.net_without.forced_errors,
            "nearly_solves": self.nearly_solves,
        }


def _describe_rule(rule: Rule) -> list[str]:
    """Return a sentence on the rows and labels of each of the rule's most informative cells."""
    sample, totals = rule.sample, rule.sample.distinct_counts
    noun = "distinct rows" if totals.sum() < sample.table_counts.sum() else "rows"
    counts = rule.counts * totals / sample.class_counts
    sizes = counts.sum(axis=1)
    priors = totals / totals.sum()
    divergences = rel_entr(counts, sizes[:, None] * priors).sum(axis=1)
    nonempty_cells = np.flatnonzero(sizes)
    described_cells = np.sort(
        nonempty_cells[
            np.argsort(-divergences[nonempty_cells], kind="stable")[:_MAX_DESCRIBED_CELLS]
        ]
    )

    qualifier = "about " if len(sample.y) < totals.sum() else ""
    sentences = []
    for cell in described_cells:
        # The most over-represented class, which in an imbalanced table may not be the majority.
        class_index = rel_entr(counts[cell] / sizes[cell], priors).argmax()
        sentences.append(
            f"where {_describe_cell(rule, cell)}: "
            f"{counts[cell, class_index] / sizes[cell]:.0%} of {qualifier}"
            f"{sizes[cell]:,.0f} {noun} are labelled "
            f"{sample.classes[class_index]} ({priors[class_index]:.0%} overall)"
        )
    if len(nonempty_cells) > len(described_cells):
        sentences.append(f"and {len(nonempty_cells) - len(described_cells):,} more of these")
    return sentences


def _describe_cell(rule: Rule, cell: int) -> str:
    """Return the condition that the rows of `cell` satisfy, such as "age is 20 to 35"."""
    rows = np.flatnonzero(rule.cells == cell)
    clauses = [rule.groups.describe_row(rows[0])] if rule.groups else []
    if axis := rule.probe.axis:
        values = axis.values[rows]
        if np.isnan(values[0]):
            clauses.append(f"{axis.name} is missing")
        else:
            endpoints = dict.fromkeys(
                axis.format_cell(row) for row in rows[[values.argmin(), values.argmax()]]
            )
            clauses.append(f"{axis.name} is {' to '.join(endpoints)}")
    return " and ".join(clauses)
