"""Comparing the outputs that a model returns with its logits, which are what a proof covers.

An output is accepted only if its values are a known function of its row's logits. The operators
that compute it are not inspected.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError
from pleatnet.utils.arrays import Bools, Floats

_TOLERANCE = 1e-4  # Relative to a row's largest logit. Two runs of a model may round differently.
_SATURATION = 2e-7  # A float32 probability this close to 0 or 1 may be returned as exactly that.


def to_class_logits(logits: Floats) -> Floats:
    """Return logits shaped (rows, classes). A single logit is class 1's, and class 0's is 0."""
    return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits


def compute_probabilities(logits: Floats, uses_sigmoids: bool = False) -> Floats:
    """Return probabilities shaped (rows, classes): a softmax, or sigmoids normalised to sum 1."""
    from scipy.special import log_expit, softmax

    logits = to_class_logits(logits.reshape(len(logits), -1))
    return softmax(log_expit(logits) if uses_sigmoids else logits, axis=1)


def compare_output(name: str, output: Any, logits: Floats, classes: Sequence[Any] | None) -> Bools:
    """Raise unless one batch's `output` holds the labels or the class scores of `logits`.

    Return a mask of the rows on which it does not select the largest logit because of a tie.
    """
    if (tied := match_output(output, logits, classes)) is None:
        raise PleatnetError(
            f"The model's output {name!r} is not the class of its largest logit, nor its logits or "
            f"their probabilities, on a batch of size {len(logits)}. No proof about the logits "
            "covers it. Check the axis of any softmax or argmax, or remove that output."
        )
    return tied


@np.errstate(all="ignore")
def match_output(output: Any, logits: Floats, classes: Sequence[Any] | None) -> Bools | None:
    """Return the mask that `compare_output` returns, or None where it raises."""
    values, row_count = np.asarray(output), len(logits)
    if not values.size or values.size % row_count:
        return None
    values, scores = values.reshape(row_count, -1), to_class_logits(logits).astype(np.float64)
    tolerance = _TOLERANCE * (1 + np.abs(scores).max(axis=1, keepdims=True))
    ranked, answers = np.sort(scores, axis=1), scores.argmax(axis=1)
    is_finite = np.isfinite(scores).all(axis=1)
    is_decided = is_finite & (ranked[:, -1] - ranked[:, -2] > tolerance[:, 0])

    if values.dtype.kind == "f":
        tolerance = tolerance + 4 * np.finfo(values.dtype).eps * np.nan_to_num(np.abs(values))
        if values.shape[1] == 1 and _is_discrete(values):
            # This may be a label of 0 or 1, which must not pass for a nearly saturated probability.
            tolerance = np.minimum(tolerance, _SATURATION * (1 + np.abs(values)))
        is_matched = ~is_finite
        for expected in _list_expected_scores(logits.astype(np.float64), values.shape[1]):
            is_matched |= (np.abs(values - expected) <= tolerance).all(axis=1)
            is_matched |= _match_logarithm(values, expected, tolerance)
        if is_matched.all():
            if values.shape == scores.shape:
                return values.argmax(axis=1) != answers
            return np.zeros(row_count, bool)

    for expected in _list_expected_labels(scores, values.shape[1], classes):
        differs = (values.astype(object) != expected.astype(object)).any(axis=1)
        if not differs[is_decided].any() and (is_decided.any() or _is_discrete(values)):
            return differs
    return None


def _is_discrete(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == values.round()).all())


def _match_logarithm(values: Floats, expected: Floats, tolerance: Floats) -> Bools:
    """Return which rows hold log(`expected`). Runtimes clip or underflow at different points."""
    is_close = np.abs(np.exp(values) - expected) <= np.minimum(tolerance, 0.01)
    return (is_close & (values <= 0)).all(axis=1)


def _list_expected_scores(logits: Floats, width: int) -> Iterator[Floats]:
    """Yield each accepted form of a score output that has `width` columns."""
    from scipy.special import expit

    scores = np.hstack([-logits, logits]) if logits.shape[1] == 1 else logits
    forms = [scores, to_class_logits(logits), compute_probabilities(logits), expit(scores)]
    if width == scores.shape[1]:
        clipped = np.clip(scores, -1, 1) + 1  # The probabilities of the modified Huber loss.
        # scikit-learn returns equal probabilities where all of a row's scores are 0 or underflow.
        for unscaled in (expit(scores), expit(scores).astype(np.float32), clipped):
            total = unscaled.sum(axis=1, keepdims=True)
            yield np.where(total > 0, unscaled / total, 1 / width)
    for form in [*forms, compute_probabilities(scores, uses_sigmoids=True)]:
        if width == form.shape[1]:
            yield form
        elif width < form.shape[1]:
            yield -np.sort(-form, axis=1)[:, :width]  # A confidence, or the top k scores.
        if width == 1:
            yield from form.T[:, :, None]  # One output for each class.


def _list_expected_labels(
    scores: Floats, width: int, classes: Sequence[Any] | None
) -> Iterator[np.ndarray]:
    """Yield each accepted form of a label output: the top `width` classes, or a one-hot row."""
    order = np.argsort(-scores, axis=1, kind="stable")
    if width <= scores.shape[1]:
        yield order[:, :width]
        if classes:
            yield np.array(classes, object)[order[:, :width]]
    if width == scores.shape[1]:
        yield order[:, :1] == np.arange(width)
