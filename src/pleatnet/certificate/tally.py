"""Counts of a model's proven and misclassified rows, shared by every report, page and export."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pleatnet.certificate.proof import Certificate
from pleatnet.utils.arrays import Ints


@dataclass(frozen=True)
class RowTally:
    """The rows of positive weight, divided into proven, misclassified and unproven.

    Attributes
    ----------
    proven_count : int
        The number of rows on which every net is proven right, on the whole box if there is one.
    misclassified : list of int
        The indices of the rows on which `predict` is wrong.
    unproven : list of int
        The indices of the other rows: `predict` is right, but no proof covers it. Rounding could
        change the answer, or part of the row's box fails, or the row is outside an int32 model's
        ranges, or, with a net for each class, one net is wrong and the trends break the tie.
    """

    proven_count: int
    misclassified: list[int]
    unproven: list[int]

    def to_report(self, lines: Ints) -> dict[str, Any]:
        """Return the keys of a JSON report, given each row's line number in its file."""
        return {
            "proven": self.proven_count,
            "misclassified": len(self.misclassified),
            "misclassified_lines": lines[self.misclassified].tolist(),
            "unproven": len(self.unproven),
            "unproven_lines": lines[self.unproven].tolist(),
        }


def tally_rows(certificates: Sequence[Certificate], misclassified: Iterable[int]) -> RowTally:
    """Combine the certificates of a model's nets with the indices of its wrong predictions.

    A row of weight 0 is in no certificate, and is left out even if `misclassified` lists it.
    """
    failed = {index for certificate in certificates for index in certificate.misclassified}
    wrong_predictions = failed.intersection(misclassified)
    return RowTally(
        certificates[0].n_rows - len(failed),
        sorted(wrong_predictions),
        sorted(failed - wrong_predictions),
    )
