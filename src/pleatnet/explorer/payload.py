"""The page's data, with the keys that its JavaScript reads."""

from typing import Any

import numpy as np

from pleatnet.classifier.fit import CutHead, Head
from pleatnet.errors import PleatnetError
from pleatnet.explorer.evaluation import Evaluation
from pleatnet.explorer.routes import Route
from pleatnet.explorer.row_selection import describe_cells
from pleatnet.explorer.views.axes import compute_deviation
from pleatnet.explorer.views.captions import Captions, count_moved_rows
from pleatnet.explorer.views.dataset import Dataset
from pleatnet.explorer.views.frames import Frames
from pleatnet.explorer.views.net import DrawnNet, ScoreLine
from pleatnet.explorer.views.side_view import SideView
from pleatnet.network import Network
from pleatnet.patching import Patched
from pleatnet.utils.arrays import Floats, Ints

_CURVE_POINTS, _HISTOGRAM_BINS, _MAX_BOXES = 400, 120, 1000


def build_table_payload(dataset: Dataset, included_indices: Ints) -> dict[str, Any]:
    """Describe the rows at `included_indices` as a model reads them."""
    return {
        "rowCount": len(dataset.X),
        "columns": dataset.columns,
        "classes": [str(label) for label in dataset.classes],
        "codes": dataset.codes[included_indices],
        "values": dataset.X[included_indices].ravel(),
        "cells": describe_cells(dataset, included_indices),
    }


def build_route_payload(route: Route, included_indices: Ints) -> dict[str, Any]:
    """Describe a route's card: its model and each of its nets, if the model was built."""
    card = {"title": route.title, "note": route.note, "origin": route.origin, "nets": None}
    if not (evaluation := route.evaluation):
        return card
    networks = [net.network for net in evaluation.nets]
    boxes = evaluation.compute_boxes() if len(evaluation.dataset.columns) == 2 else np.empty(0)
    return card | {
        "nets": [_build_net_payload(net, evaluation, included_indices) for net in evaluation.nets],
        "radius": evaluation.describe_radii(),
        "lowerBound": evaluation.describe_lower_bound(),
        "patched": isinstance(evaluation.model, Patched),
        "minimal": evaluation.minimal,
        "boxes": boxes if len(boxes) <= _MAX_BOXES else [],
        "depth": max(network.depth for network in networks),
        "width": max(network.width for network in networks),
        "size": sum(network.size for network in networks),
        "parameters": sum(network.n_parameters for network in networks),
        "answers": evaluation.answers[included_indices],
        "groups": {
            name: {"count": len(rows), "rows": np.flatnonzero(np.isin(included_indices, rows))}
            for name, rows in evaluation.groups.items()
        },
        "proof": {
            "holds": evaluation.holds,
            "proven": evaluation.tally.proven_count,
            "hasRadius": bool(evaluation.certificate.radius),
            "forced": evaluation.forced,
            "precision": evaluation.certificate.precision,
            "margin": evaluation.certificate.margin,
        },
    }


def _build_network_payload(network: Network) -> dict[str, Any]:
    stacks = [np.hstack([W.reshape(len(W), -1), b]).ravel() for W, b in network.stacks]
    return {
        "widths": [network.n_inputs, *network.widths.tolist(), network.n_outputs],
        "weights": np.concatenate([*stacks, np.append(*network.readout)]),
        "precision": network.precision,
        "size": network.size,
    }


