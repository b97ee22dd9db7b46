"""The page's plots, compared in Chromium with the network's values in numpy."""

import numpy as np
import pytest

from pleatnet import Network, explore

# Jumps to a step, and returns the stage's values, each row's pixel and the colours rendered there.
READ_STAGE_SCRIPT = """(step) => {
  const { store, player, stage } = pleatnet;
  player.jumpTo(step);
  const readColour = ([x, y]) => [...stage.context.getImageData(x, y, 1, 1).data].slice(0, 3);
  return {
    rows: store.data.ids,
    code: store.classIndex,
    values: [...store.scene.values],
    pixels: stage.pixels,
    colours: stage.pixels.slice(0, 40).map(readColour),
    box: [stage.left, stage.top, stage.width, stage.height],
  };
}"""
BLUE, ORANGE = (11, 111, 184), (224, 131, 0)
TAIL_CASES = ["example2", "paper", "pleat", "paired", "float32", "deep", "outlier", "classes"]
TAIL_CASES += ["block", "chain", "whole", "radius"]
OTHER_CASES = ["front", "widefront", "separable", "wide", "thin"]


def get_network(model, class_index=0):
    return model if isinstance(model, Network) else model.networks_[class_index]


@pytest.mark.parametrize("case", TAIL_CASES + OTHER_CASES)
def test_drawn_values_equal_network_trace(visit, fitted, case):
    model, X, y = fitted(case)
    tab = visit(explore(model, X, y, routes=False))
    start = tab.evaluate(READ_STAGE_SCRIPT, 0)
    network, rows = get_network(model, start["code"]), X[start["rows"]]
    expected = [rows, *network.trace(rows), network.forward(rows)]
    last_step = network.depth + 1
    steps = {
        0,
        1,
        2,
        3,
        last_step // 2,
        last_step - 6,
        last_step - 5,
        last_step - 3,
        last_step - 1,
        last_step,
    }
    tolerance = 1e-3 if network.precision == "float32" else 1e-6
    for step in sorted(steps & set(range(last_step + 1))):
        drawn = tab.evaluate(READ_STAGE_SCRIPT, step)
        np.testing.assert_allclose(drawn["values"], expected[step].ravel(), tolerance, tolerance)
        left, top, width, height = drawn["box"]
        positions = (np.array(drawn["pixels"]) - [left, top]) / [width, height]
        assert ((positions > 0) & (positions < 1)).all()
        if step:
            tab.evaluate("(step) => pleatnet.player.jumpTo(step - 0.3)", step)
    assert np.array_equal(np.array(drawn["values"]) > 0, expected[-1] > 0)


@pytest.mark.parametrize("case", ["outputs", "shared", "keyed", "lookup"])
def test_multiclass_output_draws_rows_in_lane_of_predicted_class(visit, fitted, case):
    model, X, y = fitted(case)
    tab, network = visit(explore(model, X, y, routes=False)), get_network(model)
    assert tab.is_hidden("#class-menu")
    assert tab.locator("#legend bdi").all_inner_texts() == [str(name) for name in np.unique(y)]
    for step, values in enumerate(network.trace(X), start=1):
        np.testing.assert_allclose(
            tab.evaluate(READ_STAGE_SCRIPT, step)["values"], values.ravel(), 1e-3, 1e-3
        )
    drawn = tab.evaluate(READ_STAGE_SCRIPT, network.depth + 1)
    _, top, _, height = drawn["box"]
    lanes = np.floor(3 * (1 - (np.array(drawn["pixels"])[:, 1] - top) / height))
    assert np.array_equal(lanes, network.forward(X).argmax(axis=1))


def test_fixture_cases_have_expected_architectures(fitted):
    assert fitted("paired")[0].heads_[0].tail == "paired"
    assert "lift" in fitted("paired")[0].heads_[0].steps.kinds
    assert fitted("front")[0].heads_[0].score.depth > 1
    assert fitted("widefront")[0].network_.width > 2
    assert fitted("deep")[0].network_.depth > 500
    assert fitted("block")[0].network_.depth < 6 < fitted("block")[0].network_.width
    assert fitted("chain")[0].network_.widths.tolist().count(8) > 2
    assert fitted("separable")[0].network_.depth == 0


def test_pixels_are_affine_in_activations_on_plain_axes(visit, fitted):
    clf, X, y = fitted("front")
    tab = visit(explore(clf, X, y, routes=False))
    tab.check("#plain")
    for step, values in enumerate(clf.network_.trace(X), start=1):
        pixels = np.array(tab.evaluate(READ_STAGE_SCRIPT, step)["pixels"])
        for dimension, sign in enumerate((1, -1)):
            inliers = np.argsort(values[:, dimension])[:-3]  # The 3 largest may be clamped.
            line = np.polynomial.Polynomial.fit(
                values[inliers, dimension], pixels[inliers, dimension], 1
            )
            assert (
                np.abs(line(values[inliers, dimension]) - pixels[inliers, dimension]).max() < 0.01
            )
            assert sign * line.coef[1] > 20


