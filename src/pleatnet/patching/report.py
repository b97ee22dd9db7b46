"""The report on a `Patched`, as text and as JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pleatnet.certificate import describe_radius
from pleatnet.errors import format_list
from pleatnet.network import Bump, Side
from pleatnet.utils.plurals import format_count

_MAX_LISTED = 25  # Rows or bumps that are listed in full.

LineNumbers = Sequence[int] | None  # Each row's line number in a file, or None to use row indices.


def _format_rows(rows: Sequence[int], lines: LineNumbers) -> str:
    noun, numbers = ("row", rows) if lines is None else ("line", [lines[row] for row in rows])
    return f"{noun}{'s' * (len(rows) > 1)} {format_list(numbers, _MAX_LISTED)}"


def generate_report_lines(
    patched: Any, lines: LineNumbers, keep_lines: LineNumbers
) -> Iterator[str]:
    """Yield the report on a `Patched`, a line at a time."""
    yield " ".join(_describe_proof(patched))
    if patched.wrong:
        yield f"Wrong before: {_format_rows(patched.wrong, lines)}."
    if patched.fragile:
        yield (
            "Right before, but not provably, so patched too: "
            f"{_format_rows(patched.fragile, lines)}."
        )
    if proven_count := patched.certificate.n_rows - len(patched.wrong) - len(patched.fragile):
        yield f"Proven already, at no cost: {format_count(proven_count, 'row')}."
    if earlier_count := len(patched.base.host.bumps):
        yield f"Kept from earlier patches: {format_count(earlier_count, 'bump')}."
    if not (bumps := patched.bumps):
        yield "Nothing was added: the model is unchanged."
        return
    yield f"Added {format_count(patched.added, 'neuron')}, for {format_count(len(bumps), 'bump')}:"
    for bump in bumps[:_MAX_LISTED]:
        sides = f"within {format_count(len(bump.sides), 'side')}"
        location = sides if patched.features_name else f"where {patched.covers(bump)}"
        yield f"  {_format_rows(bump.rows, lines)}: {patched.get_label(bump)!r} {location}"
    if len(bumps) > _MAX_LISTED:
        yield f"  and {len(bumps) - _MAX_LISTED:,} more"
    keep_count, inside, changed = patched.n_keep, patched.keep_inside, patched.keep_changed
    changed_suffix = f": {_format_rows(changed, keep_lines)}" if changed else ""
    yield (
        f"Rows to keep: {keep_count - len(inside):,} of {keep_count:,} are outside every bump, and "
        f"{format_count(len(changed), 'answer')} changed{changed_suffix}."
        if keep_count
        else "No rows to keep were given, so no other answer was checked."
    )
    if inside:
        yield f"Inside a patched row's box, and so not kept: {_format_rows(inside, keep_lines)}."
    yield "Outside the bumps, the model's answers are unchanged, whether right or wrong."


def _describe_proof(patched: Any) -> Iterator[str]:
    certificate, name = patched.certificate, patched.features_name
    subject = f"the {patched.dense.n_inputs:,} features at {name!r}" if name else "inputs"
    boxes = f", each on a box of {subject}" if certificate.radius else ""
    yield (
        f"Proven right in {certificate.precision}: "
        f"{format_count(certificate.n_rows, 'row')}{boxes}."
    )
    if name:
        yield "The computation of the features is run, but not proven."
    if patched.grown is not None:
        minimum, median, maximum = np.quantile(patched.grown, [0, 0.5, 1])
        extent = f"{minimum:.3g} to {maximum:.3g}"
        yield f"The boxes grew to {median:.3g} standard deviations ({extent})."
    elif certificate.narrowed:
        yield f"The radii are from {patched.radius.min():.3g} to {patched.radius.max():.3g}."
    elif certificate.radius:
        yield describe_radius(certificate, patched.names)


def format_region(bump: Bump, names: Sequence[str]) -> str:
    """Return the bump's closed sides as inequalities, in the order of the columns."""
    ends = {(side.column, side.slope > 0): _format_side_end(side) for side in bump.sides}
    clauses = []
    for column in sorted({side.column for side in bump.sides}):
        low, name, high = ends.get((column, False)), names[column], ends.get((column, True))
        clauses.append(" < ".join(filter(None, [low, name, high])) if high else f"{name} > {low}")
    return ", ".join(clauses)


def _format_side_end(side: Side) -> str:
    """Return `side.end`, rounded to enough digits to distinguish it from `side.start`."""
    return repr(round(side.end, math.ceil(math.log10(abs(side.slope)))) + 0.0).removesuffix(".0")


def build_json_report(
    patched: Any, lines: Sequence[int], keep_lines: Sequence[int]
) -> dict[str, Any]:
    """Return the report on a `Patched` in plain JSON types.

    `lines` and `keep_lines` hold the line number of each row of X and of `keep`.
    """
    return {
        "rows": patched.certificate.n_rows,
        "precision": patched.certificate.precision,
        "features": patched.features_name,
        "radius": patched.certificate.radius,
        "grown": None if patched.grown is None else patched.grown.tolist(),
        "wrong_lines": [lines[row] for row in patched.wrong],
        "fragile_lines": [lines[row] for row in patched.fragile],
        "neurons_added": patched.added,
        "bumps": [
            {
                "lines": [lines[row] for row in bump.rows],
                "label": patched.get_label(bump),
                "covers": patched.covers(bump),
            }
            for bump in patched.bumps
        ],
        "keep_rows": patched.n_keep,
        "keep_inside_lines": [keep_lines[row] for row in patched.keep_inside],
        "keep_changed_lines": [keep_lines[row] for row in patched.keep_changed],
    }