def _build_net_payload(
    net: DrawnNet, evaluation: Evaluation, included_indices: Ints
) -> dict[str, Any]:
    """Describe one net: its weights, and the captions and axes of each step."""
    sample, line = net.select_rows(included_indices), net.line
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(net.network.forward(sample.X)).all():
            raise PleatnetError(
                "The net's weights or outputs are not all finite, so it cannot be drawn. "
                "Check its training, and that the rows are on the scale that it expects."
            )
    captions, codes = Captions(net), evaluation.dataset.codes
    side_view = SideView(sample, captions)
    frames = Frames(sample, side_view.details)
    roles = {role: index for index, role in enumerate(dict.fromkeys(captions.roles))}
    # Each column's weight per standard deviation; only its size if several units read it.
    weights, signed = (
        net.first_weights * compute_deviation(net.X),
        bool(line) and not net.front.depth,
    )
    return {
        "network": _build_network_payload(net.network),
        "front": net.head and _build_network_payload(net.front),
        "answers": net.label_names,
        "code": net.code,
        "trend": _build_trend_payload(net.head) if net.head and net.code is not None else None,
        "roles": [role._asdict() for role in roles],
        "roleAt": [roles[role] for role in captions.roles],
        "rows": captions.row_counts,
        "others": captions.folded_row_counts,
        "moved": count_moved_rows(net),
        "frames": _round_axes(frames.plain),
        "views": {
            step: vars(view) | {"frame": _round_axes(frame)}
            for step, (view, frame) in frames.views.items()
        },
        "columnWeights": weights[0] if signed else np.hypot.reduce(weights, initial=0),
        "signed": signed,
        "head": line and _build_score_payload(line, captions, side_view, codes, included_indices),
        "curve": line and _build_curve_payload(line.head, evaluation.was_fitted_on_other_rows),
    }


def _build_trend_payload(head: Head) -> dict[str, Any]:
    """Describe the trend, which ranks the classes if each has its own net."""
    trend = head.trend
    return {
        "cuts": trend.cuts,
        "firstPositive": trend.first_positive,
        "slope": trend.slope,
        "offsets": [trend.negative_offset, trend.positive_offset],
    }


def _round_axes(axes: Floats) -> Floats:
    """Round `axes`, shaped (..., 3), to the digits that a picture can show."""
    size = np.minimum(np.abs(axes), (axes[..., 1] - axes[..., 0])[..., None])
    scale = 10 ** np.clip(2 - np.floor(np.log10(np.where(size > 0, size, 1))), -300, 300)
    return np.round(axes * scale) / scale


def _build_score_payload(
    line: ScoreLine, captions: Captions, side_view: SideView, codes: Ints, included_indices: Ints
) -> dict[str, Any]:
    """Describe the score line. `codes` holds the class index of every row."""
    runs = {name: getattr(line, name) for name in ("low", "high", "size", "yes", "exception")}
    # Among rows with equal scores, an end of a run is represented by a row with the run's label.
    order = np.lexsort([line.labels, line.scores])
    for name, ends in [("lowLabel", line.low), ("highLabel", line.high)]:
        first, stop = (line.scores[order].searchsorted(ends, side) for side in ("left", "right"))
        runs[name] = codes[order[np.where(line.yes, stop - 1, first)]]
    edges, counts = line.compute_histogram(_HISTOGRAM_BINS)
    tail = slice(line.head.score.depth + 1, -1)
    spans = zip(captions.spans[tail].tolist(), captions.is_local[tail], strict=True)
    heights = _round_axes(np.reshape(list(side_view.heights.values()), (-1, 3)))
    return {
        "scores": line.scores[included_indices],
        "sign": line.sign,
        "cuts": line.cuts,
        "mainCuts": line.main_cuts,
        "firstPositive": line.head.first_positive != (line.sign < 0 and len(line.cuts) % 2 == 1),
        "runs": runs,
        "edges": edges,
        "counts": counts,
        "spans": [span if local else None for span, local in spans],
        "windowed": side_view.windowed,
        "zones": side_view.zones,
        "heights": dict(zip(side_view.heights, heights, strict=True)),
    }


def _build_curve_payload(head: CutHead, was_fitted_on_other_rows: bool) -> dict[str, Any]:
    """Describe the curve of size against tolerated errors, in at most `_CURVE_POINTS` points."""
    sizes, errors = head.size_curve
    count = len(sizes)
    indices = np.unique(np.linspace(0, count - 1, min(count, _CURVE_POINTS)).round().astype(int))
    rows = "the rows that it was fitted on" if was_fitted_on_other_rows else "these rows"
    is_dominated = ((sizes < head.network.size) & (errors <= head.errors)).any()
    net = "a pleated net" if is_dominated else "the net"
    caption = f"About how small {net} gets on this score if it may miss some of {rows}"
    return {
        "sizes": sizes[indices],
        "errors": errors[indices],
        "here": head.errors,
        "caption": caption,
    }
