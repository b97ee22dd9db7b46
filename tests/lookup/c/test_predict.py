"""`NAME_predict` gives the decoder's answers on the host, a Cortex-M0 and an ATmega."""

import copy
import itertools
import shutil
import subprocess

import numpy as np
import pytest
from c_fixtures import STRICT_FLAGS
from lookup import predict_sources
from lookup.random_programs import make_random_program

from pleatnet.lookup.c.branches import format_branches, read_branches
from pleatnet.lookup.decoder import decode_answers
from pleatnet.lookup.encoder.assembly import Assembler
from pleatnet.lookup.encoder.nodes import Split
from pleatnet.lookup.program import Layout, NetFormat, NodeKind, Program

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def make_edge_programs():
    """Return programs at the limits of the format and of the template's integer types."""
    rng = np.random.default_rng(0)
    block = {NodeKind.BLOCK}
    tree = {NodeKind.CONSTANT, NodeKind.LONG_TEST, NodeKind.SHORT_TEST, NodeKind.REFERENCE}
    net_formats = [NetFormat(8, 8, 3, 1), NetFormat(4, 32, 12, 0), NetFormat(0, 3, 1, 2, 1)]
    extremes = {"first_inputs": [INT32_MIN, INT32_MAX - 69_999], "axis_sizes": [2**31 - 1, 70_000]}
    many_axes = {"first_inputs": [0] * 20 + [-7, 40_000], "axis_sizes": [300] + [2, 1, 3] * 7}
    programs = [
        make_random_program(rng, {NodeKind.CONSTANT}),
        make_random_program(rng, block, label_count=1, has_empty_code=False),
        make_random_program(rng, block, axis_sizes=[256, 2], label_count=300),
        make_random_program(rng, block, axis_sizes=[64, 64], label_count=20),
        make_random_program(rng, tree | block, axis_sizes=[2, 256]),
        make_random_program(rng, {NodeKind.STAGED}, axis_sizes=[0x110000]),
        make_random_program(rng, {NodeKind.NET}, net_formats[0], axis_sizes=[65_536]),
        *(make_random_program(rng, net_format=net_format) for net_format in net_formats),
    ]
    for options in (extremes, many_axes):
        for as_branches in (False, True):
            programs.append(make_random_program(rng, tree, as_branches=as_branches, **options))
    # The fields of this block have no bits, and start at the end of the program's last node.
    kinds = frozenset(block | {NodeKind.PALETTE})
    layout = Layout((0,), (9,), 200, False, kinds, max_field_bits=8)
    return [*programs, Program(layout, bytes([128, 199, 0]))]


def make_random_programs(count):
    rng = np.random.default_rng(3)
    factories = [predict_sources.make_branch_program, *[predict_sources.make_varied_program] * 3]
    return [factories[index % len(factories)](rng) for index in range(count)]


def make_cases(program, cell_count):
    """Return inputs, including the box's corners and invalid ones, and the decoder's answers."""
    layout = program.layout
    sizes = np.array(layout.axis_sizes)
    offsets = np.random.default_rng(0).integers(sizes, size=(cell_count, len(sizes)))
    offsets[:2] = 0 * sizes, sizes - 1
    invalid_rows = predict_sources.list_invalid_rows(layout)
    rows = np.vstack([offsets + layout.first_inputs, invalid_rows]).astype(np.int32)
    return rows, np.append(decode_answers(program, offsets), [-1] * len(invalid_rows))


@pytest.fixture(scope="module")
def programs():
    return make_edge_programs() + make_random_programs(60)


@pytest.fixture(scope="module")
def combined_source(programs):
    """All programs in one file, with a `main` that answers records of an index and 64 inputs."""
    names = [f"table{index}" for index in range(len(programs))]
    definitions = "".join(map(predict_sources.render_definitions, programs, names, strict=True))
    return f"""{definitions}
        #include <stdio.h>
        int main(void) {{
            int (*const functions[])(const int32_t *) = {{ {"_predict, ".join(names)}_predict }};
            int32_t record[65];
            while (fread(record, sizeof record, 1, stdin))
                printf("%d\\n", functions[record[0]](record + 1));
            return 0;
        }}\n"""


