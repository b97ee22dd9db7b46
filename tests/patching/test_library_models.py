"""Patching scikit-learn and ONNX models. Each model's own runtime is the oracle."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from pleatnet import Network, PrecisionError, certify, export, patch
from pleatnet.errors import PleatnetError

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "mass g": RNG.normal(50, 9, 300).astype("f4"),
        "2nd": RNG.normal(size=300).astype("f4"),
        "count": RNG.integers(100, size=300),
        "soil": RNG.choice(["clay", "sand"], 300),
    }
)
NUMERIC_FRAME = FRAME.iloc[:, :3]
LABELS = np.array(["ash", "elm", "oak"])[np.digitize(FRAME["2nd"] + RNG.normal(size=300), [-1, 1])]


def create_mlp(**options):
    return MLPClassifier((6,), max_iter=5, random_state=0, **options)


def create_encoder():
    parts = (StandardScaler(), ["mass g", "2nd", "count"]), (OneHotEncoder(), ["soil"])
    return make_column_transformer(*parts)


def choose_other_labels(model, rows):
    """Return, for each row, a label that differs from the model's prediction."""
    return np.where(model.predict(rows) == model.classes_[0], *model.classes_[[-1, 0]])


@pytest.mark.parametrize("y", [LABELS, LABELS == "elm"], ids=["three", "two"])
@pytest.mark.parametrize(
    ("model", "X", "features"),
    [
        (LogisticRegression(), NUMERIC_FRAME, None),
        (
            make_pipeline(StandardScaler(), SGDClassifier("log_loss", random_state=0)),
            NUMERIC_FRAME,
            None,
        ),
        (make_pipeline(create_encoder(), RidgeClassifier()), FRAME, "ridgeclassifier"),
        (make_pipeline(create_encoder(), make_pipeline(create_mlp())), FRAME, "mlpclassifier"),
        (
            make_pipeline(StandardScaler(), create_mlp(activation="tanh")),
            NUMERIC_FRAME,
            "hidden layer",
        ),
        (
            make_pipeline(TfidfVectorizer(), LinearSVC()),
            tuple(f"a{n} b{n % 7}" for n in range(300)),
            "linearsvc",
        ),
    ],
)
def test_patched_estimator_changes_only_the_cases(model, X, features, y):
    model, cases, keep = clone(model).fit(X, y), X[:5], X[5:]
    expected, before = choose_other_labels(model, cases), model.predict(X)
    patched = patch(model, cases, expected, keep=keep)
    unpickled = pickle.loads(pickle.dumps(patched.model))
    assert isinstance(unpickled, type(model))
    assert (patched.features_name, patched.keep_changed) == (features, [])
    assert np.array_equal(model.predict(X), before)
    assert unpickled.predict(X).tolist() == [*expected, *before[5:]]
    for name in ("predict_proba", "predict_log_proba", "decision_function"):
        assert hasattr(unpickled, name) == hasattr(model, name)
        if hasattr(model, name):
            assert (
                getattr(unpickled, name)(X)[5:].tobytes() == getattr(model, name)(X)[5:].tobytes()
            )
    assert patched.predict_proba(cases).max(axis=1).min() >= 0.9

    repatched = patch(unpickled, X[5:7], choose_other_labels(model, X[5:7]), keep=X[7:]).model
    assert repatched.predict(X).tolist() == [*choose_other_labels(model, X[:7]), *before[7:]]
    assert np.mean(repatched.fit(X, y).predict(cases) == expected) < 1


def test_forest_is_refused_by_name():
    forest = RandomForestClassifier(2).fit(NUMERIC_FRAME.to_numpy(), LABELS)
    with pytest.raises(PleatnetError, match="RandomForestClassifier"):
        patch(forest, NUMERIC_FRAME[:1], ["ash"])
    model = pytest.importorskip("skl2onnx").to_onnx(forest, NUMERIC_FRAME[:1].to_numpy("f4"))
    with pytest.raises(PleatnetError, match="TreeEnsembleClassifier"):
        patch(model, NUMERIC_FRAME[:1], ["ash"])


def run_onnx(model, *inputs):
    session = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)})


def split_columns(frame):
    return [frame[[name]].to_numpy() for name in frame]


