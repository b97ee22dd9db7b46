import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pleatnet.errors import TableError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.table import LookupTable

STEPS = np.add.outer(np.arange(20), np.arange(15)) // 9
IS_EMPTY = STEPS % 3 == 1
RANDOM = np.random.default_rng(0).random((90, 90))


def get_entries(table, lower=None, upper=None):
    """Return the allowed labels of each entry, by its offsets."""
    return {
        tuple(state): table.classes[table.allowed[index]].tolist()
        for offsets, set_indices in table.iterate_entries(lower, upper)
        for state, index in zip(offsets.tolist(), set_indices, strict=True)
    }


@pytest.mark.parametrize(
    "array",
    [
        *(STEPS.astype(dtype) for dtype in (int, bool, ">i4", ">f8", "float16")),
        STEPS / 4 - 0.5,
        STEPS.T,
        np.array(["a", "A", "NA", "é"], np.dtypes.StringDType())[STEPS],
        np.array(["a", "A", "nan", "?"], object)[STEPS],
        np.arange(271) % 44 * 0.1 - 2.2,
        np.arange(256),
    ],
)
def test_array_labels_are_preserved(array):
    expected = {index: [label] for index, label in np.ndenumerate(array)}
    assert get_entries(LookupTable.from_array(array)) == expected


def test_bytes_are_utf8():
    array = np.array(["é".encode(), b"a"])
    assert LookupTable.from_array(array).classes.tolist() == ["a", "é"]


@pytest.mark.parametrize(
    ("array", "missing"),
    [
        (np.ma.masked_array(STEPS, IS_EMPTY), None),
        (np.where(IS_EMPTY, np.nan, STEPS), None),
        (np.where(IS_EMPTY, None, STEPS), None),
        (np.where(IS_EMPTY, pd.NA, STEPS), None),
        (np.where(IS_EMPTY, 9, STEPS).astype(np.uint8), [9, -1, "none"]),
        (np.where(IS_EMPTY, np.inf, STEPS), np.inf),
        (np.where(IS_EMPTY, 0.1, STEPS).astype(np.float32), 0.1),
    ],
)
def test_cells_without_an_entry_stay_in_range(array, missing):
    table = LookupTable.from_array(array, missing)
    assert table.shape == STEPS.shape
    assert get_entries(table) == {i: [STEPS[i]] for i in np.ndindex(STEPS.shape) if not IS_EMPTY[i]}


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (RANDOM[:10, :10], "multilinear grid"),
        (RANDOM, "multilinear grid"),
        ((RANDOM * 5000).astype(int), "multilinear grid"),
        (np.arange(5000).astype(str), "4,096 labels"),
        (np.broadcast_to(0, (2**14, 2**14)), "more than 134,217,728 cells"),
        (np.full((3, 3), np.nan), "no entry"),
        (np.zeros((0, 3)), "no entry"),
        (5, "0 axes"),
        ([[1, 2], [3]], "ragged"),
        (np.eye(3) * 1j, "complex"),
        (np.array([b"\xff"]), "not UTF-8"),
        (np.where(STEPS, STEPS, -np.inf), "`missing=-inf`"),
    ],
)
def test_array_error_names_its_cause(array, cause):
    with pytest.raises(TableError, match=cause):
        LookupTable.from_array(array)


def test_array_is_converted_without_a_wide_copy():
    array = np.broadcast_to(np.arange(4096, dtype=np.int8) % 5, (4096, 4096))
    tracemalloc.start()
    table = LookupTable.from_array(array)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table.set_indices.dtype == np.int8
    assert np.array_equal(table.set_indices, array)
    assert peak_bytes < 6 * array.size


@pytest.mark.parametrize("stride", [1, 10**6])
def test_allowed_sets_match_a_dictionary(stride):
    rng = np.random.default_rng(0)
    states = rng.integers(0, 45, (70_000, 3)) * stride
    allowed, actions = rng.random((70_000, 11)) < 0.2, rng.permutation(11)
    expected = {}
    for state, row in zip(states.tolist(), allowed, strict=True):
        if row.any():
            expected.setdefault(tuple(state), set()).update(actions[row].tolist())
    table = LookupTable.from_allowed(states, allowed, actions)
    assert (table.states is None) == (stride == 1)
    assert get_entries(table) == {state: sorted(labels) for state, labels in expected.items()}
    lower, upper = np.array([3, 0, 5]) * stride, np.array([9, 20, 7]) * stride
    inside = [state for state in sorted(expected) if ((lower <= state) & (state < upper)).all()]
    assert list(get_entries(table, lower, upper)) == inside


def test_several_outputs_form_joint_labels():
    actions = pd.DataFrame({"gear": ["low", "high"], "force": [0.5, 1.0]})
    table = LookupTable.from_allowed([0.5, 1.5], [[1, 0], [1, 1]], actions)
    assert table.output_names == ("gear", "force")
    assert get_entries(table) == {(0,): [("low", 0.5)], (1,): [("high", 1.0), ("low", 0.5)]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0], [1]], [[1, 0]]), "`states` must be"),
        (([[0]], [[1, 0]], [1, 2, 3]), "`actions` must be"),
        (([[0]], [[2, 0]]), "booleans"),
        (([[0]], [[0, 0]]), "no entry"),
        (([[np.nan]], [[1, 0]]), "NaN"),
        ((np.zeros((1, 65)), [[1]]), "65 axes"),
    ],
)
def test_allowed_error_names_its_cause(arguments, cause):
    with pytest.raises(TableError, match=cause):
        LookupTable.from_allowed(*arguments)


def test_digest_depends_only_on_content():
    table = LookupTable.from_array(STEPS)
    states = np.argwhere(STEPS >= 0)
    as_list = replace(table, states=states, set_indices=STEPS.ravel())
    rows = np.random.default_rng(0).permutation(STEPS.size)
    allowed = STEPS.reshape(-1, 1) == [3, 1, 0, 2]
    shuffled = LookupTable.from_allowed(states[rows], allowed[rows], [3, 1, 0, 2])
    assert table.digest == as_list.digest == shuffled.digest
    changed_cell = STEPS.copy()
    changed_cell[0, 0] = 1
    others = [
        *map(LookupTable.from_array, [changed_cell, STEPS + 1, STEPS.reshape(15, 20)]),
        replace(table, axes=(Axis("axis_0", 20, 1), table.axes[1])),
    ]
    assert len({other.digest for other in [table, *others]}) == 5


@pytest.mark.parametrize("missing", [False, True])
def test_a_boolean_label_can_stand_for_no_entry(missing):
    table = LookupTable.from_array([True, False, True, True], missing=missing)
    assert (table.classes.tolist(), table.entry_count) == ([not missing], 1 if missing else 3)
