"""Combining the heads' score outputs into one prediction for each row."""

from functools import cached_property

import numpy as np

from pleatnet.classifier.fit import Head
from pleatnet.errors import PleatnetError, format_list
from pleatnet.network.reproducible import evaluate_reproducibly
from pleatnet.utils.arrays import Bools, Floats, Ints

_MAX_LOG_ODDS = 1e300  # Log-odds are clipped here, so that their differences stay finite.


class ScoredRows:
    """Rows `X`, of shape (rows, columns), and the output of each head's score on them."""

    def __init__(self, heads: list[Head], X: Floats) -> None:
        self.heads, self.X = heads, X
        self.outputs = [evaluate_reproducibly(head.score, X) for head in heads]
        # A non-finite value in X always makes its row's outputs non-finite.
        self.all_finite = all(np.isfinite(output).all() for output in self.outputs)

    def check_finite(self) -> ScoredRows:
        """Return self, or raise if a score overflows and so cannot be compared with the cuts."""
        if not self.all_finite:
            rows = np.flatnonzero(~np.isfinite(np.column_stack(self.outputs)).all(axis=1)).tolist()
            raise PleatnetError(
                f"The score overflows {self.heads[0].score.precision} in rows {format_list(rows)}, "
                "counted from 0. Check them for huge values that stand for missing ones, or for "
                "another unit."
            )
        return self

    @cached_property
    def head_predictions(self) -> list[Ints]:
        """For each head, the label index that it predicts, of shape (rows,)."""
        return [
            head.predict(self.X, output)
            for head, output in zip(self.heads, self.outputs, strict=True)
        ]

    def predict(self) -> Ints:
        """Return each row's class index, of shape (rows,).

        With a head for each class, it is the class with the highest trend among the heads that
        predict positive, or among all heads if none does.
        """
        if len(self.heads) == 1:
            return self.head_predictions[0]
        is_positive = np.hstack(self._build_positive_masks())
        return np.where(
            is_positive | ~is_positive.any(axis=1, keepdims=True),
            self._compute_ranking_scores(),
            -np.inf,
        ).argmax(1)

    def predict_by_trend(self) -> Ints:
        """Return the class index that each row would get without exceptions, of shape (rows,)."""
        first_head, outputs = self.heads[0], self.outputs[0]
        if len(self.heads) > 1:
            return self._compute_ranking_scores().argmax(axis=1)
        return (
            outputs.argmax(axis=1)
            if outputs.ndim > 1
            else 1 * first_head.trend.is_positive(outputs)
        )

    @np.errstate(over="ignore")
    def compute_log_odds(self) -> Floats:
        """Return log-odds that agree with `predict`: (rows, classes), or (rows, 1) for two."""
        per_head = zip(self.heads, self.outputs, self._build_positive_masks(), strict=True)
        log_odds = np.hstack(
            [
                head.trend.align_log_odds(head.compute_margins(output), is_positive)
                for head, output, is_positive in per_head
            ]
        )
        return np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS, out=log_odds)

    def _build_positive_masks(self) -> list[Bools]:
        """Return, for each head, a mask of shape (rows, outputs) of the outputs that win."""
        return [
            predicted[:, None] == (np.arange(output.shape[1]) if output.ndim > 1 else 1)
            for predicted, output in zip(self.head_predictions, self.outputs, strict=True)
        ]

    @np.errstate(over="ignore")
    def _compute_ranking_scores(self) -> Floats:
        """Return the uncompressed trends, of shape (rows, heads). Exports must rank by the same."""
        trends = [
            head.trend.compute_uncompressed(output)
            for head, output in zip(self.heads, self.outputs, strict=True)
        ]
        return np.maximum(np.column_stack(trends), -_MAX_LOG_ODDS)