@pytest.mark.parametrize("y", [LABELS, 1 * (LABELS == "elm")], ids=["three", "two"])
@pytest.mark.parametrize(
    ("model", "X", "zipmap"),
    [
        (make_pipeline(StandardScaler(), create_mlp()), NUMERIC_FRAME, True),
        (make_pipeline(create_encoder(), create_mlp()), FRAME, "columns"),
        (make_pipeline(create_encoder(), LogisticRegression()), FRAME, True),
        (
            make_pipeline(StandardScaler(), LogisticRegression()),
            NUMERIC_FRAME.iloc[:, :2],
            "columns",
        ),
        (
            make_pipeline(create_encoder(), LogisticRegression()),
            FRAME.astype(dict.fromkeys(NUMERIC_FRAME, float)),
            False,
        ),
        (make_pipeline(create_encoder(), LinearSVC()), FRAME, None),
    ],
)
def test_skl2onnx_model_with_named_inputs_is_patched(model, X, zipmap, y):
    model = clone(model).fit(X, y)
    options = {id(model[-1]): {} if zipmap is None else {"zipmap": zipmap}}
    original = pytest.importorskip("skl2onnx").to_onnx(model, X[:1], options=options)
    expected = choose_other_labels(model, X[:5])
    patched = patch(original, X[:5][X.columns[::-1]], expected, keep=X[5:])
    repatched = patch(patched.model, X[5:6], choose_other_labels(model, X[5:6]), keep=X[6:])
    before, after = (
        run_onnx(original, *split_columns(X)),
        run_onnx(repatched.model, *split_columns(X)),
    )
    assert after[0][:6].tolist() == choose_other_labels(model, X[:6]).tolist()
    for old, new in zip(before, after, strict=True):
        assert np.array_equal(old[6:], new[6:])
    if zipmap is not None:
        probabilities = pd.DataFrame(after[1] if len(after) == 2 else np.column_stack(after[1:]))
        assert probabilities[:6].max(axis=1).min() >= 0.9
        np.testing.assert_allclose(repatched.predict_proba(X), probabilities, atol=1e-4)


def test_one_case_of_a_file_with_named_inputs_is_exported(tmp_path):
    model = make_pipeline(create_encoder(), create_mlp()).fit(FRAME, LABELS)
    original = pytest.importorskip("skl2onnx").to_onnx(model, FRAME[:1])
    patched = patch(original, FRAME[:1], choose_other_labels(model, FRAME[:1]))
    written = pytest.importorskip("onnx").load(export(patched, tmp_path / "fixed.onnx").path)
    assert run_onnx(written, *split_columns(FRAME[:1]))[0] == choose_other_labels(model, FRAME[:1])


def test_large_scaler_offset_changes_no_prediction():
    X = np.c_[RNG.integers(20240301, 20240331, 2000), RNG.normal(size=(2000, 3))].astype("f4")
    y = X[:, 0] - 20240315 + 9 * X[:, 1] > 0
    model = make_pipeline(StandardScaler(), create_mlp()).fit(X, y)
    original = pytest.importorskip("skl2onnx").to_onnx(model, X[:1], options={"zipmap": False})
    patched = patch(original, X[:9], choose_other_labels(model, X[:9]), keep=X[9:])
    before = run_onnx(original, X[9:])
    assert np.array_equal(run_onnx(patched.model, X[9:])[1], before[1])
    assert np.array_equal(patched.network.answers(X[9:]), before[0])


def test_a_pyarrow_table_is_read_by_name():
    model = LogisticRegression().fit(NUMERIC_FRAME, LABELS)
    table = pa.Table.from_pandas(FRAME[FRAME.columns[::-1]])
    assert certify(model, table, model.predict(NUMERIC_FRAME), {"2nd": 1e-9}).exact
    patched = patch(
        model, table[:3], pa.array(choose_other_labels(model, NUMERIC_FRAME[:3])), keep=table[3:]
    )
    assert patched.changed(table).tolist() == [0, 1, 2]


@pytest.mark.parametrize("radius", [np.float32(0.5), np.int64(1), np.array(0.5), np.str_("auto")])
def test_parameters_may_be_numpy_scalars(radius):
    patched = patch(Network([], ([1.0], 0.0)), [[2.0]], [np.False_], radius, keep=[[0.5], [4.0]])
    assert patched.predict([[0.5], [1.5], [2.5], [4.0]]).tolist() == [1, 0, 0, 1]


def test_default_box_covers_float16_rounding_and_excludes_kept_rows():
    X = (RNG.normal(size=(400, 64)) / 8).astype("f4")
    X[20] = X[0] * np.float32(1 + 1e-5)
    model = LogisticRegression().fit(X, np.arange(400) % 5)
    expected = choose_other_labels(model, X[:20])
    patched = patch(model, X[:20], expected, keep=X[20:])
    stored = X[1:20].astype("f2").astype("f4")
    assert patched.model.predict_proba(stored)[range(19), expected[1:]].min() >= 0.9
    assert patched.changed(X).tolist() == [*range(20)]


def test_auto_radius_is_half_the_distance_to_the_nearest_neighbour():
    net, X, keep = Network([], ([1.0], 0.0)), [[10.0], [20.0], [22.0]], [[6.0], [10.0], [99.0]]
    patched = patch(net, X, [0, 0, 1], "auto", keep)
    np.testing.assert_allclose(patched.radius[:, 0], [2, 1, 1], rtol=0.03)
    np.testing.assert_allclose(patched.grown * np.std(X + keep), patched.radius[:, 0])
    assert (patched.keep_inside, "boxes grew to" in str(patched)) == ([1], True)
    with pytest.raises(PleatnetError, match=r"needs rows to keep.*with `keep`"):
        patch(net, X, [0, 0, 1], "auto")
    with pytest.raises(PleatnetError, match=r"got '1%'\. For 1% of"):
        patch(net, X, [0, 0, 1], "1%", keep)
    with pytest.raises(PrecisionError, match="earlier patch"):
        patch(patched, [[11.0]], [1])


