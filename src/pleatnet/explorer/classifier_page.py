"""`explore`: build the page for a model and its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing

from pleatnet.classifier import PleatClassifier, unwrap_pipeline
from pleatnet.errors import PleatnetError, format_list
from pleatnet.explorer.dial import Dial
from pleatnet.explorer.page import Page, render_page
from pleatnet.explorer.payload import build_route_payload, build_table_payload
from pleatnet.explorer.routes import build_three_routes, describe_model
from pleatnet.explorer.row_selection import select_rows
from pleatnet.explorer.table import explore_table
from pleatnet.explorer.views.dataset import Dataset, build_dataset, to_drawable_model
from pleatnet.lookup.compressed_table import CompressedTable
from pleatnet.messages import Parameter
from pleatnet.patching import to_patched_chain

# Above these row counts, the extra fits and the dial would take far longer than the page itself.
_MAX_COMPARISON_ROWS = 10_000
_MAX_DIAL_ROWS = 100_000


def explore(
    model: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    beside: Mapping[str, Any] | None = None,
    routes: bool | None = None,
    title: str = "Explorer",
    feature_names: Sequence[str] | None = None,
    lines: ArrayLike | None = None,
    cells: Any = None,
    sample_weight: ArrayLike | None = None,
    include: Sequence[int] = (),
    row_word: str | None = None,
) -> Page:
    """Make a page that shows a net folding the rows, layer by layer.

    The page contains the rows, or a sample of a large table: share it as you would the table.

    ``explore(compressed, table)`` makes the page of a `CompressedTable`, with its cells, lookups
    and costs. `table` is as for its `verify`; without one, the page shows answers only. Of the
    keyword arguments, that page takes only `title`.

    Parameters
    ----------
    model : PleatClassifier, its pipeline, Network, MLPClassifier, Sequential, ONNX file or patch
        A fitted ReLU net. Without classes of its own, its outputs stand for the labels in sorted
        order, and a lone output should be positive on the last.
    X : array-like of shape (rows, columns)
    y : array-like of shape (rows,)
        The rows to show, raw if the model has an encoder. The model is proven afresh on them.
    beside : dict of str to model, optional
        Other nets for the same rows, by the names to show.
    routes : bool, optional
        Whether to fit the other two of the three routes (the paper's folds, pleats on a
        projection, searched folds) and show them too. By default, for a `PleatClassifier` on two
        columns and at most 10,000 rows; the paper's net is then built only if it is quick to prove.
    title : str
    feature_names : list of str, optional
        By default, those of X or of the model.
    lines : array-like of int, optional
        Each row's line in its file, to name it by. By default rows are counted from 0.
    cells : frame, optional
        The rows as they were written, if X is already encoded. Only the net's columns are kept.
    sample_weight : array-like of shape (rows,), optional
        As for `verify`. Rows of weight 0 are left out.
    include : list of int, optional
        Rows, or lines, that a sample must hold.
    row_word : str, optional
        What to call a row, in place of "row" or "line".

    Returns
    -------
    Page
        Call its ``save(path)``, or leave it as the last line of a notebook cell.

    Examples
    --------
    >>> X, y = [[1, 1], [-1, 1], [-1, -1], [1, -1]], [0, 1, 0, 1]
    >>> explore(PleatClassifier().fit(X, y), X, y)
    Page(rows_drawn=4)
    """
    if isinstance(model, CompressedTable):
        net_options = (beside, routes, feature_names, lines, cells, sample_weight, row_word)
        if len(include) or any(option is not None for option in net_options):
            raise PleatnetError("For a compressed table, pass no keyword argument but `title`.")
        return explore_table(model, X, y, str(title))
    if X is None or y is None:
        raise PleatnetError("A net's page needs its rows. Call explore(model, X, y).")
    if not isinstance(beside, Mapping | None):
        raise PleatnetError(
            t"{Parameter('beside')} must map names to nets, got a {type(beside).__name__}. "
            t'Give each net a name, as in beside={{"Trained": mlp}}.'
        )
    ids = np.arange(len(np.asarray(y))) if lines is None else np.asarray(lines)
    if ids.shape != np.shape(y)[:1] or ids.dtype.kind not in "iu":
        raise PleatnetError(
            f"`lines` must be {np.size(y)} integers, one for each row, "
            f"got {ids.dtype} of shape {ids.shape}."
        )
    weights = None if sample_weight is None else np.asarray(sample_weight, float)
    if weights is not None:
        if weights.shape != ids.shape:
            raise PleatnetError(
                t"{Parameter('sample_weight')} must be {len(ids)} numbers, one for each row, "
                t"got shape {weights.shape}."
            )
        weighted_indices = np.flatnonzero(weights)
        X, y, ids, weights = (
            _safe_indexing(part, weighted_indices) for part in (X, y, ids, weights)
        )
        cells = None if cells is None else _safe_indexing(cells, weighted_indices)
    row_noun = row_word or ("row" if lines is None else "line")
    if unknown_ids := np.setdiff1d(include, ids).tolist():
        raise PleatnetError(
            f"There is no {row_noun} {format_list(unknown_ids)} among the rows to show."
        )

    source_model, inputs = _resolve_model(model, X)
    model = to_drawable_model(source_model)
    if inputs is not X:
        feature_names = [f"feature {index + 1}" for index in range(inputs.shape[1])]
    dataset = build_dataset(model, inputs, y, feature_names)
    cells = X if cells is None and dataset.schema else cells
    dataset = replace(dataset, weights=weights, cells=cells if inputs is X else None)
    model_routes, other_routes = describe_model(source_model, dataset), []
    for name, net in (beside or {}).items():
        other_routes += describe_model(*_encode_for_net(net, dataset, X), str(name))

    clf, has_two_columns = (
        model if isinstance(model, PleatClassifier) else None,
        len(dataset.columns) == 2,
    )
    if routes and not clf:
        raise PleatnetError("routes=True needs a PleatClassifier. Pass other nets with beside=.")
    dial, shown_routes = None, model_routes
    if has_two_columns and len(ids) <= _MAX_DIAL_ROWS:
        score = clf.heads_[0].score if clf and len(dataset.classes) == 2 else None
        projection = score.output[0] if score and not score.depth and score.n_outputs == 1 else None
        dial = Dial(dataset.X, dataset.codes, projection)
    has_all_classes = len(np.unique(dataset.codes)) == len(dataset.classes)
    compares_by_default = has_two_columns and has_all_classes and len(ids) <= _MAX_COMPARISON_ROWS
    if clf and (compares_by_default if routes is None else routes):
        best_direction = dial.compute_direction(dial.best) if dial else None
        shown_routes = build_three_routes(
            model_routes[0], clf, dataset, best_direction, thorough=bool(routes)
        )

    evaluations = [
        route.evaluation
        for route in [model_routes[-1], *shown_routes, *other_routes]
        if route.evaluation
    ]
    included_indices, undrawn_indices = select_rows(
        dataset, evaluations, np.flatnonzero(np.isin(ids, include))
    )
    included_indices = included_indices[np.argsort(ids[included_indices], kind="stable")]
    route_payloads = []
    for route in [*shown_routes, *other_routes]:
        route_payloads.append(build_route_payload(route, included_indices))
        if route.evaluation and route.evaluation.dataset is not dataset:
            route_payloads[-1]["table"] = build_table_payload(
                route.evaluation.dataset, included_indices
            )
    row_payload = {
        "rowWord": row_noun,
        "ids": ids[included_indices],
        "undrawn": np.flatnonzero(np.isin(included_indices, undrawn_indices)),
    }
    net_payload = {
        "routes": route_payloads,
        "firstRoute": shown_routes.index(model_routes[-1]),
        "dial": dial,
    }
    return render_page(
        build_table_payload(dataset, included_indices) | row_payload | net_payload, str(title)
    )


def _resolve_model(source_model: Any, X: Any) -> tuple[Any, Any]:
    """Return the model to draw and its inputs.

    For a patch on a net's last layers, the inputs are the features that those layers read.
    """
    model = unwrap_pipeline(source_model)
    return (model, X) if isinstance(model, PleatClassifier) else to_patched_chain(model, X)


def _encode_for_net(net: Any, dataset: Dataset, X: Any) -> tuple[Any, Dataset]:
    """Return a net of `beside`, and `dataset` with the rows encoded as that net reads them."""
    net, inputs = _resolve_model(net, X)
    if getattr(net, "schema_", None):
        inputs = X if dataset.cells is None else dataset.cells
    elif inputs is X:
        return net, dataset
    encoded = build_dataset(net, inputs, dataset.labels)
    if encoded.columns == dataset.columns and np.array_equal(encoded.X, dataset.X):
        return net, dataset
    cells = dataset.cells if encoded.schema else None
    return net, replace(
        dataset, X=encoded.X, columns=encoded.columns, schema=encoded.schema, cells=cells
    )
