"""The interface through which a search submits scores to be built into nets and certified."""

from enum import IntEnum
from typing import Protocol

from pleatnet.network import Network


class Verdict(IntEnum):
    """The outcome of submitting a score, ordered from worst to best."""

    UNPROVEN = 0  # No net on this score could be certified.
    LARGER = 1  # Its net costs at least as much as the best so far.
    ACCEPTED = 2  # Its net is the new best.


class ModelTracker(Protocol):
    """Holds the lowest-cost certified net so far."""

    @property
    def size(self) -> float:
        """The best net's neuron count, or infinity if there is no net yet."""

    def submit_score(self, score: Network, validated: bool = False) -> Verdict:
        """Build a net on `score`, and store it if it costs less than the best so far.

        `validated` means that the score is a log-odds that has been checked on held-out rows.
        """
