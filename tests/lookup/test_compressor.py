"""`compress` end to end, against the table itself and the plain reference interpreter."""

import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lookup.reference_interpreter import interpret_cells, list_cells

from pleatnet import LookupTable, compress
from pleatnet.errors import PleatnetError
from pleatnet.lookup.program import NodeKind
from pleatnet.lookup.search import forest, plan


def make_curved_table(size=40):
    """Four labels with curved boundaries, which a net stores in far fewer bytes than a tree."""
    a, b, c = np.ix_(*[np.linspace(-1, 1, size)] * 3)
    return np.digitize(np.sin(3 * a * b) + c * np.abs(a - c), [-0.5, 0, 0.5])


def predict_grid(compressed):
    cells = np.indices(compressed.shape).reshape(len(compressed.shape), -1).T
    return compressed.predict_indices(cells).reshape(compressed.shape)


@pytest.fixture(scope="module")
def curved():
    table = make_curved_table()
    return table, compress(table, effort=0.1)


@settings(max_examples=25)
@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    label_count=st.sampled_from([1, 2, 3, 17, 200]),
    empty_fraction=st.sampled_from([0, 0.3, 0.9]),
    block_size=st.integers(1, 4),
    dont_care=st.booleans(),
)
def test_every_result_matches_a_random_table(
    shape, label_count, empty_fraction, block_size, dont_care
):
    rng = np.random.default_rng(shape)
    labels = rng.integers(label_count, size=shape)[tuple(np.indices(shape) // block_size)]
    is_empty = rng.random(shape) < empty_fraction
    is_empty.flat[0] = False
    best = compress(np.ma.array(labels, mask=is_empty), dont_care=dont_care, effort=0, n_jobs=1)
    for compressed in [best, *best.alternatives]:
        program = compressed.program
        answers = np.reshape(interpret_cells(program, list_cells(shape))[0], shape)
        assert np.array_equal(compressed.classes_[answers[~is_empty]], labels[~is_empty])
        assert (answers[is_empty] >= 0).all() if dont_care else (answers[is_empty] == -1).all()


def test_the_search_submits_no_incorrect_program(monkeypatch):
    """The tracker would discard one silently, and the header would only grow."""
    programs, submit = [], plan.ProgramTracker.submit
    monkeypatch.setattr(
        plan.ProgramTracker, "submit", lambda self, p: programs.append(p) or submit(self, p)
    )
    table = make_curved_table(32)
    is_empty = np.add.outer(np.arange(32), np.arange(32))[..., None] + 0 * table < 12
    for limit in (None, 2500):
        result = compress(np.ma.array(table, mask=is_empty), max_instructions=limit, effort=0.1)
    kinds = set().union(*(program.layout.node_kinds for program in programs))
    assert kinds >= set(NodeKind) - {NodeKind.REFERENCE}
    assert {p.layout.net_format.weight_bits for p in programs if p.layout.net_format} >= {0, 8}
    for program in programs:
        answers = predict_grid(result.__replace__(program=program))
        assert np.array_equal(answers, np.where(is_empty, -1, table))


def test_a_net_halves_the_constants_of_a_curved_table(curved):
    table, compressed = curved
    assert NodeKind.NET in compressed.program.layout.node_kinds
    assert np.array_equal(predict_grid(compressed), table)
    assert compressed.cost.constant_bytes < compress(table, effort=0).cost.constant_bytes / 2


def test_alternatives_form_a_pareto_front(curved):
    table, compressed = curved
    instruction_counts = [other.cost.instruction_count for other in compressed.alternatives]
    assert len(instruction_counts) >= 3
    assert instruction_counts == sorted(instruction_counts)
    front = sorted([compressed, *compressed.alternatives], key=lambda c: c.cost.instruction_count)
    flash = np.array([item.cost.flash_bytes for item in front])
    assert (np.diff(flash) < 0).all()
    assert compressed.cost.flash_bytes <= 1.05 * flash.min()
    assert all(np.array_equal(predict_grid(other), table) for other in compressed.alternatives)


def test_the_result_does_not_depend_on_the_workers(curved):
    table, compressed = curved
    assert compress(table, effort=0.1, n_jobs=1).program == compressed.program


def test_the_error_gives_the_least_limit_that_fits():
    table = make_curved_table(20)
    with pytest.raises(PleatnetError, match="least limit that fits") as error:
        compress(table, max_instructions=5, effort=0)
    least = int(re.findall(r"max_instructions=(\d+)", str(error.value))[-1])
    assert compress(table, max_instructions=least, effort=0).cost.instruction_count == least
    with pytest.raises(PleatnetError, match=f"fits is `max_instructions={least}`"):
        compress(table, max_instructions=least - 1, effort=0)


@pytest.mark.parametrize("limit", [200, 400, 1500])
def test_the_limit_on_instructions_holds(limit):
    table = make_curved_table(24)
    compressed = compress(table, max_instructions=limit, effort=0.1)
    assert compressed.cost.instruction_count <= limit
    assert np.array_equal(predict_grid(compressed), table)


@pytest.mark.parametrize(
    "table",
    [
        np.add.outer(np.arange(30), 2 * np.arange(24)) // 20,
        np.random.default_rng(1).integers(5, size=(10, 8)).repeat(3, 0).repeat(3, 1),
    ],
    ids=["diagonal bands", "random tiles"],
)
def test_a_looser_limit_gives_no_larger_header_for_a_small_table(table):
    results = [
        compress(table, max_instructions=limit, effort=0, n_jobs=1)
        for limit in (40, 54, 65, 100, None)
    ]
    flash = np.array([result.cost.flash_bytes for result in results])
    assert (flash <= 1.05 * np.minimum.accumulate(flash)).all()
    assert results[-1].alternatives[0].cost == results[0].cost


def test_the_search_chooses_among_allowed_labels():
    """Each state allows a random label, and the one that a single test decides."""
    rng = np.random.default_rng(0)
    states = np.indices((30, 30)).reshape(2, -1).T
    allowed = np.zeros((len(states), 8), bool)
    allowed[np.arange(len(states)), rng.integers(8, size=len(states))] = True
    allowed[np.arange(len(states)), 6 + (states[:, 1] > 11)] = True
    compressed = compress(LookupTable.from_allowed(states, allowed))
    assert compressed.program.layout.as_branches
    assert np.array_equal(compressed.predict(states), 6 + (states[:, 1] > 11))


def test_a_net_learns_allowed_sets():
    table = make_curved_table()
    states, labels = np.indices(table.shape).reshape(3, -1).T, table.ravel()
    allowed = np.arange(4) == labels[:, None]
    allowed[::2] |= np.arange(4) == (labels[::2, None] + 1) % 4
    compressed = compress(LookupTable.from_allowed(states, allowed), effort=0.1)
    assert NodeKind.NET in compressed.program.layout.node_kinds
    assert allowed[np.arange(len(states)), compressed.predict(states)].all()


def test_a_sparse_table_in_a_huge_box_answers_only_its_states():
    rng = np.random.default_rng(0)
    states = np.unique(rng.integers(50, size=(200, 12)), axis=0)
    labels = rng.integers(3, size=len(states))
    compressed = compress(LookupTable.from_allowed(states, np.eye(3, dtype=bool)[labels]))
    assert np.array_equal(compressed.predict(states), labels)
    for step in np.eye(12, dtype=int):
        assert (compressed.predict_indices(states + step) == -1).all()


@pytest.mark.parametrize("is_simple", [True, False])
def test_a_table_of_several_partitions(is_simple, monkeypatch):
    monkeypatch.setattr(forest, "MAX_PARTITION_ENTRIES", 9000)
    monkeypatch.setattr(forest, "_SAMPLE_ENTRIES", 8000)
    monkeypatch.setattr(plan, "search_staged_programs", lambda table, layout: [])
    table = make_curved_table()
    if is_simple:
        table = np.broadcast_to((np.arange(40) > 16)[:, None], table.shape).astype(int)
    compressed = compress(table, effort=0.05)
    assert np.array_equal(predict_grid(compressed), table)
    assert compressed.program.layout.as_branches == is_simple


def test_an_interrupt_returns_the_best_verified_result():
    def interrupt_during_training(progress):
        if progress.fraction > 0.2:
            raise KeyboardInterrupt

    table = make_curved_table()
    with pytest.warns(UserWarning, match="interrupted"):
        compressed = compress(table, monitor=interrupt_during_training)
    assert compressed.interrupted
    assert np.array_equal(predict_grid(compressed), table)
    assert NodeKind.NET not in compress(table, monitor=lambda _: True).program.layout.node_kinds


def test_a_small_tree_loads_neither_the_trainer_nor_unused_libraries():
    script = """
import sys, numpy as np, pleatnet
from pleatnet.training.backprop import run_adam_steps
pleatnet.compress(np.add.outer(np.arange(300) // 70, np.arange(200) // 45) % 4)
assert run_adam_steps._cached_dispatcher is None
assert {"sklearn", "pandas", "pyarrow"}.isdisjoint(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("max_instructions", 0), ("max_instructions", 2.5), ("effort", -1), ("random_state", "a")],
)
def test_invalid_arguments_are_named(name, value):
    with pytest.raises(PleatnetError, match=f"{name}.*{value}"):
        compress([[0, 1], [1, 0]], **{name: value})
