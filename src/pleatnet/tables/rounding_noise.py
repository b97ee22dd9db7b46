"""Distinguishing rounding noise from information: 0.1 + 0.2 equals 0.3, but 1 + 1e-12 is not 1.

Two values are merged if they differ by a few ULPs (units in the last place). A difference such as
80.3 - 80.1 keeps the ULP of its larger operands, so the effective ULP has to be inferred.

Each column is sorted, and is skipped if no gap between neighbours could be noise. Otherwise:

1. `_restore_decimals` restores values that are truncated decimals, if chance cannot explain them.
2. `_estimate_ulps` and `_find_noise_gap` estimate the effective ULP of each value.
3. `_merge_noisy_values` merges short chains of neighbours that are a few such ULPs apart.

Merging preserves the order of the values. The cost is that of sorting each column a few times.
"""

import numpy as np

from pleatnet.utils.arrays import Floats, Ints, Precision, copy_transposed

_MAX_GAP_ULPS = 4  # Between neighbours that are merged.
_MAX_CHAIN_ULPS = 16  # The span of a chain of such neighbours. A longer one is real data.
_MIN_NOISY_FRACTION = 0.05  # With this fraction of close neighbours, a column is computed.
_SCALE_RATIO = 1024  # Magnitudes that differ by this factor are of different scales.
_UNRESOLVABLE_ULPS = 256  # A net with many cuts cannot reliably separate values this close.
_MAX_NOISE_PER_STEP = 1 / 64  # As a fraction of the step between decimals.
_NEAR_MISS_PER_STEP = 2.0**-20  # A fraction of that step, finer than fixed-point readings.
_MIN_EVIDENCE_BITS = 30  # Chance puts values so near to decimals in one column of 2**30.
_VALUES_PER_BLOCK = 1 << 20


