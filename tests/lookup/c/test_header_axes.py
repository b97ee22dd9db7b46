"""From a value to its cell: the compiled functions against exact fractions."""

import ctypes
import math
from bisect import bisect_right
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from lookup.header_tables import make_identity_table, make_table, store_as_block

from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.header import render_header
from pleatnet.lookup.readers import read_lookup_table

AXIS_VALUES = {
    "fractional": [0.0, 0.2, 0.4, 0.6],
    "signed_decimals": np.arange(-17, 18) / 5,
    "uneven_decimals": [-2.5, -0.3, 0.0, 0.001, 0.7, 12.125],
    "float32": np.float32([0.1, 0.2, 0.3, 0.7]),
    "uneven_integers": [0, 1000, 2009, 3000, 4000],
    "odd_step": np.arange(-9, 30, 3),
    "consecutive": np.arange(-3, 4),
    "beyond_float_precision": [10**14, 10**14 + 1, 10**14 + 5],
    "wide_integers": [-(2**50), -7, 2**40 + 1, 2**59],
    "wide_even": np.arange(-3, 4) * 10**15,
    "offset_decimals": [1e6, 1e6 + 0.125, 1e6 + 0.25],
    "small": [1e-12, 3e-12, 4e-12],
    "thirds": np.arange(-3, 5) / 3,
    "pi": np.linspace(-np.pi, np.pi, 20),
    "logarithmic": [1e-9, 1e-7, 1e9],
    "single": [2.5],
    "subnormal": [-1e-44, 0.0, 3e-45, 1e-39],
    "beyond_float_range": [-1e300, -1.0, 1e38, 5e38, 1e300],
}
AXES = {name: Axis.from_values("v", values) for name, values in AXIS_VALUES.items()}
AXES["lowest_inputs"] = Axis("v", 4, -(2**31))
AXES["highest_inputs"] = Axis("v", 4, 2**31 - 4)
WITHOUT_INTEGER_FUNCTION = ["subnormal", "beyond_float_range"]
WITH_INEXACT_SCALE = ["logarithmic"]

FLOAT_WRAPPER = "int NAME_float(float value) { return NAME_predict_float(&value); }\n"
INTEGER_WRAPPERS = """
const int64_t NAME_scale = NAME_scale_v, NAME_fine_scale = NAME_fine_scale_v;
int NAME_integer(int64_t key) { const NAME_input x = NAME_index_v(key); return NAME_predict(&x); }
int NAME_fine_integer(int64_t key)
{
    const NAME_input x = NAME_fine_index_v(key);
    return NAME_predict(&x);
}
"""


def compute_boundaries(axis):
    """Return the cells' boundaries, without the code under test."""
    numbers = axis.first_input + np.arange(axis.size) if axis.values is None else axis.values
    values = [Fraction(str(number)) for number in numbers]
    if values == [Fraction("2.5")]:
        return [Fraction("2.45"), Fraction("2.55")]
    padded = [2 * values[0] - values[1], *values, 2 * values[-1] - values[-2]]
    return [(low + high) / 2 for low, high in pairwise(padded)]


def find_cell(boundaries, value):
    if not math.isfinite(value):
        return -1
    index = bisect_right(boundaries, Fraction(value)) - 1
    return index if index < len(boundaries) - 1 else -1


def list_floats(boundaries, random_count):
    """Return the floats around each boundary, special floats, and random ones."""
    rng, info = np.random.default_rng(0), np.finfo(np.float32)
    centres = np.clip([float(boundary) for boundary in boundaries], -3e38, 3e38)
    bits = centres.astype(np.float32).view(np.uint32)[:, None] + np.arange(-2, 3).astype(np.uint32)
    special = np.float32([0, np.nan, np.inf, info.max, info.tiny, info.smallest_subnormal])
    inside = rng.uniform(centres[0], centres[-1], random_count).astype(np.float32)
    any_bits = rng.integers(2**32, size=random_count, dtype=np.uint32)
    return np.hstack(
        [bits.ravel().view(np.float32), special, -special, inside, any_bits.view(np.float32)]
    )


def render_axis_header(axis, name):
    return render_header(store_as_block(make_identity_table(axis)), name)[0]


def build_library(compile_c, axes, *flags):
    """Compile a header for each of the named `axes`, in which the answer is the cell's offset."""
    source = "".join(
        render_axis_header(axis, name)
        + (FLOAT_WRAPPER + INTEGER_WRAPPERS * (name not in WITHOUT_INTEGER_FUNCTION)).replace(
            "NAME", name
        )
        for name, axis in axes.items()
    )
    return ctypes.CDLL(compile_c(source, "axes.so", "-shared", "-fPIC", "-nostartfiles", *flags))


def check_floats(library, name, axis):
    boundaries, predict = compute_boundaries(axis), library[f"{name}_float"]
    values = list_floats(boundaries, 300).tolist()
    actual = [predict(ctypes.c_float(value)) for value in values]
    assert actual == [find_cell(boundaries, value) for value in values], name


def check_integer_recipe(library, name, axis, variant):
    """Check `index(floor(value * scale))` for fractions on, beside and between the boundaries."""
    boundaries, predict = compute_boundaries(axis), library[f"{name}_{variant}integer"]
    scale = ctypes.c_int64.in_dll(library, f"{name}_{variant}scale").value
    values = [b + Fraction(sign, 10**30) for b in boundaries for sign in (-1, 0, 1)]
    for fraction in np.random.default_rng(0).uniform(-0.1, 1.1, 200):
        values.append(boundaries[0] + Fraction(fraction) * (boundaries[-1] - boundaries[0]))
    keys = [math.floor(value * scale) for value in values]
    actual = [predict(ctypes.c_int64(key)) for key in keys]
    assert actual == [find_cell(boundaries, value) for value in values], name


