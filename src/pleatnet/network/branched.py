"""The `Network` subclass that patching a `Network` returns."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from pleatnet.network.bump import Branch, Bump
from pleatnet.network.network import Network
from pleatnet.utils.arrays import Floats


class BranchedNetwork(Network):
    """A network plus a branch, evaluated separately so that unpatched outputs are bit-identical.

    The two are merged into one chain only if `stacks` or `output` is read. The attribute names
    `dense`, `bumps` and `branch` are stored in users' pickles.
    """

    def __init__(self, dense: Network, bumps: Sequence[Bump]) -> None:
        self.dense, self.bumps, self.branch = (
            dense,
            bumps,
            Branch.from_bumps(bumps, dense.output[1]),
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("stacks", "output"):
            vars(self).update(vars(self.dense.with_bumps(self.bumps)))
        return object.__getattribute__(self, name)

    @property
    def n_outputs(self) -> int:
        return self.dense.n_outputs

    def check_rows(self, X: ArrayLike, name: str = "X") -> Floats:
        return self.dense.check_rows(X, name)

    def forward(self, X: ArrayLike) -> Floats:
        outputs = self.dense.forward(X)
        return outputs + self.branch.compute_logit_offsets(self.check_rows(X)).reshape(
            outputs.shape
        )
