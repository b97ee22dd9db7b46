"""One net for all classes, in every runtime."""

import itertools
import json
import re
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from pleatnet import Network, PleatClassifier, TableEncoder, export
from pleatnet.classifier.fit import SlotHead
from pleatnet.errors import PleatnetError
from pleatnet.exporters import count_header_bytes
from pleatnet.network.slots import Sections, Slots

LABELS = np.array(["ash", "birch", "cedar", "elm"])


@cache
def fit_shared_net(table, precision):
    """A model, its rows and their labels, and new rows. Noise leaves many rows to the tail."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 4))
    if table == "grid":
        X = rng.permutation(np.unique(np.rint(3 * X), axis=0))
    y = LABELS[(X + X.std() * rng.normal(size=X.shape) * (table != "separable")).argmax(axis=1)]
    clf = PleatClassifier(max_width=None, precision=precision, effort=0).fit(X[:300], y[:300])
    assert (clf.heads_[0].slots is None) == (table == "separable")
    return clf, X[:300].astype(precision), y[:300], X[300:].astype(precision)


@pytest.fixture(
    params=[(t, p) for t in ("noisy", "grid", "separable") for p in ("float64", "float32")],
    ids="-".join,
)
def shared(request):
    return fit_shared_net(*request.param)


@pytest.mark.parametrize("flags", ["-O0", "-O3 -march=native -ffp-contract=fast"])
def test_c_matches_predict(shared, flags, load_c, tmp_path):
    clf, X, y, new_rows = shared
    export(clf, tmp_path / "model.h")
    predict = load_c(*flags.split())
    assert np.array_equal(LABELS[predict(X)], y)
    assert np.array_equal(LABELS[predict(new_rows)], clf.predict(new_rows))
    for unusable in (np.nan, np.inf, -np.inf):
        assert predict(np.where(np.eye(4), unusable, X[0]).astype(X.dtype)).tolist() == [-1] * 4


def test_c_holds_the_stated_bytes(compile_c, tmp_path):
    clf = fit_shared_net("noisy", "float32")[0]
    exported = export(clf, tmp_path / "m.h")
    arrays = re.findall(r"^static const \w+ (\w+)\[", exported.path.read_text(), re.MULTILINE)
    arrays.remove("m_label_text")
    total = " + ".join(f"sizeof {array}" for array in arrays)
    source = f'#include <stdio.h>\n#include "m.h"\nint main(void) {{ printf("%zu", {total}); }}'
    process = subprocess.run([compile_c(source, "main", language="c++11")], capture_output=True)
    assert int(process.stdout) == exported.weight_bytes == count_header_bytes(clf)


@pytest.mark.parametrize("sectioned", [False, True])
def test_c_slots_are_closed_and_end_where_they_do_in_python(sectioned, load_c, tmp_path):
    clf = PleatClassifier(precision="float32", effort=0).fit(np.eye(3, 2), [0, 1, 2])
    key, second = (Network([], (weights, 0)) for weights in np.eye(2, dtype=np.float32))
    low, high, borders = np.float32([[-1, 0.1, 0.7], [-1, 0.3, 1.0], [0.1, 0.2, 0.6]])
    sections = Sections(second, borders, np.array([0, 2, 2])) if sectioned else None
    slots = Slots(key, low, high, np.array([2, 1, 2]), sections)
    front, head = Network([], (np.zeros((3, 2), np.float32), [1, 0, 0])), clf.heads_[0]
    clf.heads_ = [
        SlotHead(
            front, slots, network=front, trend=head.trend, errors=0, certificate=head.certificate
        )
    ]
    export(clf, tmp_path / "model.h")
    ends = np.concatenate([low, high, borders])
    near = np.concatenate([np.nextafter(ends, -np.inf), ends, np.nextafter(ends, np.inf)])
    X = np.array(list(itertools.product(near, near)))
    assert np.array_equal(load_c()(X), np.maximum(slots.lookup_labels(X), 0))


def test_two_classes_crowded_in_float32(load_c, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    rng = np.random.default_rng(0)
    X, new_rows = rng.normal(size=(2, 8000, 5)).astype(np.float32)
    y = X[:, 0] + 2 * rng.normal(size=8000) > 0
    clf = PleatClassifier(precision="float32", max_width=None, effort=0).fit(X, y)
    assert isinstance(clf.heads_[0], SlotHead)
    export(clf, tmp_path / "model.h")
    session = onnxruntime.InferenceSession(export(clf, tmp_path / "m.onnx").path)
    for predict in (load_c("-O2"), lambda rows: session.run(["label"], {"input": rows})[0]):
        assert np.array_equal(predict(X), y)
        assert np.sum(predict(new_rows) != clf.predict(new_rows)) == 0


def test_c_on_a_chip(chip):
    clf, X, y, _ = fit_shared_net("noisy", "float32")
    source = export(clf, chip.directory / "m.h").path.read_text()
    source += "int predict(const float *x) { return m_predict(x); }"
    assert np.array_equal(LABELS[chip.run_rows(source, X, "-std=c99")[0]], y)
    assert chip.measure_footprint(source, "-std=c99").ram == 0


def test_c_takes_raw_values(compile_c, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"girth": rng.random(60), "soil": rng.choice(["clay", "sand"], 60)})
    y = rng.integers(4, size=60)
    model = make_pipeline(TableEncoder(), PleatClassifier(max_width=None, effort=0)).fit(frame, y)
    export(model, tmp_path / "m.h")
    calls = "".join(
        f"row.girth = {girth!r}; row.soil = m_soil_{soil}; putchar(m_predict_row(&row));"
        for girth, soil in frame.to_numpy()
    )
    source = f'#include <stdio.h>\n#include "m.h"\nint main(void) {{ m_row row; {calls} }}'
    assert [*subprocess.run([compile_c(source, "main")], capture_output=True).stdout] == [*y]


def test_onnx_matches_predict(shared, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    clf, X, y, new_rows = shared
    session = onnxruntime.InferenceSession(export(clf, tmp_path / "m.onnx").path)
    labels, outputs = session.run(["label", "output"], {"input": X})
    assert labels.tolist() == y.tolist() == LABELS[outputs.argmax(axis=1)].tolist()
    assert session.run(["label"], {"input": new_rows})[0].tolist() == clf.predict(new_rows).tolist()

    path = export(clf, tmp_path / "chain.onnx", chain=True).path
    chain = onnxruntime.InferenceSession(path)
    assert np.array_equal(chain.run(None, {"input": X})[0], outputs)
    assert json.loads(chain.get_modelmeta().custom_metadata_map["classes"]) == LABELS.tolist()
    assert np.array_equal(Network.from_onnx(path).forward(X), clf.network_.forward(X))
    with pytest.raises(PleatnetError, match="Leave it out"):
        export(clf, path, chain=True, label="ash")


def test_torch_matches_predict(shared):
    torch = pytest.importorskip("torch")
    clf, X, y, new_rows = shared
    module = clf.network_.to_torch()
    assert np.array_equal(LABELS[module(torch.tensor(X)).argmax(1)], y)
    assert (
        np.mean(LABELS[module(torch.tensor(new_rows)).argmax(1)] == clf.predict(new_rows)) >= 0.99
    )
