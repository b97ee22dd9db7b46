"""Tails: layers, constructed in closed form, that correct the rows a front misclassifies.

A tail for a single score is one module that defines a `TailKind` and is registered here. The keyed
tail (`keyed`) serves fronts with several outputs and has its own entry points.
"""

from pleatnet.classifier.tails import block, hinged, paired, paper, pleat, stepped
from pleatnet.classifier.tails.keyed import (
    KeyedNet,
    estimate_keyed_size,
    generate_integer_keyed_nets,
    generate_keyed_nets,
)
from pleatnet.classifier.tails.layout import Layout, find_run_starts, sort_along_score
from pleatnet.classifier.tails.peaks import count_quarter_peaks
from pleatnet.classifier.tails.pleat import compute_pleat_depth
from pleatnet.classifier.tails.tail import Steps, Tail, TailKind, TailSpec
from pleatnet.classifier.tails.zigzag import estimate_zigzag_error
from pleatnet.network.slots import Slots

PAPER = paper.KIND
# Ties in size go to the earlier kind. The paired tail needs a score that follows a trend.
FOR_ANY_SCORE = (pleat.KIND, block.KIND, stepped.KIND)
SEARCHED = (*FOR_ANY_SCORE, paired.KIND)
HINGED_PLEAT = hinged.KIND  # For an integer score in float32.
# Keyed by `Head.tail`, which is "none" for a network that needs no tail.
KINDS = {kind.name: kind for kind in (*SEARCHED, PAPER)}
