"""`CompressedTable` through the public functions: predicting, verifying, saving and exporting."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import pleatnet
from pleatnet import CompressedTable, LookupTable, export, load, save
from pleatnet.errors import ModelFileError, PleatnetError
from pleatnet.lookup.serialisation import decode_array, encode_array

STEPS = np.add.outer(np.arange(20), np.arange(15)) // 9
CELLS = np.argwhere(np.ones(STEPS.shape))


def compress(table, *arguments, **options):
    return pleatnet.compress(table, *arguments, effort=0, n_jobs=1, **options)


@pytest.fixture
def reload(tmp_path):
    def reload(compressed):
        save(compressed, tmp_path / "table.model")
        return load(tmp_path / "table.model")

    return reload


@pytest.mark.parametrize(
    "table",
    [
        *(STEPS.astype(dtype) for dtype in (int, bool, ">i4", ">f8", "float16")),
        STEPS / 4 - 0.5,
        (STEPS / 10).astype("float32"),
        np.array(["a", "B", "b", "é\n"])[STEPS],
        STEPS[0],
        STEPS[None, :2],
    ],
)
def test_labels_of_any_type_survive_saving(table, reload):
    loaded, cells = reload(compress(table)), np.argwhere(np.ones(table.shape))
    assert isinstance(loaded, CompressedTable)
    assert loaded.predict(cells).tolist() == table.ravel().tolist()
    assert loaded.verify(table).holds
    assert loaded.verify(cells, table.ravel()).holds


@pytest.mark.parametrize("missing", [9, np.inf])
def test_cell_without_an_entry_or_out_of_range_gives_none(missing, reload):
    table = np.where(np.arange(20)[:, None] > 16, missing, STEPS)
    loaded = reload(compress(table, missing=missing))
    rows = [[16, 14], [17, 0], [-1, 0], [0, 15], [2**32, 0]]
    assert loaded.predict(rows).tolist() == [3, None, None, None, None]
    assert loaded.predict_indices(rows).tolist() == [3, -1, -1, -1, -1]
    assert loaded.predict(rows[:1]).dtype == loaded.classes_.dtype
    assert loaded.verify(table).holds


def test_frame_holds_values_and_matrix_holds_inputs(reload):
    axes = {"gear": ["high", "low"], "slope": [-1, 0, 1], "speed": np.geomspace(0.1, 90, 50)}
    frame = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    frame.insert(0, "action", np.arange(300) // 7 % 5)
    loaded = reload(compress(frame.sample(frac=1, random_state=0), "action"))
    expected = frame.action.tolist()
    assert loaded.predict(frame.assign(speed=frame.speed * 1.01)).tolist() == expected
    assert loaded.predict(frame.set_index(["gear", "speed"])).tolist() == expected
    assert loaded.predict(frame.astype(str)).tolist() == expected
    assert loaded.predict(np.argwhere(np.ones((2, 3, 50))) - [0, 1, 0]).tolist() == expected
    assert loaded.verify(frame).holds


def test_several_outputs_are_fields(reload):
    frame = pd.DataFrame({"x": [0, 1, 2], "gain": [0.5, 0.5, 2.0], "mode": ["a", "b", "a"]})
    loaded = reload(compress(frame, ["gain", "mode"]))
    assert loaded.predict([[2], [0]])["gain"].tolist() == [2.0, 0.5]
    assert loaded.predict([[1], [3]]).tolist() == [(0.5, "b"), None]
    assert loaded.verify(frame[["x"]], frame[["gain", "mode"]]).holds


def test_any_allowed_label_verifies():
    states = [[0], [1], [2]]
    compressed = compress(LookupTable.from_allowed(states, [[1, 0], [1, 0], [0, 1]]))
    assert compressed.verify(LookupTable.from_allowed(states, [[1, 1], [1, 0], [1, 1]])).holds
    assert not compressed.verify(LookupTable.from_allowed(states, [[0, 1], [1, 1], [1, 1]])).holds


def test_verify_on_rows_counts_wrong_labels_and_rows_out_of_range():
    result = compress(STEPS).verify([[0, 0], [19, 14], [20, 0], [1, 1]], [0, 2, 2, 77])
    assert (result.holds, result.proven_count, result.out_of_range_count) == (False, 1, 1)
    assert [(failure.answer, failure.allowed) for failure in result.failures] == [
        (3, (2,)),
        (None, (2,)),
        (0, (77,)),
    ]


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([[0.5, 1]], "0.5, which is not an index"),
        ([[np.nan, 1]], "nan, which is not an index"),
        ([0, 1], r"needs \(rows, 2\)"),
        ([["a", 1]], "not a matrix of integer indices"),
        (pd.DataFrame({"axis_0": [1]}), "no column 'axis_1'"),
    ],
)
def test_malformed_rows_are_refused(X, cause):
    with pytest.raises(PleatnetError, match=cause):
        compress(STEPS).predict(X)


def test_costs_of_the_alternatives_survive_saving(reload):
    table = np.add.outer(np.arange(40), 2 * np.arange(30)) // 40
    compressed = compress(table)
    costs = tuple(other.cost for other in compressed.alternatives)
    assert costs
    assert list(costs) == sorted(costs, key=lambda cost: cost.instruction_count)
    loaded = reload(compressed)
    assert (loaded.alternatives, loaded.alternative_costs) == ([], costs)
    assert (loaded.program, loaded.cost) == (compressed.program, compressed.cost)
    assert compressed.cost in compressed.alternatives[0].alternative_costs
    assert all(other.verify(table).holds for other in compressed.alternatives)


@pytest.mark.parametrize(
    "values",
    [np.arange(3000) * 5 - 7, np.arange(-900, 900) / 100, np.linspace(-np.pi, np.pi, 2000)],
    ids=["integers", "decimals", "linspace"],
)
def test_evenly_spaced_axis_adds_little_to_a_saved_model(values, reload, tmp_path):
    compressed = compress(pd.DataFrame({"x": values, "is_positive": values > 0}))
    assert np.array_equal(reload(compressed).axes[0].values, compressed.axes[0].values)
    constant_bytes = export(compressed, tmp_path / "table.h").weight_bytes
    assert (tmp_path / "table.model").stat().st_size <= 3 * constant_bytes + 2000


@given(
    st.sampled_from(["int8", "uint64", "int64", "float16", "float32", "float64"]).flatmap(
        lambda dtype: numpy_strategies.arrays(
            dtype,
            st.integers(1, 12),
            elements={"allow_nan": False, "allow_infinity": False} if "float" in dtype else None,
            unique=True,
        )
    )
)
def test_stored_array_is_unchanged(array):
    array = np.sort(array)
    decoded = decode_array(json.loads(json.dumps(encode_array(array))))
    assert (decoded.dtype, decoded.tolist()) == (array.dtype, array.tolist())


def test_modified_model_file_is_refused(tmp_path):
    save(compress(STEPS), path := tmp_path / "table.model")
    path.write_text(path.read_text().replace('"entry_count":300', '"entry_count":301'))
    with pytest.raises(ModelFileError, match="checksum"):
        load(path)


def test_export_counts_the_constants_and_refuses_onnx(tmp_path):
    compressed = compress(np.random.default_rng(0).integers(4, size=(20, 20)))
    exported = export(compressed, tmp_path / "noise.h")
    assert f"noise_program[{exported.weight_bytes}]" in exported.path.read_text()
    assert exported.function == "noise_predict"
    with pytest.raises(PleatnetError, match="objective='bytes'"):
        export(compressed, tmp_path / "noise.onnx")
    assert not (tmp_path / "noise.onnx").exists()


def test_repr_gives_the_size_of_the_table_and_the_cost():
    compressed = compress(STEPS)
    assert "shape=(20, 15), entry_count=300, label_count=4" in repr(compressed)
    assert f"flash_bytes={compressed.cost.flash_bytes}" in repr(compressed)
    assert compressed.packed_table_bytes == 75
