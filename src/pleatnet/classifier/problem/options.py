"""The estimator's parameters in validated form."""

from dataclasses import dataclass
from typing import Literal

from pleatnet.utils.arrays import Floats, Ints, Precision


@dataclass(frozen=True)
class Options:
    """Individually validated parameters. `Recipe.from_options` checks their combination."""

    method: Literal["pleat", "paper"]
    projection: Floats | None
    max_width: int | None
    objective: Literal["size", "accuracy", "bytes"]
    tolerance: float
    precision: Precision | Literal["int32"]
    effort: float
    seed: int
    radius: Floats | None = None  # Shape (columns,); None if every radius is 0.
    max_bytes: int | None = None
    ranges: Ints | None = None  # Shape (columns, 2): inputs that must not overflow int32.

    @property
    def searches_score(self) -> bool:
        """Whether the score comes from a search, rather than from the user or a random draw."""
        return self.projection is None and self.method == "pleat"

    @property
    def counts_bytes(self) -> bool:
        """Whether the C header's bytes are minimised or limited."""
        return self.objective == "bytes" or self.max_bytes is not None

    @property
    def dtype(self) -> Precision:
        """The dtype of the nets' arrays. float64 holds an int32 net's integers exactly."""
        return "float32" if self.precision == "float32" else "float64"
