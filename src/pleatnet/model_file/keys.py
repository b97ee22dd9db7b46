"""The keys under which a model file stores each record's fields.

The keys are part of the file format and the field names are not, so a field can be renamed freely.
Adding, removing or changing a key needs a new format version and a step in `migrations`.
Each function maps keys to plain attributes, and computes nothing: see `get_field_names`.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, get_type_hints

from pleatnet.certificate import Certificate
from pleatnet.classifier.explanation import MemorisedRows, TrainingSummary
from pleatnet.classifier.fit import CutHead, Head, SlotHead
from pleatnet.classifier.fit.trend import Trend
from pleatnet.classifier.tails import Steps
from pleatnet.lookup.encoder.corrections import Corrections
from pleatnet.network.slots import Sections, Slots


def _map_head(head: Head) -> dict[str, Any]:
    return {
        "network": head.network,
        "score": head.score,
        "ranges": head.ranges,
        "certificate": head.certificate,
        "errors": head.errors,
        "trend": head.trend,
        "alternations": head.alternations,
        "least_size": head.least_size,
        "least_depth": head.least_depth,
    }


def _map_cut_head(head: CutHead) -> dict[str, Any]:
    return _map_head(head) | {
        "cuts": head.cuts,
        "first_positive": head.first_positive,
        "tail": head.tail,
        "steps": head.steps,
        "run_weights": head.run_weights,
        "least_errors": head.min_errors,
    }


def _map_slot_head(head: SlotHead) -> dict[str, Any]:
    return _map_head(head) | {"slots": head.slots, "corrections": head.corrections}


def _map_certificate(certificate: Certificate) -> dict[str, Any]:
    return {
        "precision": certificate.precision,
        "n_rows": certificate.n_rows,
        "margin": certificate.margin,
        "misclassified": certificate.misclassified,
        "unproven": certificate.unproven,
        "conflicts": certificate.conflicts,
        "forced": certificate.forced,
        "given_up": certificate.given_up,
        "rounding_conflicts": certificate.rounding_conflicts,
        "fragile": certificate.fragile,
        "radius": certificate.radius,
        "narrowed": certificate.narrowed,
    }


def _map_trend(trend: Trend) -> dict[str, Any]:
    return {
        "cuts": trend.cuts,
        "first_positive": trend.first_positive,
        "slope": trend.slope,
        "no_start": trend.negative_offset,
        "yes_start": trend.positive_offset,
        "bend": trend.bend,
    }


def _map_steps(steps: Steps) -> dict[str, Any]:
    return {"kinds": steps.kinds, "spans": steps.spans}


def _map_slots(slots: Slots) -> dict[str, Any]:
    return {
        "key": slots.key,
        "low": slots.low,
        "high": slots.high,
        "label": slots.label,
        "sections": slots.sections,
    }


def _map_sections(sections: Sections) -> dict[str, Any]:
    return {"key": sections.key, "borders": sections.borders, "of_slot": sections.slot_sections}


def _map_corrections(corrections: Corrections) -> dict[str, Any]:
    return {
        "shift": corrections.shift,
        "margin_limit": corrections.margin_limit,
        "step": corrections.step,
        "growth": corrections.growth,
        "sieve": corrections.sieve,
        "verdicts": corrections.verdicts,
    }


def _map_summary(summary: TrainingSummary) -> dict[str, Any]:
    return {
        "typical": summary.baseline,
        "importances": summary.importances,
        "exceptions": summary.exceptions,
        "memorised": summary.memorised,
    }


def _map_memorised_rows(memorised: MemorisedRows) -> dict[str, Any]:
    return {"rows": memorised.rows, "scores": memorised.scores}


KEY_MAPS: dict[type, Callable[[Any], dict[str, Any]]] = {
    CutHead: _map_cut_head,
    SlotHead: _map_slot_head,
    Certificate: _map_certificate,
    Trend: _map_trend,
    Steps: _map_steps,
    Slots: _map_slots,
    Sections: _map_sections,
    Corrections: _map_corrections,
    TrainingSummary: _map_summary,
    MemorisedRows: _map_memorised_rows,
}


@cache
def get_field_names(record_type: type) -> dict[str, str]:
    """Return the name of the field of `record_type` that each key stores.

    The key map is applied to an object on which every attribute's value is its own name.
    """
    field_names = SimpleNamespace({name: name for name in get_type_hints(record_type)})
    return KEY_MAPS[record_type](field_names)
