"""The interface of a tail: its input (`TailSpec`), output (`Tail`) and builder (`TailKind`)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from pleatnet.classifier.tails.layout import Layout
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints, Layer, Precision, Stack

MAX_PROOF_WORK = 15 * 10**9  # Limit on rows × weights for tails that are proven layer by layer.


class Steps(NamedTuple):
    """The role of each layer of a tail.

    Attributes
    ----------
    kinds : list of str
        Per layer, a key of `TailKind.captions`. Model files store these values.
    spans : array of shape (n_layers, 2)
        Per layer, the start and end of the score interval that it processes.
    """

    kinds: list[str]
    spans: Floats


@dataclass(frozen=True)
class Tail:
    """Layers that map a score to an output whose sign changes at each of `cuts`.

    Attributes
    ----------
    stacks : list of Stack
        The hidden layers. The first layer (or `output`, if there is none) has one input: the score.
    output : tuple
        The output's weights, of shape (last_width,), and its bias.
    cuts : array of shape (n_cuts,)
        The ascending scores at which the prediction changes.
    first_positive : bool
        Whether the prediction is positive below the first cut.
    steps : Steps
    trend_label : array of shape (n_intervals,), or None
        The trend that the tail was built for, if it may differ from `TailSpec.trend_label`.
    """

    stacks: list[Stack]
    output: tuple[Floats, float]
    cuts: Floats
    first_positive: bool
    steps: Steps
    trend_label: Bools | None = None

    @property
    def size(self) -> int:
        return sum(biases.size for _, biases in self.stacks)

    def merge_readout(self, readout: Floats, offset: float) -> list[Stack]:
        """Return `stacks` with ``score = readout @ inputs + offset`` merged into the first layer.

        `readout` has shape (n_inputs,). Merging saves the layer that would compute the score.
        """
        (weights, biases), *later_stacks = self.stacks
        return [(weights * readout, weights[:, :, 0] * offset + biases), *later_stacks]

    def append_to(self, score: Network) -> Network:
        """Return the complete network: the layers of `score`, followed by this tail."""
        readout, offset = score.output[0], float(score.output[1])
        if self.stacks:
            stacks = [*score.stacks, *self.merge_readout(readout, offset)]
            return Network.from_stacks(stacks, self.output, score.precision)
        (sign,), bias = self.output
        output = sign * readout, sign * offset + bias
        return Network.from_stacks(score.stacks, output, score.precision)


def wrap_in_stacks(layers: Sequence[Layer]) -> list[Stack]:
    """Return one single-layer stack for each of `layers`."""
    return [(weights[None], biases[None]) for weights, biases in layers]


def split_narrow_stacks(weights: Floats, biases: Floats) -> list[Stack]:
    """Return width-2 layers as two stacks: the first layer, with the score as sole input; the rest.

    `weights` has shape (n_layers, 2, 2) and `biases` (n_layers, 2).
    """
    return [(weights[:1, :, :1], biases[:1]), (weights[1:], biases[1:])]


def build_threshold_tail(cuts: Floats, first_positive: bool) -> Tail:
    """Return the tail without layers for at most one cut. With no cut, its output is constant."""
    sign = -1.0 if first_positive else 1.0
    output = (np.array([sign]), -sign * cuts[0]) if len(cuts) else (np.zeros(1), -sign)
    return Tail([], output, cuts, first_positive, Steps([], np.empty((0, 2))))


@dataclass(frozen=True)
class TailSpec:
    """The input of a tail builder: the labels along the score, and the limits on the network.

    Attributes
    ----------
    layout : Layout
        The score intervals and their target labels.
    trend_label : array of shape (n_intervals,)
        The trend's label. An interval whose target label differs from it is an exception.
    precision, max_width
        The floating-point type of the network, and the limit on its width (None for no limit).
    n_rows : int
        The number of rows to prove, which determines the cost of the proof.
    log_odds : bool
        The score is a validated log-odds, so exceptions are very narrow and the trend's cut is 0.
    weighted : bool
        Sample weights determined the trend, so a tail may not move it to save neurons.
    integer_score : bool
        The score is an integer, so an exception needs to cover only its own scores.
    """

    layout: Layout
    trend_label: Bools
    precision: Precision
    max_width: int | None
    n_rows: int
    log_odds: bool = False
    weighted: bool = False
    integer_score: bool = False

    @cached_property
    def runs(self) -> Layout:
        return self.layout.merge_runs()

    @property
    def first_positive(self) -> bool:
        return bool(self.layout.label[0])

    @property
    def alternations(self) -> int:
        return len(self.runs.label) - 1


class Caption(NamedTuple):
    """How the page and the figures present one kind of layer.

    In `text`, "{rows}" is replaced by a count of the rows in the layer's span. `height` selects
    what the side view plots: the first unit as a zigzag ("zigzag") or unchanged ("first"), the sum
    of the units ("sum"), or one curve per unit ("each").
    """

    title: str
    height: Literal["zigzag", "first", "sum", "each"]
    text: str


class CostModel(NamedTuple):
    """A smooth estimate of a tail's neuron count, which the search minimises.

    `count_kind` is what the estimate is a function of: the cuts along the score, or the rows that
    the best single threshold misclassifies. ``estimate_size(counts, error_budget, max_width)`` maps
    an array of such counts to neurons, if `error_budget` rows may stay misclassified.
    """

    count_kind: Literal["cuts", "misses"]
    estimate_size: Callable[[Floats, float, int | None], Floats]


@dataclass(frozen=True)
class TailKind:
    """One tail construction. Its module defines it as `KIND`.

    Attributes
    ----------
    name : str
        The identifier in model files.
    title, summary : str
        Display text.
    captions : mapping
        Display text for each value in `Steps.kinds`.
    estimate_size : callable
        Returns the smallest neuron count that `build_tail` may give for a spec, or infinity if the
        construction does not apply.
    build_tail : callable
        Takes a spec and, per earlier attempt, the indices of the intervals on which the proof
        failed. Returns an unproven tail, or None when no attempt is left.
    cost_model : CostModel or None
        None if the search does not optimise for this construction.
    """

    name: str
    title: str
    summary: str
    captions: Mapping[str, Caption]
    estimate_size: Callable[[TailSpec], float]
    build_tail: Callable[[TailSpec, Sequence[Ints]], Tail | None]
    cost_model: CostModel | None = None
