"""The interface of a fitted net: `Lookup` predicts, and `Head` adds the net and its certificate.

A net is a score followed by a tail. `predict` does not run the tail: it evaluates the score and
looks the label up, among cuts (`CutHead`) or among slots (`SlotHead`).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.certificate import Certificate
from pleatnet.certificate.proof import RowProof
from pleatnet.classifier.fit.tradeoff import Curve
from pleatnet.classifier.fit.trend import Trend
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints


class Lookup(ABC):
    """A rule that gives a net's predictions without evaluating its tail.

    In every method `X` has shape (rows, columns), and `outputs` is `score.forward(X)`, of shape
    (rows,) for one output and (rows, outputs) for several.
    """

    lookup_kind: ClassVar[Literal["cuts", "slots"]]  # Selects the C template and the drawing.
    score: Network  # The front, which may have no layers, and its linear read-out.
    ranges: Ints | None  # For int32, the inclusive input bounds, of shape (columns, 2).

    @abstractmethod
    def predict(self, X: Floats, outputs: Floats | None = None) -> Ints:
        """Return each row's label index, of shape (rows,). `outputs` is computed if omitted."""

    @abstractmethod
    def compute_margins(self, outputs: Floats) -> Floats:
        """Return the input of the trend, of shape (rows, outputs), in score units."""

    @abstractmethod
    def find_unproven_rows(self, X: Floats, radius: Floats | float, expected: Bools | Ints) -> Ints:
        """Return the indices of rows whose label is not proven to be `expected` on x ± radius."""

    @abstractmethod
    def agrees_in_range(self, network: Network) -> bool:
        """Return whether `network` provably predicts the same on all inputs within `ranges`.

        The proof also excludes int32 overflow. Without `ranges`, the result is True.
        """

    def compute_out_of_range_mask(self, X: Floats) -> Bools:
        """Return the mask, shaped like `X`, of values outside `ranges`; all False without them.

        The C header returns -1 for a row with such a value, although `predict` gives it a label.
        """
        if self.ranges is None:
            return np.zeros(X.shape, bool)
        return (self.ranges[:, 0] > X) | (self.ranges[:, 1] < X)

    def prove_integer_rows(self, X: Floats, expected: Bools | Ints) -> RowProof | None:
        """Prove the rows by exact integer evaluation, or return None if that does not apply.

        The result holds for a network only if `agrees_in_range` is true of it.
        """
        return None


class RunPositions(NamedTuple):
    """The location of rows on the axis along which a head memorises its exceptions."""

    overruled: Bools  # Shape (rows,): whether the head's tail overrules its trend.
    positions: NDArray  # Shape (rows,): the score, or the slot index (-1 outside all slots).
    boundaries: Floats  # The ascending positions that separate runs. Each slot is one run.


@dataclass(frozen=True, kw_only=True)
class Head(Lookup):
    """One of a classifier's nets, with its lookup, trend and certificate."""

    network: Network  # Front and tail.
    certificate: Certificate
    errors: float  # The total weight of the training rows that are not proven correct.
    trend: Trend  # The smooth log-odds along the score, which ignores exceptions.
    alternations: int | None = None  # Label changes along the score, if it has one output.
    # Proven lower bounds for any net that solves the same problem: on its neurons, and at width 2
    # on its layers.
    least_size: int = 0
    least_depth: int = 0

    if TYPE_CHECKING:  # At run time an abstract property would become a subclass's field default.

        @property
        def tail(self) -> str:
            """The kind of tail: "none", "keyed", or a key of `tails.KINDS`."""

    @property
    def minimal(self) -> bool:
        """Whether it is proven that no smaller net solves the same problem."""
        return self.network.size == self.least_size

    @property
    def curve(self) -> Curve | None:
        """The depths that a tolerance could reach, with their errors; None if not known."""
        return None

    @property
    @abstractmethod
    def score_cuts(self) -> Floats:
        """The ascending scores at which the tail flips the label; empty if it reads a key."""

    @property
    @abstractmethod
    def tail_summary(self) -> str:
        """A sentence that tells a user what the tail does; empty if there is nothing to say."""

    @abstractmethod
    def locate_in_runs(self, X: Floats, outputs: Floats, predictions: Ints) -> RunPositions:
        """Locate the rows among the runs. `predictions` is this head's label for each row."""
