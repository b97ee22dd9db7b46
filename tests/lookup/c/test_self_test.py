"""The generated self-test passes for its header, and fails for a corrupted one."""

import copy
import re
import subprocess

import numpy as np
import pytest
from lookup.header_tables import (
    make_layout,
    make_mixed_table,
    make_table,
    store_as_block,
    wrap_program,
)

from pleatnet.errors import PleatnetError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.header import render_header
from pleatnet.lookup.c.self_test import render_self_test
from pleatnet.lookup.encoder.assembly import Assembler
from pleatnet.lookup.encoder.nodes import Split
from pleatnet.lookup.table import LookupTable

TABLE = make_mixed_table()
COMPRESSED = store_as_block(TABLE)


def override_predict(header, condition, answer):
    """Return `header` with a `t_predict` that gives `answer` wherever `condition` holds."""
    opening = "int t_predict(const t_input *x)\n{"
    assert opening in header
    return header.replace(opening, f"{opening} if ({condition}) return {answer};")


@pytest.fixture
def run_self_test(compile_c, tmp_path):
    """A function that returns the exit status of a self-test with a header."""

    def run(self_test, header, language="c99"):
        (tmp_path / "t.h").write_text(header)
        program = compile_c(self_test, "self_test", "-I.", language=language)
        return subprocess.run(program, check=False).returncode

    return run


def test_status_names_each_corruption(run_self_test):
    header = render_header(COMPRESSED, "t")[0]
    self_test = render_self_test(COMPRESSED, TABLE, "t.h", "t")
    assert run_self_test(self_test, header) == 0
    assert run_self_test(self_test, header, "c++11") == 0
    changed_byte = re.sub(
        r"(t_program\[.*\s+\d+, )(\d+)", lambda m: f"{m[1]}{int(m[2]) ^ 4}", header, count=1
    )
    assert run_self_test(self_test, changed_byte) == 1
    for cell, status in [(TABLE.set_indices == 2, 2), (TABLE.set_indices < 0, 4)]:
        mode, speed, gear = np.argwhere(cell)[0]
        condition = f"x[0] == {mode} && x[1] == {speed} && x[2] == {gear - 1}"
        assert run_self_test(self_test, override_predict(header, condition, 0)) == status
    assert run_self_test(self_test, override_predict(header, "x[2] == 4", 0)) == 3


def test_sweep_finds_one_wrong_cell_among_several_chunks(run_self_test):
    label_indices = np.arange(600)[:, None] // 300 + np.zeros(500, int)
    table = make_table([Axis("i", 600, -5), Axis("j", 500)], label_indices, [0, 1])
    program = Assembler(Split(0, 300, 0, 1), make_layout(table)).assemble()
    program = copy.replace(program, layout=copy.replace(program.layout, as_branches=True))
    compressed = wrap_program(program, table)
    header = render_header(compressed, "t")[0]
    self_test = render_self_test(compressed, table, "t.h", "t")
    assert "all 300,000 cells" in self_test
    assert run_self_test(self_test, header) == 0
    assert run_self_test(self_test, override_predict(header, "x[0] == 7 && x[1] == 7", 1)) == 4


def test_large_box_is_sampled(run_self_test):
    states = np.array([[0, 0, -9], [50_000, 70_000, 90_000]])
    table = LookupTable.from_allowed(states, np.eye(2, dtype=bool))
    program = Assembler(Split(1, 30_000, 0, 1), make_layout(table, dont_care=True)).assemble()
    compressed = wrap_program(program, table, dont_care=True)
    header = render_header(compressed, "t")[0]
    self_test = render_self_test(compressed, table, "t.h", "t")
    assert "sample of 65,536 cells" in self_test
    assert run_self_test(self_test, header) == 0
    assert run_self_test(self_test, override_predict(header, "x[1] / 100 == 400", 0)) == 4


def test_firmware_can_call_it_on_avr_without_ram(chip):
    header = render_header(COMPRESSED, "t")[0]
    source = render_self_test(COMPRESSED, TABLE, "t.h", "t")
    source += "int predict(const void *row) { (void)row; return t_self_test(); }\n"
    flags = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-Wconversion", "-DPLEATNET_NO_MAIN")
    for text, status in [(header, 0), (override_predict(header, "x[2] == -2", 0), 3)]:
        (chip.directory / "t.h").write_text(text)
        assert chip.run_rows(source, np.zeros((1, 1), np.int8), *flags)[0].tolist() == [status]
    assert chip.measure_footprint(source, *flags).ram == 0


def test_other_table_is_refused():
    other = make_table(TABLE.axes, np.roll(TABLE.set_indices, 1), TABLE.classes)
    with pytest.raises(PleatnetError, match="does not match `table`"):
        render_self_test(COMPRESSED, other, "t.h", "t")


@pytest.mark.parametrize("header_name", ['a".h', "a\n#error.h"])
def test_file_name_that_cannot_be_included_is_refused(header_name):
    with pytest.raises(PleatnetError, match="cannot include"):
        render_self_test(COMPRESSED, TABLE, header_name, "t")
