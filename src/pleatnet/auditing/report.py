"""The result of an audit, as an object, as JSON and as text."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pleatnet.auditing.conflicts import Conflict, convert_index_to_json, describe_conflicts
from pleatnet.auditing.finding import Finding

CAUTION = (
    "A strong legitimate feature looks the same as a leak. For each finding, ask whether it will "
    "be known, and mean the same, when you predict."
)


@dataclass(frozen=True)
class DoubtedRow:
    """An exception: a row that cross-validated models assign to the class `looks_like`.

    `index` is its key in `Audit.doubt`, and `doubt` its value there. For a data frame or a matrix,
    `line` is its position from 1, and the text names only `index`.
    """

    line: int
    index: Any
    label: str
    looks_like: str
    doubt: float
    _has_line: bool = field(default=True, repr=False)

    def __str__(self) -> str:
        row = f"line {self.line}" if self._has_line else f"index {self.index!r}"
        description = f"is labelled {self.label} but looks like {self.looks_like}"
        return f"{row} {description} (doubt {self.doubt:.2f})"

    def to_dict(self) -> dict[str, Any]:
        """Return the exception in JSON types."""
        return {
            "line": self.line,
            "index": convert_index_to_json(self.index),
            "label": self.label,
            "looks_like": self.looks_like,
            "doubt": self.doubt,
        }


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `audit`. Print it for a summary.

    Attributes
    ----------
    target : str
    rows : int
        Rows with a label.
    baseline_accuracy : float
        The accuracy of always answering the commonest class. Its ROC AUC is 0.5.
    shortcuts : list of Finding
        The strongest first.
    conflicts : list of Conflict
    exceptions : list of DoubtedRow
        The most doubted first.
    doubt : pandas Series
        The evidence from other rows against each row's label, from 0 to 1, with the table's
        index; NaN without a label.
    copies : int
        Rows with the same inputs as an earlier one, which were not counted again.
    too_few : str
        Empty unless too few distinct rows remain to test on. It then states that, and whether
        the columns determine the label.
    columns_tried, pairs_tried, pairs_untried : int
    notes : list of str
        What was sampled, skipped or left untried.
    """

    target: str
    rows: int
    baseline_accuracy: float
    shortcuts: list[Finding]
    conflicts: list[Conflict]
    exceptions: list[DoubtedRow]
    copies: int
    too_few: str
    columns_tried: int
    pairs_tried: int
    pairs_untried: int
    notes: list[str]
    _doubt: Callable[[], pd.Series] = field(compare=False)

    @property
    def doubt(self) -> pd.Series:
        """Each row's doubt. If the audit fitted no models, it is computed on first access."""
        return self._doubt()

    def to_dict(self) -> dict[str, Any]:
        """Return the audit in JSON types, as `pleatnet audit --json` prints it."""
        return {
            "target": self.target,
            "rows": self.rows,
            "baseline_accuracy": self.baseline_accuracy,
            "shortcuts": [finding.to_dict() for finding in self.shortcuts],
            "conflicts": [conflict.to_dict() for conflict in self.conflicts],
            "exceptions": [row.to_dict() for row in self.exceptions],
            "copies": self.copies,
            "too_few": self.too_few,
            "columns_tried": self.columns_tried,
            "pairs_tried": self.pairs_tried,
            "pairs_untried": self.pairs_untried,
            "notes": self.notes,
            "baseline_score": 0.5,
        }

    def format_summary(self) -> list[tuple[int, str]]:
        """Return the summary as (indentation level, text) pairs; headings are at level 0."""
        heading = (
            f"Audit of {self.target} (rows: {self.rows:,}; columns tried: {self.columns_tried:,}; "
            f"pairs tried: {self.pairs_tried:,})"
        )
        lines = [(0, heading), *[(1, self.too_few)] * bool(self.too_few)]
        if self.shortcuts or not self.too_few:
            lines.append((1, CAUTION if self.shortcuts else "No shortcut was found."))
        for rank, finding in enumerate(self.shortcuts, 1):
            suffix = ": nearly determines the label" if finding.nearly_solves else ""
            lines.append((0, f"{rank}. {finding.title} ({finding.kind}){suffix}"))
            lines += [(1, text) for text in self._format_metrics(finding)]
            lines += [(2, text) for text in finding.rule]
        if self.conflicts:
            lines.append((0, f"Conflicts: {len(self.conflicts):,}"))
            lines += [(1, sentence) for sentence in describe_conflicts(self.conflicts)]
        if self.exceptions:
            lines.append((0, "Exceptions, the likeliest wrong label first"))
            lines += [(1, str(row)) for row in self.exceptions]
        if self.notes:
            lines += [(0, "Notes"), *((1, note) for note in self.notes)]
        return lines

    def _format_metrics(self, finding: Finding) -> list[str]:
        scope = "held-out" if finding.held_out else "on these rows, with none held out:"
        metrics = [
            f"{scope} ROC AUC {finding.score:.3f} (chance 0.5), "
            f"accuracy {finding.accuracy:.1%} (baseline {self.baseline_accuracy:.1%})"
        ]
        owner = "the table's"
        if len(finding.class_scores) > 2:
            owner = "that class's"
            label, score = max(finding.class_scores.items(), key=lambda item: item[1])
            metrics.append(f"best at separating {label} from the rest: ROC AUC {score:.3f}")
        if finding.net_with:
            without = f", {finding.net_without} without" if finding.net_without else ""
            metrics.append(f"depth of {owner} net: {finding.net_with} with it{without}")
        return metrics

    def __repr__(self) -> str:
        return "\n".join(
            "  " * level + text if level else "\n" + text for level, text in self.format_summary()
        ).strip()
