"""The header of one integer net, compiled and run."""

import ctypes
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pleatnet import Network, PleatClassifier, export, load, save
from pleatnet.classifier.packing import pack_front

FORMAT_3 = Path(__file__).parents[1] / "model_file" / "format_3"
WRAPPER = """#include "model.h"
int predict(const int32_t *x) {
    model_input inputs[model_n_inputs];
    for (int i = 0; i < model_n_inputs; i++) inputs[i] = (model_input)x[i];
    return model_predict(inputs);
}
size_t count_data_bytes(void) { return sizeof model_data; }
"""
SANITIZER_FLAGS = ["-O2", "-fsanitize=undefined,bounds", "-fsanitize-undefined-trap-on-error"]


def make_wave_table(n_labels):
    """Return a table with noisy class boundaries, in which 30% of the cells are masked."""
    rng, (a, b, c) = np.random.default_rng(0), np.ogrid[:30, :20, :3]
    height = np.sin(a / 5 + c) + np.cos(b / 4) + rng.normal(0, 0.1, (30, 20, 3))
    table = np.digitize(height, np.linspace(-2, 2, n_labels + 1)[1:-1])
    return np.ma.masked_array(table, rng.random(table.shape) < 0.3)


def fit_masked_table(table, effort):
    cells, ranges = np.argwhere(~table.mask), [[0, size - 1] for size in table.shape]
    clf = PleatClassifier(objective="bytes", effort=effort)
    return clf.fit(cells, table.compressed(), ranges=np.array(ranges))


@pytest.fixture
def build(compile_c, tmp_path):
    def build_library(clf, extra_source=""):
        exported = export(clf, tmp_path / "model.h")
        compile_c('#include "model.h"\n', "model.o", "-c", language="c++11")
        library = ctypes.CDLL(
            compile_c(WRAPPER + extra_source, "model.so", "-shared", "-fPIC", *SANITIZER_FLAGS)
        )
        if clf.schema_ is None:  # A table's axes have arrays of their own.
            assert library.count_data_bytes() == exported.weight_bytes
        library.run = lambda X: np.array(
            [library.predict(row.ctypes) for row in np.ascontiguousarray(X, np.int32)]
        )
        return library

    return build_library


@pytest.mark.parametrize(("n_labels", "effort"), [(2, 0), (5, 0), (5, 0.1), (14, 0)])
def test_c_python_and_onnx_agree_on_every_cell(build, tmp_path, n_labels, effort):
    table = make_wave_table(n_labels)
    clf, cells = fit_masked_table(table, effort), np.argwhere(np.ones(table.shape))
    assert clf.heads_[0].corrections
    run = build(clf).run
    assert (run(cells).reshape(table.shape) == table).all()
    assert (run(cells) == clf.predict(cells)).all()
    assert (run(cells) == clf.network_.answers(cells)).all()
    assert run([[30, 0, 0], [0, 20, 0], [0, 0, 3], [-1, 0, 0]]).tolist() == [-1] * 4
    assert run([[256, 0, 0], [0, -256, 0], [0, 0, 2**16], [-(2**31), 0, 0]]).tolist() == [-1] * 4
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(export(clf, tmp_path / "model.onnx").path)
    labels = session.run(None, {session.get_inputs()[0].name: cells.astype(float)})[0]
    assert (run(cells) == labels.ravel()).all()


