"""The students' training data: real and synthetic points, with the teacher's probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from pleatnet.classifier.problem import Options
from pleatnet.classifier.search.accurate.hinges import HingeLayer, Jumps, find_jumps
from pleatnet.classifier.search.accurate.teacher import predict_teacher_probabilities
from pleatnet.classifier.search.space import SearchSpace
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.training.sampling import PointSample
from pleatnet.utils.arrays import Bools, Floats, Ints

_MAX_TEACHER_POINTS, _MAX_SYNTHETIC_POINTS = 6000, 12_000
_MAX_ENTRIES = 4_000_000  # Points times columns, for each of those two sets.
_MIN_POINTS = 4
_MIN_BINS = 3
_RAMP_BUDGET = 300  # Shared among the columns that have many values.
_MAX_HINGES = 1000  # The first layer has this many weights per column.
_MAX_MULTICLASS_HINGES = 128  # A multiclass front gains more from wider later layers.
# Of the points that the teacher did not train on, one in this many is held out.
_HOLDOUT_DIVISOR = 8
_MAX_WEIGHT_RATIO = 30  # Relative to the median weight in the point's class.
# For a synthetic point: fractions of its values, and of a column's ranks.
_MAX_SWAP_FRACTION, _MAX_RANK_JITTER = 0.55, 0.035


@dataclass(frozen=True)
class TransferSet:
    """Points, shaped (points, inputs), and their class probabilities, shaped (points, classes)."""

    points: Floats
    probabilities: Floats
    weight: Floats
    synthetic: Bools
    held_out: Bools  # From the students' training.
    validation_weight: Floats  # Of each point, in the choice among students.
    hinges: HingeLayer | None  # None where `max_width` is too small for a hinge layer.

    @classmethod
    def from_rows(
        cls, space: SearchSpace, rows: DistinctRows, options: Options
    ) -> TransferSet | None:
        """Train the teacher and label the points. Return None if they are too few or too alike."""
        rng, n_columns = np.random.default_rng(options.seed), max(1, space.points.shape[1])
        max_points = max(1000, _MAX_ENTRIES // n_columns)
        sample = PointSample.from_rows(rows, space.indices, min(_MAX_TEACHER_POINTS, max_points))
        in_sample = np.isin(space.indices, sample.indices)
        real_points, n_real, weight = (
            space.points[in_sample],
            len(sample.indices),
            _cap_weights(sample),
        )
        if not real_points.size or n_real < _MIN_POINTS:
            return None
        full_sample = (
            sample
            if in_sample.all()
            else PointSample.from_rows(rows, space.indices, len(space.indices))
        )
        full_weight = _cap_weights(full_sample)
        bins, jumps = (
            _choose_bin_count(real_points),
            find_jumps(
                space.points[:max_points],
                full_sample.class_fractions[:max_points],
                full_weight[:max_points],
            ),
        )
        hinges = HingeLayer.from_points(real_points, bins, jumps)
        if not hinges.size:
            return None

        n_synthetic = min(
            2 * n_real + np.clip(200 * n_columns, 1000, 6000), _MAX_SYNTHETIC_POINTS, max_points
        )
        parent = np.arange(n_synthetic) % n_real
        points = np.asfortranarray(
            np.vstack([real_points, _synthesise_points(real_points, parent, rng)])
        )
        features = hinges.compute_ramps(points), hinges.compute_rank_features(points)
        probabilities = predict_teacher_probabilities(
            points, *features, sample.class_fractions, weight, rng
        )
        # Where points recur, new rows will repeat them, so their observed labels are mixed in.
        probabilities[:n_real] += sample.recurrence[:, None] * (
            sample.class_fractions - probabilities[:n_real]
        )
        recurrence = np.average(sample.recurrence, weights=weight)
        weight = np.append(
            weight, weight[parent] * (1 - recurrence) / (1 + recurrence * n_synthetic / n_real)
        )

        if not in_sample.all():  # The rest of a large table is added with its observed labels.
            # The teacher saw too few points per class to override them.
            if probabilities.shape[1] > 2:
                probabilities[:n_real] = (probabilities[:n_real] + sample.class_fractions) / 2
                weight[n_real:] *= in_sample.mean() ** 2
            points = np.asfortranarray(np.vstack([points, space.points[~in_sample]]))
            probabilities = np.vstack([probabilities, full_sample.class_fractions[~in_sample]])
            weight = np.concatenate(
                [full_weight[in_sample], weight[n_real:], full_weight[~in_sample]]
            )

        extra_index = np.arange(len(points)) - n_real
        held_out = (extra_index >= 0) & (rng.random(len(points)) < 1 / _HOLDOUT_DIVISOR)
        validation_weight = weight * np.where(extra_index < 0, 1, _HOLDOUT_DIVISOR * held_out)
        max_hinges = min(options.max_width or _MAX_HINGES, _MAX_HINGES) - 1  # One breaks ties.
        if options.max_width is None and probabilities.shape[1] > 2:
            max_hinges = _MAX_MULTICLASS_HINGES
        limited_hinges = _limit_hinges(hinges, real_points, bins, jumps, max_hinges)
        synthetic = (extra_index >= 0) & (extra_index < n_synthetic)
        return cls(
            points, probabilities, weight, synthetic, held_out, validation_weight, limited_hinges
        )

    @cached_property
    def one_vs_rest_probabilities(self) -> Floats:
        """The targets for one-vs-rest nets, shaped (points, classes).

        The log-probabilities are centred between the two highest, and used as log-odds. Only the
        likeliest class's net is then positive, and a softmax recovers the probabilities.
        """
        if self.probabilities.shape[1] == 2:
            return self.probabilities
        logs = np.log(np.maximum(self.probabilities, 1e-8))
        return expit(logs - np.sort(logs, axis=1)[:, -2:].mean(axis=1, keepdims=True))


def _choose_bin_count(points: Floats) -> int:
    n_nonbinary = sum(len(np.unique(column)) > 2 for column in points.T)
    return (
        int(np.clip(_RAMP_BUDGET // max(1, n_nonbinary), _MIN_BINS, 10))
        if n_nonbinary < _RAMP_BUDGET
        else 1
    )


def _cap_weights(sample: PointSample) -> Floats:
    """Return weights of mean 1, capped so that no much-duplicated point dominates its class."""
    label, weight = sample.class_fractions.argmax(axis=1), sample.weight.copy()
    for in_class in label == np.unique(label)[:, None]:
        weight[in_class] = np.minimum(
            weight[in_class], _MAX_WEIGHT_RATIO * np.median(weight[in_class])
        )
    return weight / weight.mean()


def _synthesise_points(points: Floats, parent: Ints, rng: Generator) -> Floats:
    """Return a copy of ``points[parent]`` with values swapped from random points, ranks jittered.

    Every value is thus one that occurs in its column.
    """
    order = np.argsort(points, axis=0, kind="stable")
    ranks, shape = np.argsort(order, axis=0), (len(parent), points.shape[1])
    swapped = rng.random(shape) < _MAX_SWAP_FRACTION * rng.random((len(parent), 1)) ** 1.5
    new_ranks = np.where(swapped, ranks[rng.integers(len(points), size=len(parent))], ranks[parent])
    jitter = rng.standard_normal(shape) * rng.uniform(
        0, _MAX_RANK_JITTER * len(points), (len(parent), 1)
    )
    new_ranks = np.clip(np.rint(new_ranks + jitter), 0, len(points) - 1).astype(int)
    return np.take_along_axis(np.take_along_axis(points, order, axis=0), new_ranks, axis=0)


def _limit_hinges(
    hinges: HingeLayer, points: Floats, bins: int, jumps: Jumps, max_hinges: int
) -> HingeLayer | None:
    """Return `hinges`, with fewer bins if it exceeds `max_hinges` units; None if none fit."""
    while hinges.size > max_hinges:
        if (bins := bins * 2 // 3) < _MIN_BINS:
            return None
        hinges = HingeLayer.from_points(points, bins, jumps)
    return hinges