def check_multiples(library, name, axis, variant):
    """Check the multiples of 1 / scale around each boundary, and the ends of int64."""
    boundaries, predict = compute_boundaries(axis), library[f"{name}_{variant}integer"]
    scale = ctypes.c_int64.in_dll(library, f"{name}_{variant}scale").value
    keys = [math.floor(b * scale) + step for b in boundaries for step in range(-2, 3)]
    keys += [-(2**63), 2**63 - 1]
    actual = [predict(ctypes.c_int64(key)) for key in keys]
    assert actual == [find_cell(boundaries, Fraction(key, scale)) for key in keys], name


@pytest.mark.parametrize(
    "flags", [("-Ofast",), ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")]
)
def test_every_recipe_matches_exact_fractions(compile_c, flags):
    library = build_library(compile_c, AXES, *flags)
    for name, axis in AXES.items():
        check_floats(library, name, axis)
        if name not in WITHOUT_INTEGER_FUNCTION:
            check_multiples(library, name, axis, "")
            check_multiples(library, name, axis, "fine_")
        if name not in WITHOUT_INTEGER_FUNCTION + WITH_INEXACT_SCALE:
            check_integer_recipe(library, name, axis, "fine_")
    for name in ("fractional", "signed_decimals", "uneven_decimals", "float32", "small", "single"):
        check_integer_recipe(library, name, AXES[name], "")


def test_vehicle_controller_states_reach_their_cells(public_data, compile_c):
    table = read_lookup_table(public_data / "lookup/controllers/vehicle.scs.zip")
    axes = {
        f"axis{index}": Axis("v", axis.size, axis.first_input, axis.values)
        for index, axis in enumerate(table.axes)
    }
    library = build_library(compile_c, axes)
    for name, axis in axes.items():
        check_floats(library, name, axis)
        check_integer_recipe(library, name, axis, "")
        assert "thresholds" not in render_axis_header(axis, name)


def test_rounding_to_nearest_is_right_away_from_boundaries(compile_c):
    library = build_library(compile_c, {name: AXES[name] for name in ("fractional", "pi")})
    scale = ctypes.c_int64.in_dll(library, "fractional_scale").value
    keys = [round(value * scale) for value in (0.06, 0.0999, 0.1001, -0.09, 0.69)]
    assert [library.fractional_integer(ctypes.c_int64(key)) for key in keys] == [0, 0, 1, 0, 3]
    assert 4 * ctypes.c_int64.in_dll(library, "pi_scale").value < 2**31


def test_integer_axis_takes_its_values_unscaled(compile_c):
    library = build_library(compile_c, {"rpm": AXES["uneven_integers"]})
    keys = (-501, -500, 2502, 2504, 2505, 4499, 4500)
    assert [library.rpm_integer(ctypes.c_int64(key)) for key in keys] == [-1, 0, 2, 2, 3, 4, -1]


@pytest.mark.parametrize("name", WITHOUT_INTEGER_FUNCTION)
def test_impossible_integer_function_names_its_reason(compile_c, name):
    source = render_axis_header(AXES[name], "t") + "int f(void) { return t_index_v(0); }"
    with pytest.raises(RuntimeError, match="axis_values_exceed_64_bits"):
        compile_c(source, "t.o", "-c")


def test_only_uneven_axes_store_thresholds():
    for name in ("signed_decimals", "odd_step", "consecutive", "wide_even"):
        assert "thresholds" not in render_axis_header(AXES[name], "t")
    assert "thresholds" in render_axis_header(AXES["uneven_integers"], "t")


def test_avr_finds_the_cell_of_each_float(chip):
    names = ("signed_decimals", "uneven_decimals", "wide_integers", "pi", "consecutive")
    source = "".join(render_axis_header(AXES[name], name) for name in names)
    source += "int predict(const float *row) {\n"
    for index, name in enumerate(names):
        source += f"if (row[0] == {index}) return {name}_predict_float(row + 1);\n"
    source += "return -2; }\n"
    rows, expected = [], []
    for index, name in enumerate(names):
        boundaries = compute_boundaries(AXES[name])
        for value in list_floats(boundaries, 10).tolist():
            rows.append([index, value])
            expected.append(find_cell(boundaries, value))
    flags = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-Wconversion")
    assert chip.run_rows(source, np.float32(rows), *flags)[0].tolist() == expected


def test_uncalled_functions_take_no_flash_or_ram_on_avr(chip):
    """Thresholds and labels of 40 kB together, on a chip with 32 kB."""
    rng = np.random.default_rng(0)
    size, labels = 5000, ["a" * 10_000, "b" * 10_000]
    label_indices = rng.integers(2, size=size)
    uneven_axis = Axis.from_values("v", rng.integers(1, 1000, size).cumsum())
    footprints = [
        chip.measure_footprint(
            render_header(store_as_block(make_table([axis], label_indices, classes)), "t")[0]
            + "int predict(const int32_t *x) { return t_predict(x); }",
            "-std=c99",
        )
        for axis, classes in [(uneven_axis, labels), (Axis("v", size), [0, 1])]
    ]
    assert footprints[0] == footprints[1]
    assert footprints[0].ram == 0