@pytest.mark.parametrize("spread", [30, 10**6, 10**9])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_scattered_rows_are_found_by_their_keys(build, spread, n_classes):
    rng = np.random.default_rng(0)
    X = np.unique(rng.integers(-spread, spread, (300, 4)) // [1, 1, 7, spread // 3], axis=0)
    y = rng.integers(n_classes, size=len(X))
    clf = PleatClassifier(objective="bytes", effort=0).fit(X, y)
    low, high = clf.ranges_.T
    X_new = np.vstack([low, high, rng.integers(low, high, (500, 4)), (X + 1).clip(low, high)])
    run = build(clf).run
    assert (run(X) == y).all()
    assert (run(X_new) == clf.predict(X_new)).all()


def test_corrections_are_exact_with_64_bit_sums(build):
    table = make_wave_table(5)
    clf, cells = fit_masked_table(table, 0), np.argwhere(np.ones(table.shape))
    head = clf.heads_[0]
    assert head.packed.sum_bits == 32
    weights, bias = head.score.readout
    front = Network(head.score.layers, (weights * 2**30, bias * 2**30), head.score.precision)
    points = np.argwhere(~table.mask).astype(float)
    packed = pack_front(front, points, table.compressed(), head.ranges, target_bytes=0)
    assert packed.corrections
    assert packed.sum_bits == 64
    assert packed.prove_header_exact()
    expected = front.answers(cells)
    expected[packed.keys] = packed.labels
    vars(head)["packed"] = packed  # The cached property that the exporter reads.
    actual = build(clf).run(cells)
    assert (actual == expected).all()
    assert (actual.reshape(table.shape) == table).all()


@pytest.mark.parametrize("name", ["lookup", "lookup_axes", "lookup_levels", "lookup_gaps"])
def test_format_3_table_exports_its_stored_net_on_every_cell(build, tmp_path, name):
    clf = load(FORMAT_3 / f"{name}.json")
    cells = np.argwhere(np.ones(np.diff(clf.ranges_)[:, 0] + 1)) + clf.ranges_[:, 0]
    assert clf.heads_[0].packed.prove_header_exact()
    assert (build(clf).run(cells) == clf.network_.answers(cells)).all()
    save(clf, tmp_path / "resaved.json")
    resaved_header = export(load(tmp_path / "resaved.json"), tmp_path / "model.h").path.read_text()
    assert resaved_header == export(clf, tmp_path / "model.h").path.read_text()


@pytest.mark.parametrize("path", ["format_3/lookup_gaps.json", "format_4/corrections.json"])
def test_stored_model_exports_the_answers_of_the_released_header(build, path):
    # The answers are those of the header that release 0.3.0 wrote for lookup_gaps.json, on the
    # cells without an entry too. corrections.json is the same model, saved in format 4.
    expected = np.load(FORMAT_3 / "lookup_gaps.npy")
    clf = load(FORMAT_3.parent / path)
    assert clf.heads_[0].corrections
    assert (build(clf).run(np.argwhere(np.ones(expected.shape))) == expected.ravel()).all()


def test_format_3_table_keeps_its_axis_functions(build):
    axes = {"angle": np.linspace(-np.pi, np.pi, 9), "gain": [0.1, 0.25, 1, 4], "gear": [-1, 0, 1]}
    frame = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    frame["push"] = np.where(frame.angle * frame.gain > frame.gear, 40, -7)
    clf = load(FORMAT_3 / "lookup_axes.json")  # Release 0.3.0 compressed this frame.
    library = build(
        clf,
        """static int64_t round_down(double value) {
            return (int64_t)value - (value < (double)(int64_t)value);
        }
        int compute_push(double angle, double gain, int gear) {
            const int32_t x[] = {
                model_index_angle(round_down(angle * model_scale_angle)),
                model_index_gain(round_down(gain * model_scale_gain)),
                gear,
            };
            const float values[] = {(float)angle, (float)gain, (float)gear};
            const int index = predict(x);
            if (index != model_predict_float(values)) return -1;
            return index < 0 ? 0 : model_value(index);
        }""",
    )

    def compute_push(angle, gain, gear):
        return library.compute_push(ctypes.c_double(angle), ctypes.c_double(gain), int(gear))

    assert [compute_push(*row[:3]) for row in frame.to_numpy()] == frame.push.tolist()
    # The nearest gain is 1, and then 4.
    assert [compute_push(0.8, 2.4, 1), compute_push(0.8, 2.6, 1)] == [-7, 40]
    outside = [(3.6, 1, 0), (0, 0.02, 0), (0, 5.6, 0), (0, 1, 2)]
    assert [compute_push(*values) for values in outside] == [0] * 4


def test_index_outside_an_axis_of_256_values_is_rejected(build):
    # Release 0.3.0 compressed the levels 0, 10, ..., 2550, with the labels `level // 1000`.
    library = build(
        load(FORMAT_3 / "lookup_levels.json"),
        """int predict_level(int64_t level) {
            const model_input x[] = {model_index_level(level)};
            return model_predict(x);
        }""",
    )
    levels = [0, 2550, -6, 2555, 2**32, 10 - 2**32]
    answers = [library.predict_level(ctypes.c_int64(level)) for level in levels]
    assert answers == [0, 2, -1, -1, -1, -1]


def test_microcontroller_predicts_from_flash(chip, tmp_path):
    table = make_wave_table(5)
    source = export(fit_masked_table(table, 0.1), tmp_path / "model.h").path.read_text()
    source += "int predict(const model_input *x) { return model_predict(x); }"
    cells = np.argwhere(~table.mask)[::5].astype(np.int32)
    assert (chip.run_rows(source, cells, "-Wall", "-Wextra", "-Werror")[0] == table[*cells.T]).all()
    assert chip.measure_footprint(source).ram == 0
