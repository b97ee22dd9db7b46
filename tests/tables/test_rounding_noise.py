"""Rows are grouped as in exact arithmetic: rounding noise is merged, and information is not."""

import numpy as np
import pytest

from pleatnet import ConflictWarning, PleatClassifier
from pleatnet.tables.conflicts import find_conflicts
from pleatnet.tables.duplicates import group_close_rows
from pleatnet.tables.rounding_noise import find_varying_columns

TRANSFORMS = {
    "as it is": lambda differences: differences,
    "in pounds": lambda differences: differences * 2.20462,
    "standardised": lambda differences: (differences - differences.mean()) / differences.std(),
    "saved with 15 digits": lambda differences: np.array(
        [float(f"{value:.15g}") for value in differences]
    ),
}


def make_differences(size, rows=600, per_unit=10, dtype=float):
    """Differences of decimals near `size`, as whole steps and as floats compute them."""
    rng = np.random.default_rng(0)
    before, steps = np.rint(rng.normal(size, size / 8, rows) * per_unit), rng.normal(0, 12, rows)
    after, before = (np.array([before + np.rint(steps), before]) / per_unit).astype(dtype)
    return np.rint(steps), (after - before).astype(float)


def has_same_groups(column, exact_values, precision="float64"):
    group = group_close_rows(column[:, None], precision)[1]
    return (
        len(set(group)) == len(set(exact_values)) == len(set(zip(group, exact_values, strict=True)))
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("per_unit", [10, 1000])
@pytest.mark.parametrize("size", [80, 1e3, 3e4, 1e6, 1.7e9])
def test_differences_group_as_their_exact_values(size, per_unit, transform):
    steps, differences = make_differences(size, per_unit=per_unit)
    assert len(set(differences)) > len(set(steps))
    assert has_same_groups(TRANSFORMS[transform](differences), steps)


def test_differences_group_exactly_across_scales_sizes_and_dtypes():
    assert has_same_groups(*make_differences(1e12)[::-1])
    assert has_same_groups(*make_differences(1e6, rows=12)[::-1])
    few_steps, few_differences = make_differences(80, rows=25)
    assert len(set(few_differences)) > len(set(few_steps))
    assert has_same_groups(few_differences * 2.20462, few_steps)
    for precision in ("float32", "float64"):
        assert has_same_groups(*make_differences(80, dtype=np.float32)[::-1], precision)
    steps, differences = make_differences(1e7)
    assert has_same_groups(np.append(differences, [0.2, -999, np.pi]), [*steps, 2, -9990, 0.5])
    days = np.resize([1, 2, 7], len(steps))
    assert has_same_groups(make_differences(80)[1] / days, steps * 14 / days)
    assert has_same_groups(np.array([80.3 - 80.1, 7000.3 - 7000.1]), [2, 2])


@pytest.mark.parametrize("size", [8000, 8_000_000])
@pytest.mark.parametrize("factor", [100, 50])
def test_differences_near_integers_or_halves_group_exactly(size, factor):
    rng = np.random.default_rng(0)
    before, steps = rng.integers(size, 1.2 * size, 400), rng.integers(-20, 20, 400)
    differences = (before + steps) / 100 * factor - before / 100 * factor
    assert len(set(differences)) > len(set(steps))
    assert has_same_groups(differences, steps)


def test_constant_difference_is_not_a_varying_column():
    before = np.arange(700, 900_000, 997)
    X = np.c_[(before + 2) / 10 - before / 10, before, 1 + before * 1e-12]
    assert find_varying_columns(X, "float64").tolist() == [1, 2]


def generate_distinct_columns():
    rng = np.random.default_rng(0)
    reals, tenths = rng.normal(size=100), np.arange(100) / 10
    for gap in (1e-3, 1e-6, 1e-9, 2.0**-30, 1e-12, 2.0**-40):
        for name, values in {"reals": reals, "tenths": tenths, "sevenths": tenths / 0.7}.items():
            if name != "sevenths" or np.log2(gap) % 1:
                yield pytest.param(np.append(values, values + gap), id=f"{name} + {gap}")
    yield pytest.param(np.repeat(tenths, 5) + 1e-9 * rng.normal(size=500), id="jitter")
    yield pytest.param(rng.normal(size=50_000).astype(np.float32).astype(float), id="float32")
    yield pytest.param(rng.normal(size=5000).astype(np.float16).astype(float), id="float16")
    yield pytest.param(rng.integers(2**16, size=3000) / 2**12, id="fixed point")
    yield pytest.param(np.round(1.7e9 + 60 * rng.random(3000), 3), id="milliseconds")
    yield pytest.param(10 ** rng.uniform(-15, 15, 200), id="thirty decades")
    yield pytest.param(np.outer(1e-5 ** np.arange(8), [1, 2, 3]).ravel(), id="scales")
    yield pytest.param(np.outer([-1, 1], 0.5 ** np.arange(40)).ravel(), id="signed halvings")
    for gap in (1e-9, 2.0**-12):
        yield pytest.param(np.add.outer(np.arange(20), [-gap, 0, gap]).ravel(), id=f"± {gap}")


@pytest.mark.parametrize("column", list(generate_distinct_columns()))
def test_close_distinct_values_are_not_merged(column):
    column = np.append(column, column[0])
    assert has_same_groups(column, column)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("size", [80, 1e9])
def test_a_difference_fits_as_the_rounded_column_does(size, precision, plain_output):
    steps, differences = make_differences(size)
    y = steps + np.random.default_rng(1).normal(0, 12, len(steps)) > 0
    X, clean = differences[:, None], steps[:, None] / 10
    with pytest.warns(ConflictWarning):
        noisy, rounded = [PleatClassifier(precision=precision).fit(x, y) for x in (X, clean)]
    assert noisy.network_.size == rounded.network_.size
    assert np.sum((plain_output(noisy.network_, X) > 0) != y) == rounded.certificate_.forced
    conflicts = find_conflicts(X, y)
    unequal = [rows for rows in conflicts.groups if len(set(differences[rows])) > 1]
    assert conflicts.rounded_groups == unequal != []
