import math

import pytest

from pleatnet.errors import TableError


def format_grid(steps, lower, upper):
    text = f"#TYPE:UNIFORMGRID\n#MEMBER:DIM\n{len(steps)}\n"
    for name, values in {"ETA": steps, "LOWER_LEFT": lower, "UPPER_RIGHT": upper}.items():
        text += f"#VECTOR:{name}\n#BEGIN:{len(values)}\n"
        text += "".join(f"{value:.17g}\n" for value in values) + "#END\n"
    return text


def format_controller(state_grid, input_grid, matrix):
    return (
        f"#SCOTS:v0.2\n#TYPE:STATICCONTROLLER\n#SCOTS:STATE_SPACE\n{format_grid(*state_grid)}"
        f"#SCOTS:INPUT_SPACE\n{format_grid(*input_grid)}#TYPE:WINNINGDOMAIN\n"
        f"#SCOTS:i (state) j_0 ... j_n (valid inputs)\n#MATRIX:DATA\n#BEGIN:{matrix}#END\n"
    )


STATE_GRID = [0.2, 1], [-17 * 0.2, 5], [-15 * 0.2, 6]
INPUT_GRID = [0.3, 5], [-3 * 0.3, 0], [3 * 0.3, 5]
# The matrix's rows are on lines 45 to 47.
CONTROLLER = format_controller(STATE_GRID, INPUT_GRID, "6 14\n1 0 13 \n2 \n3 3 \n")


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_indices_map_to_exact_decimals(read_files, list_entries, is_zipped, newline, encoding):
    table = read_files({"a.scs": CONTROLLER.replace("\n", newline).encode(encoding)}, is_zipped)
    assert table.axes[0].values.tolist() == [-3.4, -3.2, -3.0]
    assert (table.axes[1].first_input, table.axes[1].size, table.axes[1].values) == (5, 2, None)
    assert table.output_names == table.classes.dtype.names == ("u0", "u1")
    assert table.classes.tolist() == [(-0.9, 0), (0, 0), (0.9, 5)]
    assert list_entries(table) == {(-3.2, 5): {(-0.9, 0), (0.9, 5)}, (-3.4, 6): {(0, 0)}}


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        (([0.1], [0.05], [0.25]), [0.05, 0.15, 0.25]),
        (([0.1 + 0.2], [0], [0.6]), [0, 0.3, 0.6]),
        (([math.pi / 7], [-math.pi / 7], [math.pi / 7]), [-math.pi / 7, 0, math.pi / 7]),
    ],
)
def test_deterministic_controller_on_other_grids(read_files, list_entries, grid, expected):
    table = read_files({"a.scs": format_controller(grid, ([1], [1], [4]), "3 1\n2 3\n")})
    assert table.axes[0].values.tolist() == expected
    assert list_entries(table) == {(expected[2],): {4}}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 3 \n", "6 3 \n", "line 47: a state index must be below 6"),
        ("1 0 13", "1 0 14", "line 45: an input index must be below 14"),
        ("3 3 \n", f"3 {2**64 + 3} \n", "line 47: an input index"),
        ("3 3 \n", "3 -1 \n", "line 47: expected only indices"),
        ("3 3 \n#END\n", "3 3", "line 47: the file is truncated"),
        ("3 3 \n#END\n", "#END\n3 3\n", "line 47: expected the end of the file"),
        ("#BEGIN:6 14", "#BEGIN:6 1", "line 45: expected one input"),
        ("#BEGIN:6 14", "#BEGIN:8 14", "line 44: expected #BEGIN:6 14"),
        ("0.20000000000000001", "0", "line 9: expected a positive number in ETA"),
        ("0.20000000000000001", "0.3", "do not reach UPPER_RIGHT"),
        ("0.20000000000000001", "1e-320", "points, which is the limit"),
        ("STATICCONTROLLER", "SYMBOLICSET", "line 2: .*BDDs are not supported"),
        ("1 0 13 \n2 \n3 3 \n", "", "allows no action"),
    ],
)
def test_damage_is_reported_with_its_line(read_files, old, new, message):
    with pytest.raises(TableError, match=message):
        read_files({"a.scs": CONTROLLER.replace(old, new)})


def test_every_truncation_is_rejected(read_files):
    for length in range(len("#SCOTS:"), len(CONTROLLER) - 1):
        with pytest.raises(TableError, match=r"a\.scs, line \d+"):
            read_files({"a.scs": CONTROLLER[:length]})
