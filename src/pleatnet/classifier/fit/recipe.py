"""Converting options to the steps of a fit, and rejecting options that conflict."""

from dataclasses import dataclass, replace

from pleatnet.classifier import tails
from pleatnet.classifier.fit.repairs import (
    Repair,
    propose_bumps,
    propose_integer_slots,
    propose_integer_weights,
    propose_outlier_fold,
    propose_slots,
    propose_unchanged,
)
from pleatnet.classifier.packing import choose_input_ranges
from pleatnet.classifier.problem import Options
from pleatnet.classifier.tails import TailKind
from pleatnet.errors import PleatnetError, PrecisionError
from pleatnet.messages import Advice, Parameter, Text
from pleatnet.network import Network
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.integer_ranges import compute_default_ranges, is_integer_valued
from pleatnet.utils.arrays import Ints


@dataclass(frozen=True)
class Recipe:
    """The option-dependent steps that turn a submitted score into a head."""

    options: Options
    shares_front: bool  # Whether one front serves all classes, with a keyed tail.
    repairs: list[Repair]  # Each is tried on every score.
    fallback_repairs: list[Repair]  # Tried in turn until something on the score is proven.
    tails: tuple[TailKind, ...]  # The first is the fallback: if it fails, the score fails.
    cut_cost: float  # See `infer_trend_labels`.

    @classmethod
    def from_options(cls, options: Options, rows: DistinctRows, n_classes: int) -> Recipe:
        """Choose the steps, and set default int32 ranges. Raises PleatnetError on a conflict."""
        _check_option_conflicts(options)
        searched, is_paper = options.searches_score, options.method == "paper"
        shares_front = options.counts_bytes or (
            searched and n_classes > 2 and not options.max_width
        )
        if options.precision == "int32" and options.ranges is None:
            options = replace(
                options,
                ranges=(choose_input_ranges if shares_front else compute_default_ranges)(rows.X),
            )
        return cls(
            options,
            shares_front,
            *_select_repairs(options, rows, n_classes, shares_front),
            tails=tails.SEARCHED
            if searched
            else (tails.PAPER,)
            if is_paper
            else tails.FOR_ANY_SCORE,
            # A search over several directions creates some runs by chance.
            cut_cost=2.0 if searched and rows.X.shape[1] > 1 else 1.1,
        )

    def get_neuron_cost(self, score: Network) -> float:
        """Return the cost of each neuron in a net on this score.

        An int32 header runs only the score. A front doubles its multiplications, so at width 2 a
        front must halve the net's size to be preferred.
        """
        narrow = self.options.precision == "int32" and self.options.max_width == 2
        return 2.0 if narrow and score.depth else 1.0

    def build_precision_error(self, rows: Ints) -> PrecisionError:
        """Return the error for `rows` with different labels that no net was found to separate."""
        precision, projected = self.options.precision, self.options.projection is not None
        cause = f"are too close{' along this projection' * projected} for {precision} to separate"
        remedies: list[Text] = [t"choose another {Parameter('projection')}"] if projected else []
        remedies.append(t"set {Parameter('tolerance')}")
        if precision == "float32" and self.options.searches_score and self.options.max_width:
            remedies.append(t"pass {Parameter('max_width', None)}")
        if precision == "int32":
            cause = "no integer weights were found that separate them within int32"
            remedies.append("scale wide columns down")
        remedies.append(
            "round or remove them"
            if precision == "float64"
            else t"use {Parameter('precision', 'float64')}"
        )
        advice = Advice(*remedies, otherwise="round or remove them")
        return PrecisionError(rows, t"have different labels but {cause}; {advice}.")


def _select_repairs(
    options: Options, rows: DistinctRows, n_classes: int, shares_front: bool
) -> tuple[list[Repair], list[Repair]]:
    """Return the repairs and the fallback repairs."""
    if options.precision == "int32":
        return [propose_integer_slots if shares_front else propose_integer_weights], []
    steps: list[Repair] = [propose_slots if shares_front else propose_unchanged]
    if options.searches_score and not shares_front:
        steps.append(propose_outlier_fold)
    if options.radius is not None:
        return [propose_bumps, *steps], []
    if shares_front or not options.searches_score:
        return steps, []
    # Where one score lacks the precision for its rows, slots separate them by a second projection.
    keyed: list[Repair] = [propose_slots] if n_classes == 2 else []
    if options.precision == "float64":
        return steps, keyed
    # In float32 a tail may be proven only at a large size, so slots are always tried. If the width
    # is too small for them, integer weights can still make the score of integer rows exact.
    return [*steps, *keyed], [propose_integer_weights] if options.max_width and is_integer_valued(
        rows.X
    ) else []


def _check_option_conflicts(options: Options) -> None:
    bytes_option = (
        Parameter("objective", "bytes") if options.objective == "bytes" else Parameter("max_bytes")
    )
    if (options.objective != "size" or options.counts_bytes) and not options.searches_score:
        search_option = (
            Parameter("objective", "accuracy") if options.objective == "accuracy" else bytes_option
        )
        direction_option = (
            Parameter("method", "paper") if options.method == "paper" else Parameter("projection")
        )
        raise PleatnetError(
            t"{search_option} chooses the score, and so does {direction_option}; drop one of them."
        )
    if options.counts_bytes and options.precision != "int32":
        raise PleatnetError(t"{bytes_option} builds an int32 model; drop {Parameter('precision')}.")
    if options.counts_bytes and options.max_width:
        raise PleatnetError(
            t"{bytes_option} needs a net of any width; drop {Parameter('max_width')}."
        )
    if options.counts_bytes and options.radius is not None:
        raise PleatnetError(
            t"{bytes_option} takes integer inputs, which have no {Parameter('radius')}; drop it."
        )
    if options.ranges is not None and options.precision != "int32":
        raise PleatnetError(
            t"{Parameter('ranges')} requires {Parameter('precision', 'int32')}, got "
            t"{options.precision!r}; drop the ranges, or use that precision."
        )
    if options.precision == "int32" and options.radius is not None:
        raise PleatnetError(
            t"{Parameter('radius')} must be 0 with {Parameter('precision', 'int32')}, whose inputs "
            t"are integers; drop it, or use {Parameter('precision', 'float32')}."
        )