@np.errstate(all="ignore")
def denoise_columns(X: Floats, precision: Precision = "float64") -> dict[int, Floats]:
    """Return, by column index, the columns of `X` (rows, columns) that contain rounding noise.

    In each, shaped (rows,), the noisy variants of a value are made equal. Distinct integers are
    never merged. With `precision` float32, a column of float32 values is judged by float32's ULP.
    """
    columns = {}
    columns_per_block = max(1, _VALUES_PER_BLOCK // max(1, len(X)))
    for start in range(0, X.shape[1] if len(X) > 1 else 0, columns_per_block):
        block = copy_transposed(X, slice(start, start + columns_per_block)).astype(
            np.float64, copy=False
        )
        block.sort()
        gaps, largest = np.diff(block), np.abs(block[:, [0, -1]]).max(axis=1, keepdims=True)
        # A prefilter, for speed: noise leaves gaps that are tiny, or small multiples of a power of
        # two. Noise from very large operands is larger, but its column also repeats values.
        min_relative_gap = max(
            _MAX_GAP_ULPS * np.finfo(precision).eps, _UNRESOLVABLE_ULPS * 2.0**-52
        )
        relative_gap = np.where((gaps == 0).any(axis=1, keepdims=True), 2.0**-14, min_relative_gap)
        few_bits = (gaps.view(np.int64) << 15 == 0) & (gaps < _MAX_NOISE_PER_STEP)
        may_be_noise = ((gaps <= largest * relative_gap) | few_bits) & (gaps > 0)
        for index in np.flatnonzero(may_be_noise.any(axis=1)):
            values = block[index, np.append(True, gaps[index] > 0)]
            merged = _merge_noisy_values(_restore_decimals(values), precision)
            if (merged[1:] == merged[:-1]).any():
                column = start + int(index)
                columns[column] = merged[np.searchsorted(values, X[:, column])]
    return columns


def find_varying_columns(X: Floats, precision: Precision) -> Ints:
    """Return the indices of the columns that vary beyond rounding or, if none does, at all."""
    minima, maxima = X.min(axis=0), X.max(axis=0)
    is_constant = np.isclose(
        minima, maxima, rtol=_MAX_CHAIN_ULPS * float(np.finfo(precision).eps), atol=0
    )
    narrow = np.flatnonzero(
        ~is_constant & np.isclose(minima, maxima, rtol=1 / _SCALE_RATIO, atol=0)
    )
    for column, values in denoise_columns(X[:, narrow], precision).items():
        is_constant[narrow[column]] = values.min() == values.max()
    return np.flatnonzero(maxima > minima if is_constant.all() else ~is_constant)


def _restore_decimals(values: Floats) -> Floats:
    """Restore the decimals that ascending, distinct `values` approximate, if most are truncated.

    A difference of two decimals is a decimal too, truncated at the last bit of its operands. So it
    ends in zero bits, and is within a few multiples of its lowest set bit of that decimal.
    """

    def round_to_decimals(numbers: Floats, steps_per_unit: Floats | float) -> tuple[Floats, Floats]:
        """Return the nearest decimals, and their distances in steps; NaN if not a truncation."""
        decimals = np.rint(numbers * steps_per_unit) / steps_per_unit
        distance = np.abs(numbers - decimals) * steps_per_unit
        fits = distance <= np.minimum(
            _MAX_GAP_ULPS * _compute_lowest_set_bits(numbers) * steps_per_unit, _MAX_NOISE_PER_STEP
        )
        return decimals, np.where(fits, distance, np.nan)

    restored, unrounded_values = values, values[np.round(values, 6) != values]
    sample = round_to_decimals(
        unrounded_values[:: len(unrounded_values) // 64 + 1], 10.0 ** np.arange(1, 13)[:, None]
    )[1]
    for digits in 1 + np.flatnonzero((sample > 0).sum(axis=1) > np.isnan(sample).sum(axis=1)):
        decimals, distance = round_to_decimals(values, 10.0**digits)
        # A decimal that is exact in binary is not truncated, so 1 + 2**-40 may be intended. It
        # counts only if several have near misses on each side, as with 100 * 80.13 - 100 * 80.1.
        is_near_miss = distance < _NEAR_MISS_PER_STEP
        sides = [
            set(decimals[is_near_miss & side]) for side in (values < decimals, values > decimals)
        ]
        is_truncated = (distance > 0) & (
            (decimals * 2**digits % 1 != 0) | (min(map(len, sides)) >= 3)
        )
        first = np.unique(decimals[is_truncated], return_index=True)[1]
        if -np.log2(2 * distance[is_truncated][first]).sum() >= _MIN_EVIDENCE_BITS:
            restored = np.where((distance > 0) & (restored == values), decimals, restored)
    return np.maximum.accumulate(restored)


def _merge_noisy_values(values: Floats, precision: Precision) -> Floats:
    """Replace each of the ascending `values` by the smallest that differs from it only by noise."""
    gaps, largest = np.diff(values), np.abs(values[[0, -1]]).max()
    if not gaps.all():
        distinct, inverse = np.unique(values, return_inverse=True)
        return _merge_noisy_values(distinct, precision)[inverse]
    cluster_gap = _find_noise_gap(values)
    if not cluster_gap and not (gaps <= _MAX_GAP_ULPS * np.finfo(precision).eps * largest).any():
        return values
    ulps = np.maximum(_estimate_ulps(values, precision), cluster_gap)
    is_separate = gaps > _MAX_GAP_ULPS * np.maximum(ulps[:-1], ulps[1:])
    starts = np.flatnonzero(np.append(True, is_separate))
    chain_lengths = np.diff(starts, append=len(values))
    span = values[starts + chain_lengths - 1] - values[starts]
    is_short = span <= _MAX_CHAIN_ULPS * np.maximum.reduceat(ulps, starts)
    is_noise = is_short & (np.add.reduceat(values % 1 == 0, starts) <= 1)
    return np.where(
        np.repeat(is_noise, chain_lengths), np.repeat(values[starts], chain_lengths), values
    )


def _estimate_ulps(values: Floats, precision: Precision) -> Floats:
    """Return the effective ULP of each of the ascending, distinct `values`.

    2.3 - 2.2 is small but keeps the ULP of 2.3, so a value may inherit that of the column's larger
    ones. Its trailing zero bits indicate this. A later division fills those bits, so in a column
    that is evidently computed, all but the very smallest values are assumed to inherit it.
    """
    dtype = precision if (values.astype(precision) == values).all() else "float64"
    native_ulps = np.nan_to_num(np.spacing(np.abs(values).astype(dtype)), posinf=0).astype(
        np.float64
    )
    # The second limit is far below the lowest bit of any round number, such as 0.25.
    max_inherited_ulp = min(
        np.quantile(native_ulps, 0.9, method="lower"), np.sqrt(np.finfo(dtype).eps) / 16
    )
    lowest_bits, gaps = _compute_lowest_set_bits(values), np.diff(values)
    inherited = np.where(
        lowest_bits <= _SCALE_RATIO * max_inherited_ulp,
        np.minimum(lowest_bits, max_inherited_ulp),
        0,
    )
    if (
        len(values) > 1 / _MIN_NOISY_FRACTION
        and np.mean(gaps <= _MAX_GAP_ULPS * native_ulps[1:]) >= _MIN_NOISY_FRACTION
    ):
        inherited[np.abs(values) >= max_inherited_ulp / _SCALE_RATIO] = max_inherited_ulp
    return np.maximum(native_ulps, inherited)


def _find_noise_gap(values: Floats) -> float:
    """Return the widest gap within clusters of noise in the ascending, distinct `values`, or 0.

    Unlike trailing zero bits, clusters remain after a change of unit.
    """
    gaps = np.diff(values)
    sorted_gaps = np.sort(gaps)
    for index in np.flatnonzero(sorted_gaps[1:] >= _SCALE_RATIO * sorted_gaps[:-1])[::-1]:
        noise, step = sorted_gaps[index : index + 2]
        ulp = min(np.spacing(np.quantile(np.abs(values), 0.9)), 2.0**-30)
        is_close, steps = gaps <= noise, sorted_gaps[index + 1 :] / step
        cluster_starts = np.flatnonzero(is_close & ~np.append(False, is_close[:-1]))
        # An offset is deliberate if every value has it, or only round ones do: 3 and 3 + 1e-12.
        pairs = values[[cluster_starts, cluster_starts + 1]]
        is_deliberate = pairs.size == len(values) or (np.round(pairs, 6) == pairs).any(axis=0).all()
        is_common = len(cluster_starts) >= max(3, _MIN_NOISY_FRACTION * len(steps))
        # Differences of decimals are integer steps apart. Noise is a power of two and a step a
        # power of ten, so their ratio is the same in any unit, even if a file kept only 15 digits.
        is_integer_step = (np.abs(steps - np.rint(steps)) < _MAX_NOISE_PER_STEP) & (
            steps < _SCALE_RATIO
        )
        on_grid = len(steps) >= 5 and is_integer_step.mean() >= 0.9
        powers = np.log2(gaps[cluster_starts] / step / 10.0 ** np.arange(1, 7)[:, None])
        slack = np.minimum(
            1 / 8, _UNRESOLVABLE_ULPS * ulp / gaps[cluster_starts] + _MAX_GAP_ULPS * noise / step
        )
        has_binary_ratio = (np.abs(powers - np.rint(powers)) <= slack).mean(axis=1).max() >= 0.5
        if not is_deliberate and (
            (is_common and noise <= _UNRESOLVABLE_ULPS * ulp) or (on_grid and has_binary_ratio)
        ):
            return float(noise)
    return 0.0


def _compute_lowest_set_bits(values: Floats) -> Floats:
    """Return the power of two that each number's lowest set bit represents; 0 for 0."""
    fraction, exponent = np.frexp(values)
    digits = np.ldexp(fraction, 53).astype(np.int64)
    return np.ldexp((digits & -digits).astype(np.float64), exponent - 53)
