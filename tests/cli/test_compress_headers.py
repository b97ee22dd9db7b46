"""Headers from `pleatnet compress`, compiled and compared with their tables."""

import ctypes
import itertools
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pleatnet import read_lookup_table

QUICK = ("-o", "table.h", "--effort", 0, "--n-jobs", 1)
CONTROLLERS = """
    10rooms.scs.zip cartpole.scs.zip dcdc.scs.zip firewire_abst.prism.zip golf_multi.csv
    helicopter.scs.zip pacman.5.storm.zip vehicle.scs.zip wlan2.prism.zip zeroconf.prism.zip
"""
PREDICT_ROWS = """#include "table.h"
void predict_rows(const int32_t *rows, int32_t row_count, int32_t *answers);
void predict_rows(const int32_t *rows, int32_t row_count, int32_t *answers) {
    for (int32_t i = 0; i < row_count; i++) answers[i] = table_predict(rows + i * table_n_inputs);
}
"""


@pytest.fixture
def load_predict(compile_c):
    """Compile table.h, and return a function from a matrix of inputs to its answers."""

    def load_predict():
        library = ctypes.CDLL(compile_c(PREDICT_ROWS, "table.so", "-shared", "-fPIC", "-O1"))

        def predict(rows):
            rows = np.ascontiguousarray(rows, np.int32)
            answers = np.empty(len(rows), np.int32)
            library.predict_rows(rows.ctypes, len(rows), answers.ctypes)
            return answers

        return predict

    return load_predict


@pytest.fixture
def evaluate(run, compile_c):
    """Compress CSV text, and return the values of integer C expressions that use its header."""

    def evaluate(text, expressions):
        Path("table.csv").write_text(text)
        result = run("compress", "table.csv", *QUICK)
        assert result.code == 0, result.err
        body = "".join(f'printf("%d\\n", (int)({expression}));\n' for expression in expressions)
        source = f"""#include <stdio.h>
            #include "table.h"
            #define LOOKUP(...) table_value(table_predict((table_input[]){{__VA_ARGS__}}))
            int main(void) {{ {body} return 0; }}\n"""
        return list(map(int, subprocess.check_output([compile_c(source, "main")]).split()))

    return evaluate


@pytest.mark.parametrize("name", CONTROLLERS.split())
def test_controller_header_is_right_on_every_state(name, public_data, run, load_predict):
    path = public_data / "lookup" / "controllers" / name
    report = run("compress", path, *QUICK, "--save", "table.model", "--json").json()
    table, predict, state_count = read_lookup_table(path), load_predict(), 0
    first_inputs = np.array([axis.first_input for axis in table.axes])
    for offsets, set_indices in table.iterate_entries():
        answers = predict(offsets + first_inputs)
        assert (answers >= 0).all()
        assert table.allowed[set_indices, answers].all()
        state_count += len(answers)
    assert state_count == report["entries"]
    if table.states is None:
        empty_cells = np.argwhere(table.set_indices < 0)
        assert (predict(empty_cells + first_inputs) == -1).all()
    assert Path("table.model").stat().st_size <= 3 * report["bytes"] + 2000


def test_cell_without_an_entry_gives_minus_one(run, load_predict):
    rows, columns = np.ogrid[-10:11, -10:11]
    table = np.where(rows**2 + columns**2 < 80, rows > columns, -1)
    np.save("table.npy", table)
    assert run("compress", "table.npy", "--missing", -1, *QUICK).code == 0
    assert (load_predict()(np.argwhere(np.ones(table.shape))) == table.ravel()).all()


def test_enumerator_of_a_text_axis_is_its_input(evaluate):
    modes = ["eco", "normal", "sport"]
    rows = [f"{mode},{k},{7 * i}\n" for i, mode in enumerate(modes) for k in range(4)]
    calls = [f"LOOKUP(table_mode_{mode}, 1)" for mode in modes]
    assert evaluate("mode,k,answer\n" + "".join(rows), calls) == [0, 7, 14]


def test_hexadecimal_key_is_the_input(evaluate):
    text = "key,value\n" + "".join(f"{key:#x},{key % 5}\n" for key in range(32))
    assert evaluate(text, [f"LOOKUP({key})" for key in range(32)]) == [k % 5 for k in range(32)]


def test_wildcard_stands_for_every_value(evaluate):
    text = "a,b,c,out\n0,0,X,1\n0,1,0,0\n0,1,1,1\n1,X,X,0\n"
    calls = [f"LOOKUP{bits}" for bits in itertools.product((0, 1), repeat=3)]
    assert evaluate(text, calls) == [1, 1, 0, 1, 0, 0, 0, 0]


def test_value_on_a_fractional_axis_finds_the_nearest_cell(evaluate):
    values = ["-0.11f", "-0.09f", "0.06f", "0.11f", "0.69f", "0.71f"]
    calls = [f"table_predict_float((float[]){{{value}}})" for value in values]
    calls.append("table_index_x((int64_t)(0.06 * table_scale_x))")
    assert evaluate("x,u\n0.0,0\n0.2,1\n0.4,2\n0.6,3\n", calls) == [-1, 0, 0, 1, 3, -1, 0]


def test_value_on_an_uneven_axis_finds_the_nearest_cell(evaluate):
    calls = [f"table_index_x({value} * table_scale_x)" for value in (2502, 2504, 2505)]
    assert evaluate("x,u\n0,0\n1000,1\n2009,0\n3000,1\n4000,0\n", calls) == [2, 2, 3]


def test_axis_of_extreme_values_has_a_float_function(evaluate):
    calls = [f"table_predict_float((float[]){{{value}f}})" for value in ("1e-9", "1e-7", "1e9")]
    assert evaluate("x,u\n1e-9,0\n1e-7,1\n1e9,2\n", calls) == [0, 1, 2]


def test_axis_of_years_is_the_input(evaluate):
    cells = list(itertools.product(range(2020, 2025), range(4)))
    labels = np.random.default_rng(0).integers(3, size=20).tolist()
    rows = (f"{y},{q},{label}\n" for (y, q), label in zip(cells, labels, strict=True))
    assert evaluate("year,quarter,y\n" + "".join(rows), [f"LOOKUP{c}" for c in cells]) == labels


@pytest.mark.parametrize(
    ("table", "max_bytes"),
    [
        (np.arange(256).repeat(16), 1020),
        (np.random.default_rng(0).integers(16, size=(40, 40)), 808),  # 8 for an opcode and padding.
    ],
    ids=["staircase", "noise"],
)
def test_constants_do_not_exceed_the_plain_form(run, table, max_bytes):
    np.save("table.npy", table)
    assert run("compress", "table.npy", *QUICK, "--json").json()["bytes"] <= max_bytes
