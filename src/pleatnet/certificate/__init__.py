"""Proofs of what a net predicts, from its stored weights and the input rows alone.

They hold in IEEE 754 arithmetic at the net's precision or better, for any order of summation,
with or without fused multiply-add. They use nothing that the code which builds nets computed.

A *box* is an axis-aligned set of inputs, given as `low` and `high` corners or as a row and a
radius. A *unit* is one neuron. Every bound is sound: it holds for all such evaluations, and is NaN
where overflow is possible. A failed proof does not show that the net is wrong.

Start with `proof.certify`. It calls `enclosure.Prover`, which tries interval bounds (`intervals`)
and then the tighter and slower bounds of `box_bounds`. `rounding` holds the error model.
"""

from pleatnet.certificate.enclosure import (
    Prover,
    bound_intervals,
    compute_box_corners,
    compute_enclosure,
    validate_radius,
)
from pleatnet.certificate.integer_ranges import (
    build_integer_layers,
    prove_cuts_on_ranges,
    prove_slots_on_ranges,
)
from pleatnet.certificate.lookups import (
    find_unproven_by_cuts,
    find_unproven_by_slots,
    prove_integer_rows,
)
from pleatnet.certificate.proof import Certificate, certify, prove_rows
from pleatnet.certificate.radius import proven_radius, search_proven_radii
from pleatnet.certificate.radius_descriptions import describe_proven_radius, describe_radius
from pleatnet.certificate.tally import RowTally, tally_rows