def test_markers_have_their_class_colour(visit, fitted):
    clf, X, y = fitted("example2")
    tab = visit(explore(clf, X, y, routes=False))
    for step in range(4):
        colours = [tuple(colour) for colour in tab.evaluate(READ_STAGE_SCRIPT, step)["colours"]]
        assert colours == [ORANGE, BLUE, ORANGE, BLUE]


def test_half_step_applies_only_the_affine_map(visit, fitted):
    clf, X, y = fitted("example2")
    tab = visit(explore(clf, X, y, routes=False))
    W, b = clf.network_.layers[0]
    pixels = np.array(tab.evaluate(READ_STAGE_SCRIPT, 0.5)["pixels"]) * [1, -1]
    for dimension in range(2):
        assert np.corrcoef(pixels[:, dimension], (X @ W.T + b)[:, dimension])[0, 1] > 0.999999


def test_outlier_does_not_compress_the_axis(visit, fitted):
    tab = visit(explore(*fitted("outlier")))
    for step in (0, 1):
        drawn = tab.evaluate(READ_STAGE_SCRIPT, step)
        assert np.ptp(np.array(drawn["pixels"])[:-1, 0]) > drawn["box"][2] / 2


@pytest.mark.parametrize("case", ["pleat", "front", "wide"])
def test_decision_regions_match_predictions(visit, fitted, case):
    model, X, y = fitted(case)
    tab = visit(explore(model, X, y, routes=False))
    cells = tab.evaluate("""() => {
      const { netView } = pleatnet.store;
      const { size, answers } = Object.values(netView.regions)[0];
      const [xAxis, yAxis] = netView.inputScene.postReluAxes;
      return Array.from({ length: 500 }, (_, index) => {
        const cell = (index * 7919) % size ** 2;
        const [x, y] = [cell % size, Math.floor(cell / size)];
        const toFraction = (pixel) => (pixel + 0.5) / size;
        const point = [xAxis.fromFraction(toFraction(x)), yAxis.fromFraction(1 - toFraction(y))];
        return [...point, answers[cell]];
      });
    }""")
    points, tinted = np.array(cells)[:, :2], np.array(cells)[:, 2] > 0
    network = get_network(model)
    differs = tinted != (network.forward(points) > 0)
    # The only exceptions are thin regions, widened around a row that has the tinted answer.
    distances = np.linalg.norm((points[differs, None] - X) / np.ptp(X, axis=0), axis=2)
    has_answer = tinted[differs, None] == (network.forward(X) > 0)
    assert ((distances < 0.045) & has_answer).any(axis=1).all()
    assert differs.mean() < 0.05
    assert not differs.any() or "thin regions widened" in tab.inner_text("#input-note")


def test_grid_lines_are_exact_between_their_vertices(visit, fitted):
    clf, X, y = fitted("front")
    tab = visit(explore(clf, X, y, routes=False))
    line, polyline = tab.evaluate("""() => [0, 2].map((step) => {
      const { points, parameters } = pleatnet.store.netView.buildPolylines(step)[12];
      return { points: [...points], parameters };
    })""")
    start, end = np.reshape(line["points"], (2, 2))
    fractions = np.linspace(0, 1, 200)
    layer_inputs = next(clf.network_.trace(start + fractions[:, None] * (end - start)))
    for unit, values in enumerate(np.reshape(polyline["points"], (-1, 2)).T):
        np.testing.assert_allclose(
            np.interp(fractions, polyline["parameters"], values), layer_inputs[:, unit], 0, 1e-9
        )


@pytest.mark.parametrize("case", ["pleat", "paired", "float32"])
def test_zigzag_levels_predict_final_answers(visit, fitted, case):
    clf, X, y = fitted(case)
    tab = visit(explore(clf, X, y, routes=False))
    zones, trace = tab.evaluate("pleatnet.store.netView.head.zones"), list(clf.network_.trace(X))
    assert zones
    for zone in zones:
        height, remaining = trace[zone["until"] - 1].T
        lows, _, answers = np.transpose(zone["levels"])
        finished = remaining == 0
        predicted = answers[np.searchsorted(lows, height[finished], side="right") - 1]
        assert finished.sum() > 10
        assert np.array_equal(predicted, clf.network_.forward(X[finished]) > 0)