def test_host_answers_equal_the_decoders_under_sanitizers(compile_c, programs, combined_source):
    records, expected = [], []
    for index, program in enumerate(programs):
        rows, answers = make_cases(program, 1000)
        records.append(np.zeros((len(rows), 65), np.int32))
        records[-1][:, 0], records[-1][:, 1 : 1 + rows.shape[1]] = index, rows
        expected += answers.tolist()
    executable = compile_c(combined_source, "main", *SANITIZER_FLAGS)
    process = subprocess.run(executable, input=np.vstack(records).tobytes(), capture_output=True)
    assert not process.stderr
    assert list(map(int, process.stdout.split())) == expected


@pytest.mark.parametrize(
    "command",
    [
        "g++ -xc++ -std=c++11",
        "clang -xc -std=c99",
        "clang -xc++ -std=c++11",
        "avr-gcc -xc -std=c99 -mmcu=atmega328p",
        "avr-gcc -xc -std=c99 -mmcu=atmega2560",
    ],
)
def test_other_compilers_give_no_warning(command, combined_source):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is absent")
    arguments = [*command.split(), *STRICT_FLAGS, "-fsyntax-only", "-"]
    process = subprocess.run(arguments, input=combined_source, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_cortex_m0_answers_equal_the_decoders_without_library_calls(link_cortex_m0, programs):
    for program in programs[:35]:
        firmware = link_cortex_m0(predict_sources.render_source(program), *STRICT_FLAGS)
        rows, expected = make_cases(program, 30)
        assert firmware.run_rows(rows).answers.tolist() == expected.tolist()
        assert all(name.startswith(("predict", "table_")) for name in firmware.list_symbols())


@pytest.mark.parametrize(("mcu", "step"), [("atmega328p", 1), ("atmega2560", 4)])
def test_avr_answers_equal_the_decoders(create_chip, programs, mcu, step):
    for program in programs[:27:step]:
        rows, expected = make_cases(program, 100)
        source = predict_sources.render_source(program)
        answers, _ = create_chip(mcu).run_rows(source, rows, *STRICT_FLAGS)
        assert (answers % 256).tolist() == (expected % 256).tolist()  # The chip reports one byte.


def test_branches_share_subtrees_that_are_equal_in_absolute_thresholds():
    subtree = Split(1, 2, 0, Split(1, 1, 1, 2))
    # Relative thresholds repeat on axis 0, but absolute ones do not.
    root = Split(0, 4, Split(0, 1, 3, subtree), Split(0, 1, 3, subtree))
    layout = Layout((-2, 10), (8, 5), 4, False, as_branches=True)
    program = Assembler(root, layout).assemble()
    code = format_branches(read_branches(program))
    assert code.count("if (") == 5
    assert code.count("goto ") == 1
    assert all(f"x[0] < {threshold})" in code for threshold in (-1, 2, 3))
    assert "table_program" not in predict_sources.render_source(program)


def format_plain_tree(node, origin):
    if isinstance(node, int):
        return f"return {node};"
    threshold = origin[node.axis] + node.threshold
    right_origin = (*origin[: node.axis], threshold, *origin[node.axis + 1 :])
    left, right = format_plain_tree(node.left, origin), format_plain_tree(node.right, right_origin)
    return f"if (x[{node.axis}] < {threshold}) {{ {left} }} else {{ {right} }}"


NARROW_SIZES = (2, 7, 3, 12) * 5


@pytest.mark.parametrize(
    ("sizes", "test_count"),
    [
        *itertools.product(
            [(40, 300), (21, 9, 33, 50), (9,) * 10, (*NARROW_SIZES, 200, 31)], [1, 5, 20, 100]
        ),
        # With a single test, the wide axis's own check exceeds the allowance by one byte.
        *itertools.product([(*NARROW_SIZES, 1000, 31)], [5, 100]),
    ],
)
def test_branches_cost_little_more_than_a_plain_tree(link_cortex_m0, sizes, test_count):
    root = predict_sources.make_random_tree(np.random.default_rng(1), sizes, test_count, 4)
    layout = Layout((0,) * len(sizes), sizes, 4, False)
    program = Assembler(root, copy.replace(layout, as_branches=True)).assemble()
    plain_source = f"int predict(const int *x) {{ {format_plain_tree(root, layout.first_inputs)} }}"
    flash_bytes = link_cortex_m0(predict_sources.render_source(program)).flash_bytes
    assert flash_bytes <= 1.1 * link_cortex_m0(plain_source).flash_bytes + 64
