"""Reading a header back: what may differ from the written file, and what may not."""

import re

import numpy as np
import pytest
from lookup.header_tables import make_mixed_table, make_table, store_as_block, wrap_program
from lookup.random_programs import make_random_program

from pleatnet import __version__
from pleatnet.errors import ModelFileError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.header import render_header
from pleatnet.lookup.c.header_reader import read_header

TABLE = make_mixed_table()
COMPRESSED = store_as_block(TABLE)
HEADER = render_header(COMPRESSED, "t")[0]


@pytest.fixture
def read_text(tmp_path):
    def read(header):
        (tmp_path / "t.h").write_bytes(header.encode())
        return read_header(tmp_path / "t.h")

    return read


def wrap_random_program(seed, as_branches):
    program = make_random_program(np.random.default_rng(seed), as_branches=as_branches)
    layout = program.layout
    ranges = zip(layout.axis_sizes, layout.first_inputs, strict=True)
    axes = [Axis(f"x{index}", size, first) for index, (size, first) in enumerate(ranges)]
    label_indices = np.zeros(layout.axis_sizes, int)
    return wrap_program(program, make_table(axes, label_indices, np.arange(layout.label_count)))


@pytest.mark.parametrize("as_branches", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_program_and_metadata_round_trip(read_text, seed, as_branches):
    compressed = wrap_random_program(seed, as_branches)
    assert read_text(render_header(compressed, "t")[0]).to_dict() == compressed.to_dict()


def test_array_in_avr_chunks_round_trips(read_text):
    label_indices = np.random.default_rng(0).integers(16, size=70_000)
    compressed = store_as_block(make_table([Axis("i", 70_000)], label_indices, np.arange(16)))
    header = render_header(compressed, "t")[0]
    assert "t_program_chunk_2" in header
    assert read_text(header).program == compressed.program


def test_comments_and_white_space_may_change(read_text):
    edited = "\ufeff// Licence: é\n" + HEADER.replace("    ", "\t").replace(", ", " ,  ")
    edited = edited.replace(";\n", "; /* reviewed */\n\n").replace("\n", "\r\n")
    assert read_text(edited).verify(TABLE).holds


def test_edited_array_byte_is_decoded_and_fails_verification(read_text):
    edited = re.sub(
        r"(t_program\[\d+\] PLEATNET_STORAGE = \{\s+\d+, )(\d+)",
        lambda match: f"{match[1]}{int(match[2]) ^ 1}",
        HEADER,
    )
    compressed = read_text(edited)
    assert compressed.program.data[1] == COMPRESSED.program.data[1] ^ 1
    assert not compressed.verify(TABLE).holds


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"(t_1_thresholds\[\d+\] PLEATNET_STORAGE = \{\s+0, )", r"\g<1>1"),
        ("t_mode_eco = 0", "t_mode_eco = 1"),
        ("#define t_scale_Speed 1", "#define t_scale_Speed 2"),
        ("#define t_dont_care 0", "#define t_dont_care 1"),
        ("return -1;", "return 0;"),
        (r"\Z", "#define t_predict(x) 0\n"),
        (r"(#define t_max_mode 2)\n", r"\1 "),
        (r"(#define PLEATNET_ADDRESS)\(", r"\1 ("),
        (r"\n(    x\[0\] = row)", r"// \\\n\1"),
        (r"\n(    x\[0\] = row)", r"// ??/\n\1"),
        ("#define PLEATNET_[0-9A-F]{12}_H", "#define PLEATNET_000000000000_H"),
        (r"(t_program\[\d+\] PLEATNET_STORAGE = \{\s+\d+,) \d+,", r"\1"),
        (r"(t_program\[\d+\] PLEATNET_STORAGE = \{\s+\d+, )\d+", r"\g<1>010"),
        ('"first_inputs":.0', '"first_inputs":[1'),
    ],
)
def test_edited_code_is_refused(read_text, pattern, replacement):
    edited, edit_count = re.subn(pattern, replacement, HEADER, count=1)
    assert edit_count == 1
    with pytest.raises(ModelFileError, match=r"was changed.* in place of "):
        read_text(edited)


def test_edited_branch_is_refused(read_text):
    header = render_header(wrap_random_program(0, as_branches=True), "t")[0]
    start = header.index("int t_predict(const t_input *x)\n{")
    edited = header[:start] + re.sub(r"return (\d)", r"return 1\1", header[start:], count=1)
    with pytest.raises(ModelFileError, match="was changed"):
        read_text(edited)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("", "has no table metadata"),
        ("int main(void) { return 0; }\0\xff", "has no table metadata"),
        (HEADER[: len(HEADER) // 2], "has no table metadata"),
        (HEADER[:-40], "has no table metadata"),
        (HEADER.replace('{"version"', '{"version'), "metadata comment .* is damaged"),
        (HEADER.replace('"layout"', '"other"'), "metadata comment .* is damaged"),
        (HEADER.replace("t_program[", "t_other["), "lacks the array t_program"),
        (re.sub(r"(t_program\[.*\s+)\d+", r"\g<1>256", HEADER, count=1), "holds 256"),
        (HEADER.replace(__version__, "9.9.9") + "int x;", "written by pleatnet 9.9.9"),
    ],
    ids=range(9),
)
def test_damaged_or_foreign_header_gets_a_clear_error(read_text, header, message):
    with pytest.raises(ModelFileError, match=message):
        read_text(header)