def test_weights_and_memory_are_linear_in_the_case_count():
    X = RNG.normal(size=(2000, 50))
    model, peaks, weights = LogisticRegression().fit(X, np.arange(2000) % 3), [], []
    for count in (50, 50, 500):
        tracemalloc.start()
        patched = patch(
            model, X[:count], choose_other_labels(model, X[:count]), 0.01, keep=X[1500:]
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        weights.append(sum(array.size for array in patched.model.branch_))
    assert peaks[2] < 12 * peaks[1]
    assert weights[2] < 14 * weights[1]


def test_onnx_with_clipped_scores_is_patched():
    X, loss = NUMERIC_FRAME.to_numpy("f4"), "modified_huber"
    model = make_pipeline(StandardScaler(), SGDClassifier(loss, random_state=0)).fit(X, LABELS)
    original = pytest.importorskip("skl2onnx").to_onnx(model, X[:1], options={"zipmap": False})
    expected = choose_other_labels(model, X[:5])
    labels, scores = run_onnx(patch(original, X[:5], expected, keep=X[5:]).model, X)
    assert (
        labels[:5].tolist()
        == model.classes_[scores[:5].argmax(axis=1)].tolist()
        == expected.tolist()
    )
    assert np.array_equal(scores[5:], run_onnx(original, X)[1][5:])


def test_integer_input_model_with_a_mirrored_score_is_patched():
    X, y = RNG.integers(100, size=(300, 4)), LABELS == "elm"
    model = SGDClassifier(random_state=0).fit(X, 1 * y)
    original = pytest.importorskip("skl2onnx").to_onnx(model, X[:1])
    patched = patch(original, X[:3], choose_other_labels(model, X[:3]), keep=X[3:])
    expected = [*choose_other_labels(model, X[:3]), *run_onnx(original, X[3:])[0]]
    assert run_onnx(patched.model, X)[0].tolist() == expected
    original = pytest.importorskip("skl2onnx").to_onnx(create_mlp().fit(X, y), X[:1])
    assert Network.from_onnx(original).widths.tolist() == [6]
    with pytest.raises(PleatnetError, match="takes integers"):
        patch(original, X[:1] + 0.5, [0])


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_sklearn_global_config_does_not_affect_the_patch(output):
    pytest.importorskip(output)
    model = make_pipeline(create_encoder(), create_mlp()).fit(FRAME, LABELS)
    arguments = model, FRAME[:5], choose_other_labels(model, FRAME[:5]), "auto", FRAME[5:]
    with config_context(transform_output=output, assume_finite=True):
        patched = patch(*arguments)
        probabilities = patched.predict_proba(FRAME)
    assert patched.bumps == patch(*arguments).bumps
    assert np.array_equal(probabilities, patched.model.predict_proba(FRAME))


def test_oversized_weights_remain_external(tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    model = make_pipeline(StandardScaler(), create_mlp(activation="tanh")).fit(
        NUMERIC_FRAME.to_numpy(), LABELS
    )
    X, path = NUMERIC_FRAME.to_numpy("f4"), tmp_path / "net.onnx"
    original = pytest.importorskip("skl2onnx").to_onnx(model, X[:1], options={"zipmap": False})
    for tensor in original.graph.initializer:
        if tensor.float_data:  # Only raw data is saved externally.
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
            )
    onnx.save(copy.deepcopy(original), path, save_as_external_data=True, size_threshold=0)
    monkeypatch.setattr("pleatnet.network.importers.onnx_file._MAX_WEIGHT_BYTES", 0)
    patched = patch(path, X[:3], choose_other_labels(model, X[:3]), keep=X[3:])
    with pytest.raises(PleatnetError, match="Pass its path"):
        patch(patched.model, X[:1], ["ash"])
    with pytest.raises(PleatnetError, match="beside them"):
        export(patched, tmp_path.parent / "fixed.onnx")
    (path := tmp_path / "fixed.onnx").write_bytes(patched.to_onnx_bytes(None, tmp_path)[0])
    labels, probabilities = run_onnx(onnx.load(path), X)
    assert labels[:3].tolist() == choose_other_labels(model, X[:3]).tolist()
    assert np.array_equal(probabilities[3:], run_onnx(original, X)[1][3:])
    assert patch(path, X[:3], labels[:3]).added == 0


@pytest.mark.parametrize("content", [b"", b"hi", b"<html>Not found</html>"])
def test_invalid_onnx_file_is_refused(content, tmp_path):
    pytest.importorskip("onnx")
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(PleatnetError, match="not a complete ONNX model"):
        patch(tmp_path / "net.onnx", [[1.0]], [0])


def test_one_vs_one_classifier_is_refused():
    with pytest.raises(PleatnetError, match="Use LinearSVC"):
        patch(SVC(kernel="linear").fit(FRAME[["2nd"]], LABELS), FRAME[:1], ["ash"])
