"""The scikit-learn estimator."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from pleatnet.certificate import Certificate, RowTally, tally_rows
from pleatnet.classifier.explanation import TrainingSummary, explain_rows, summarise_training
from pleatnet.classifier.explanation_frame import build_explanation_frame
from pleatnet.classifier.fit import (
    Head,
    Verification,
    compute_proven_radii,
    verify_heads,
)
from pleatnet.classifier.inputs import (
    apply_schema,
    check_finite_matrix,
    convert_labels,
    find_classes,
    get_class_indices,
    order_by_inputs,
    validate_input,
    validate_prediction_input,
)
from pleatnet.classifier.parameters import build_options
from pleatnet.classifier.problem import Options, format_narrowing_warning
from pleatnet.classifier.scored_rows import ScoredRows
from pleatnet.classifier.search.precompilation import precompile_kernels
from pleatnet.classifier.weights import ClassWeight, WeightedRows, check_class_weight
from pleatnet.errors import ConflictWarning, RadiusWarning
from pleatnet.messages import Message, Parameter
from pleatnet.network import Network
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.integer_ranges import check_int32_values, validate_ranges
from pleatnet.training.execution import Monitor, Progress
from pleatnet.training.progress_bar import show_progress_bar
from pleatnet.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

    from pleatnet.tables import Schema


class PleatClassifier(ClassifierMixin, BaseEstimator):
    """A small ReLU net that provably gives every training row its label.

    The guarantee is about the rows given to `fit` and says nothing of new ones. Identical rows
    with different labels get their commonest label; a tie goes to the first in `classes_`.

    With more than two classes and `max_width=None`, one net has an output for each class. Under a
    limited width each class has its own net, and a row's label is the class whose net is positive;
    if several or none are, it is the one among them with the highest trend.

    Parameters
    ----------
    method : {"pleat", "paper"}, default="pleat"
        "paper" is the published construction: a random projection, then clamps and folds.
    projection : array of shape (n_features,) or dict by column name, default=None
        A direction of your own. There is then no search and no front.
    max_width : int, None or "auto", default="auto"
        The widest layer allowed; None allows whatever gives the smallest size. "auto" is 2, or
        None where bytes are counted.
    max_bytes : int, default=None
        The maximum bytes of constants in the C header. X must hold integers.
    objective : {"size", "accuracy", "bytes"}, default="size"
        "accuracy" picks the front that does best on held-out rows, and "bytes" the int32 net with
        the smallest C header. The net is still exact.
    tolerance : float in [0, 1), default=0.0
        The fraction of rows, or of their weight, that may be given up beyond the forced errors.
    radius : float, array of shape (n_features,) or dict by column name, default=0.0
        Every input this close to a training row, column by column, gets that row's label.
    class_weight : dict, "balanced" or None, default=None
        Multiplies each row's `sample_weight`. "balanced" makes the classes weigh the same.
    precision : {"float64", "float32", "int32"}, default="float64"
        The arithmetic that the certificate covers. For "int32", X must hold integers.
    effort : float, default=1.0
        Scales the search's work; 0 tries linear scores only. It is not a time limit.
    n_jobs : int, default=None
        Workers for restarts and classes, through joblib. It does not change the result.
    random_state : int, RandomState or None, default=0
        A seed gives one net, whatever the order of the rows.
    verbose : int, default=0
        If positive, show a progress bar with the best size so far.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    networks_, certificates_, heads_ : list
        One entry for each net. A lone output is positive on ``classes_[1]``.
    network_, certificate_
        The net and its certificate, where there is only one.
    alternations_ : int
        The changes of label along the score, for two classes.
    least_size_ : int
        A proven lower bound on the neurons of any net that is right within the tolerance.
    misclassified_ : list of int
        The training rows that `predict` gets wrong.
    tally_ : RowTally
        The proven, misclassified and unproven training rows, as `verify` reports them.
    exceptions_ : array of int
        The training rows that get their label against the trend, as memorised exceptions.
    feature_importances_ : array of shape (n_features,)
        The mean magnitude of each encoded input's share of the trend, scaled to add up to 1.
    class_errors_, class_counts_ : array of shape (n_classes,)
        How many of each class's training rows are wrong, and how many it has.
    ranges_ : array of shape (n_features, 2)
        For "int32", each encoded input's lowest and highest value that is proven not to overflow.
    schema_ : Schema or None
        The encoder of a model from the command line or a saved pipeline, which takes raw rows.

    Examples
    --------
    >>> X, y = [[1, 1], [-1, 1], [-1, -1], [1, -1]], ["same", "differ", "same", "differ"]
    >>> clf = PleatClassifier().fit(X, y)
    >>> clf.network_.depth, clf.certificate_.exact
    (1, True)
    >>> clf.predict([[1, -1]]).tolist()
    ['differ']
    """

    def __init__(
        self,
        *,
        method: Literal["pleat", "paper"] = "pleat",
        projection: ArrayLike | Mapping[str, float] | None = None,
        max_width: int | Literal["auto"] | None = "auto",
        max_bytes: int | None = None,
        objective: Literal["size", "accuracy", "bytes"] = "size",
        tolerance: float = 0.0,
        radius: ArrayLike | Mapping[str, float] = 0.0,
        class_weight: ClassWeight = None,
        precision: Literal["float64", "float32", "int32"] = "float64",
        effort: float = 1.0,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.method = method
        self.projection = projection
        self.max_width = max_width
        self.max_bytes = max_bytes
        self.objective = objective
        self.tolerance = tolerance
        self.radius = radius
        self.class_weight = class_weight
        self.precision = precision
        self.effort = effort
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        monitor: Monitor | None = None,
        ranges: ArrayLike | None = None,
    ) -> Self:
        """Build and certify the nets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Affects the trend, the label that wins a conflict and the rows that a tolerance gives
            up. A row of weight 0 is excluded; every other row is certified, whatever its weight.
        monitor : callable, default=None
            Called with a `Progress` between short batches of work. If it returns True, the search
            stops and the best certified net is kept.
        ranges : array-like of shape (n_features, 2), default=None
            The `ranges_` of an int32 model. The default is the rows' range plus a margin.

        Raises
        ------
        PrecisionError
            If rows with different labels are too close to separate.
        """
        self.__dict__.pop("heads_", None)  # A failed refit must not leave the old nets in use.
        self.schema_: Schema | None = None
        matrix, labels = validate_input(self, X, convert_labels(y), dtype=np.float64, order="C")
        check_classification_targets(labels)
        options = build_options(self.get_params(), self.n_features_in_, self.input_names())
        if options.precision == "int32":
            check_int32_values(matrix, self.input_names())
        if ranges is not None:
            options = replace(options, ranges=validate_ranges(ranges, matrix))
        check_class_weight(self.class_weight, labels)
        weighted_rows = WeightedRows.from_labels(labels, sample_weight, self.class_weight)
        classes = find_classes(weighted_rows.select_rows(labels))
        codes = np.searchsorted(classes, labels)
        with precompile_kernels(enabled=_uses_narrow_search(options)):
            rows = weighted_rows.group_distinct_rows(X, matrix, codes, options.dtype)
            with weighted_rows.restore_error_indices():
                heads, self.least_size_ = self._fit_heads(rows, len(classes), options, monitor)

        scored = ScoredRows(heads, matrix)
        predictions = scored.predict()
        is_misclassified, has_known_class = classes[predictions] != labels, np.isin(labels, classes)
        self.classes_ = classes
        self.misclassified_: list[int] = np.flatnonzero(is_misclassified).tolist()
        self.class_errors_ = np.bincount(
            codes[has_known_class & is_misclassified], minlength=len(classes)
        )
        self.class_counts_ = np.bincount(codes[has_known_class])
        self.summary_: TrainingSummary | None = summarise_training(
            scored if rows.X is matrix else ScoredRows(heads, rows.X),
            weighted_rows.select_rows(predictions),
            rows,
            weighted_rows.indices,
        )
        self.heads_ = [
            replace(head, certificate=weighted_rows.restore_indices(head.certificate))
            for head in heads
        ]
        if narrowed := self.heads_[0].certificate.narrowed:
            warnings.warn(format_narrowing_warning(narrowed), RadiusWarning, stacklevel=2)
        if rows.forced_error_count:
            warnings.warn(
                "Some rows are identical, or equal but for rounding, and have different labels, "
                f"so {rows.forced_error_count:,} of {len(rows.X):,} rows cannot be right; "
                "each group gets its "
                "commonest label. The certificate lists these conflicts.",
                ConflictWarning,
                stacklevel=2,
            )
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's label, by looking up its cut or slot instead of running the tail."""
        class_indices = self._score_rows(X).predict()
        return self.classes_.take(class_indices)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return log-odds that agree with `predict` and, outside exceptions, follow the score.

        The shape is (rows,) for two classes and (rows, classes) for more.
        """
        log_odds = self._score_rows(X).compute_log_odds()
        return log_odds[:, 0] if log_odds.shape[1] == 1 else log_odds

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return class probabilities, shaped (rows, classes), whose largest is `predict`'s."""
        log_odds = self.decision_function(X)
        return (
            softmax(log_odds, axis=1)
            if log_odds.ndim == 2
            else expit(np.column_stack([-log_odds, log_odds]))
        )

    def explain(self, X: Any) -> pd.DataFrame:
        """Explain each row's prediction, in a data frame with the index of `X`.

        Returns
        -------
        pandas.DataFrame
            ``prediction``; ``exception``, true where the answer is memorised against the trend;
            ``exception_row``, the position of the training row that it was memorised for;
            ``trend``, the smooth log-odds of ``classes_[1]`` or, with more classes, of the
            predicted one; and ``constant`` and a share for each column, which add up to ``trend``.
        """
        explanation = explain_rows(self._score_rows(X), self.summary_)
        return build_explanation_frame(
            explanation, X, self.classes_, self.input_names(), self.schema_
        )

    def verify(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Verification:
        """Prove the stored weights and cuts again on these rows, weighted as they were in `fit`."""
        matrix = self.encode_rows(X).astype(np.float64, copy=False)
        labels = column_or_1d(convert_labels(y))
        check_consistent_length(matrix, labels)
        weighted_rows = WeightedRows.from_labels(labels, sample_weight, self.class_weight)
        codes = np.zeros(len(labels), int)
        codes[weighted_rows.indices] = self.encode_labels(weighted_rows.select_rows(labels))
        original_input = X if self.schema_ is None else matrix
        rows = weighted_rows.group_distinct_rows(
            original_input, matrix, codes, self.heads_[0].score.precision
        )
        predictions = ScoredRows(self.heads_, rows.X).predict()
        return weighted_rows.restore_indices(
            verify_heads(self.heads_, rows, predictions, len(self.classes_), float(self.tolerance))
        )

    def proven_radius(self, X: ArrayLike, scale: ArrayLike | Mapping[str, float] = 1.0) -> Floats:
        """Return, for each row, a t such that its answer is proven on ``x ± t * scale``.

        `scale` is a number, one for each encoded input, or a dict by input name, with 0 for the
        other inputs. With a net for each class, t is 0 unless exactly one net is positive.
        """
        matrix = self.encode_rows(X)
        return compute_proven_radii(
            self.heads_, matrix, order_by_inputs(scale, self.input_names(), "scale")
        )

    def encode_labels(self, y: ArrayLike) -> Ints:
        """Return each label's index in `classes_`."""
        return get_class_indices(y, self.classes_)

    def encode_rows(self, X: Any) -> Floats:
        """Return the checked matrix that the nets read. With `schema_`, X may be raw rows."""
        return self._validate_matrix(X, require_finite=True)

    def input_names(self) -> list[str] | None:
        """Return the column names of the matrix from `encode_rows`, or None if it has none."""
        if self.schema_ is not None:
            return self.schema_.encoder.get_feature_names_out().tolist()
        return self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None

    def with_schema(self, schema: Schema) -> Self:
        """Return a copy that takes raw rows, and encodes them as `schema` says."""
        model = copy(self)
        model.schema_ = schema
        model.__dict__.pop("feature_names_in_", None)  # The encoder now finds the columns by name.
        return model

    @property
    def networks_(self) -> list[Network]:
        return [head.network for head in self.heads_]

    @property
    def certificates_(self) -> list[Certificate]:
        return [head.certificate for head in self.heads_]

    @property
    def tally_(self) -> RowTally:
        return tally_rows(self.certificates_, self.misclassified_)

    @property
    def network_(self) -> Network:
        return self._get_only_head().network

    @property
    def certificate_(self) -> Certificate:
        return self._get_only_head().certificate

    @property
    def alternations_(self) -> int:
        if (count := self._get_only_head().alternations) is None:
            raise AttributeError("Only a model of two classes has alternations_.")
        return count

    @property
    def exceptions_(self) -> Ints:
        return self._get_summary().exceptions

    @property
    def feature_importances_(self) -> Floats:
        return self._get_summary().importances

    @property
    def ranges_(self) -> Ints:
        if self.heads_[0].ranges is None:
            raise AttributeError(
                Message(t"Only a model with {Parameter('precision', 'int32')} has ranges_.")
            )
        return self.heads_[0].ranges

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "heads_")

    def _fit_heads(
        self, rows: DistinctRows, n_classes: int, options: Options, monitor: Monitor | None
    ) -> tuple[list[Head], int]:
        """Return the result of `fit_heads`, with progress sent to `monitor` and to a bar."""
        # Lazy, because a loaded model needs neither the search nor scipy.optimize.
        from pleatnet.classifier.fit.driver import fit_heads

        with show_progress_bar() if self.verbose else nullcontext() as bar:

            def report_progress(progress: Progress) -> bool:
                return any([callback(progress) for callback in (bar, monitor) if callback])  # noqa: C419

            return fit_heads(rows, n_classes, options, self.n_jobs, report_progress)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This PleatClassifier is not fitted yet; call fit first.")

    def _get_only_head(self) -> Head:
        self._check_fitted()
        if len(self.heads_) > 1:
            raise AttributeError(
                "This model has a net for each class; use networks_, certificates_ or heads_."
            )
        return self.heads_[0]

    def _get_summary(self) -> TrainingSummary:
        self._check_fitted()
        if self.summary_ is None:
            raise AttributeError("A model of format 1 kept no record of this; fit it again.")
        return self.summary_

    def _score_rows(self, X: ArrayLike) -> ScoredRows:
        """Validate `X` and evaluate each head's score, raising on non-finite inputs or scores."""
        matrix = self._validate_matrix(X, require_finite=False)
        scored = ScoredRows(self.heads_, matrix)
        if not scored.all_finite:
            check_finite_matrix(matrix)
        return scored.check_finite()

    def _validate_matrix(self, X: Any, require_finite: bool) -> Floats:
        """Return `X` as a validated float matrix of shape (rows, n_features_in_)."""
        self._check_fitted()
        if self.schema_ is not None:
            X = apply_schema(X, self.schema_)
        is_integer = self.heads_[0].ranges is not None
        matrix = validate_prediction_input(self, X, require_finite or is_integer)
        if is_integer:
            check_int32_values(matrix, self.input_names())
        return matrix


def _uses_narrow_search(options: Options) -> bool:
    """Return whether `options` select the search for the smallest net of width 2."""
    minimises_size = options.objective == "size" and not options.counts_bytes
    has_search = options.searches_score and options.effort > 0
    return has_search and minimises_size and options.max_width == 2
