import importlib
import io
import sys

import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.errors import MissingExtraError, PleatnetError
from pleatnet.figures import depth_curve, layer_strip, save_animation, score_line


def test_layer_strip_plots_activations(fitted):
    clf, X, y = fitted("example2")
    panels = layer_strip(clf, X, y).axes
    assert [ax.get_title() for ax in panels] == ["Input", "Layer 1", "Layer 2", "Output"]
    by_class = np.argsort(y, kind="stable")
    for ax, values in zip(panels, [X, *clf.network_.trace(X)], strict=False):
        positions = np.vstack([points.get_offsets() for points in ax.collections])
        for side in range(2):
            assert np.corrcoef(positions[:, side], values[by_class, side])[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    "case",
    ["front", "deep", "outlier", "separable", "wide", "thin", "block", "chain", "outputs", "keyed"],
)
def test_layer_strip_spreads_points_for_every_net_kind(fitted, case):
    figure = layer_strip(*fitted(case))
    figure.savefig(io.BytesIO(), dpi=30)
    for ax in figure.axes:
        positions = np.vstack([points.get_offsets() for points in ax.collections])
        assert np.ptp(positions, axis=0).max() > 0.3


def test_score_line_counts_rows_and_marks_cuts(fitted):
    clf, X, y = fitted("outlier")
    (ax,) = score_line(clf, X, y).axes
    bars = [patch.get_data() for patch in ax.patches]
    counts = [np.abs(bar.values - bar.baseline).sum() for bar in bars]
    assert counts == pytest.approx(np.bincount(y))
    assert [line[0, 0] for line in ax.collections[-1].get_segments()] == list(clf.heads_[0].cuts)
    assert ax.get_xlim()[1] < 2
    assert "1 out of range" in ax.get_xlabel()


def test_layers_accepts_scalar(fitted):
    assert layer_strip(*fitted("example2"), layers=2).axes[1].get_title() == "Layer 2"


def test_depth_curve_selects_class_by_label(fitted):
    clf, _, _ = fitted("classes")
    line = depth_curve(clf, label=1).axes[0].lines[0]
    assert np.array_equal(line.get_data(), clf.heads_[1].curve)
    with pytest.raises(PleatnetError, match="no class 7"):
        depth_curve(clf, label=7)


def test_shared_net_is_drawn_with_all_classes(fitted):
    clf, X, y = fitted("keyed")
    n_misclassified = np.sum(clf.heads_[0].score.answers(X) != y)
    for ax in layer_strip(clf, X, y).axes:
        assert [len(points.get_offsets()) for points in ax.collections] == np.bincount(y).tolist()
    (ax,) = score_line(clf, X, y).axes
    assert [sum(bars.datavalues) for bars in ax.containers] == np.bincount(y).tolist()
    assert ax.get_title("left") == f"Rows that the front misclassifies: {n_misclassified}"
    front, full_network = (line.get_xydata().tolist() for line in depth_curve(clf).axes[0].lines)
    assert (front, full_network) == ([[0, n_misclassified]], [[clf.network_.depth, 0]])


def test_labels_are_not_parsed_as_mathtext(fitted):
    _, X, _ = fitted("example2")
    y = [r"$\oops{$", "_b"] * 2
    clf = PleatClassifier(projection=[1.0, 0.0]).fit(X, y)
    for figure in (score_line(clf, X, y), layer_strip(clf, X, y)):
        figure.savefig(io.BytesIO(), dpi=30)
        legend = figure.axes[0].get_legend() or figure.legends[0]
        assert "_b" in [text.get_text() for text in legend.get_texts()]


def test_animation_has_frames_and_loops(fitted, tmp_path):
    from PIL import Image

    save_animation(*fitted("example2"), tmp_path / "net.gif", layers=[2])
    with Image.open(tmp_path / "net.gif") as gif:
        assert gif.n_frames > 25
        assert gif.info["loop"] == 0
    with pytest.raises(PleatnetError, match="depth, 2"):
        save_animation(*fitted("example2"), tmp_path / "net.gif", layers=[3])


def test_missing_matplotlib_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MissingExtraError, match=r"(pip install|run.py setup) .*plot"):
        importlib.reload(sys.modules["pleatnet.figures"])
