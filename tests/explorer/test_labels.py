"""A label has one colour and one marker in every panel, and the tint is the model's answer."""

import re

import numpy as np
import pytest

from pleatnet import Network, PleatClassifier, explore

# Returns the legend's [name, CSS colour] pairs.
READ_LEGEND_SCRIPT = """() => [...document.querySelectorAll("#legend .key:has(.marker)")]
  .map((key) => [key.textContent, getComputedStyle(key.firstChild).backgroundColor])"""
# Redraws the input panel without markers and borders. Returns, for each row, the RGBA values of
# the 3 by 3 pixels around it.
READ_TINT_SCRIPT = """() => {
  const { store } = pleatnet;
  const context = document.getElementById("input").getContext("2d");
  Object.assign(context, { stroke() {}, fill() {} });
  context.canvas.style.setProperty("--foreground", "transparent");
  store.set({ appearanceVersion: store.appearanceVersion + 1 });
  const pixels = pleatnet.canvas.pixels;
  return pixels.map(([x, y]) => [...context.getImageData(x - 1, y - 1, 3, 3).data]);
}"""
# Redraws every panel. Returns the [colour, vertex count] of the markers on each canvas with an id.
READ_MARKERS_SCRIPT = """() => {
  const { store } = pleatnet;
  const markers = {};
  for (const canvas of document.querySelectorAll("#input, #stage, #score, #dial")) {
    const context = canvas.getContext("2d");
    let vertexCount;
    markers[canvas.id] = [];
    Object.assign(context, {
      beginPath: () => (vertexCount = 0),
      lineTo: () => vertexCount++,
      fill: () => markers[canvas.id].push([context.fillStyle, vertexCount]),
    });
  }
  store.set({ appearanceVersion: store.appearanceVersion + 1 });
  return markers;
}"""


def read_legend(tab):
    """Return the RGB colour of each name in the legend, in the legend's order."""
    return {
        name: tuple(map(int, re.findall(r"\d+", colour)))
        for name, colour in tab.evaluate(READ_LEGEND_SCRIPT)
    }


def assert_tint_matches(tab, expected_names):
    legend = read_legend(tab)
    pixels = np.reshape(tab.evaluate(READ_TINT_SCRIPT), (len(expected_names), 9, 4))[..., :3]
    nearest = np.abs(pixels[:, :, None] - list(legend.values())).sum(axis=3).argmin(axis=2)
    # A row can be less than a pixel from a border.
    matches = np.array(list(legend))[nearest] == np.array(expected_names, str)[:, None]
    assert matches.any(axis=1).all()
    assert matches[:, 4].mean() > 0.85


@pytest.fixture(scope="module")
def one_vs_rest():
    """A model with one net per class, and rows that are partly new to it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    y = np.array(["a", "b", "c"])[
        (X @ [[1, -1, 0], [0, 0, 1]] + rng.random((90, 3))).argmax(axis=1)
    ]
    return PleatClassifier(effort=0).fit(X[:45], y[:45]), X, y


@pytest.fixture
def one_vs_rest_tab(visit, one_vs_rest):
    return visit(explore(*one_vs_rest, routes=False))


def test_tint_is_the_prediction_of_all_nets_together(one_vs_rest, one_vs_rest_tab):
    (clf, X, _), tab = one_vs_rest, one_vs_rest_tab
    points = np.random.default_rng(0).uniform(-2, 2, (2000, 2))
    positive_counts = sum(network.forward(points) > 0 for network in clf.networks_)
    assert {0, 1, 2} <= set(positive_counts)
    answers = tab.evaluate(
        "(points) => [...pleatnet.store.netView.model.predict(Float64Array.from(points)).answers]",
        points.ravel().tolist(),
    )
    assert np.array_equal(clf.classes_[answers], clf.predict(points))
    for index in range(3):
        tab.select_option("#class", index=index)
        assert_tint_matches(tab, clf.predict(X))


def test_tint_shows_the_rows_that_a_keyed_tail_overrules(visit):
    rng = np.random.default_rng(0)
    X = np.indices((8, 8)).reshape(2, -1).T + rng.uniform(0, 0.3, (64, 2))
    y = (X[:, 0] // 3 + (np.arange(64) % 7 == 0)).astype(int) % 3
    clf = PleatClassifier(effort=0, max_width=None).fit(X, y)
    assert (clf.heads_[0].score.answers(X) != y).any()
    tab = visit(explore(clf, X, y, routes=False))
    assert "thin regions widened" in tab.inner_text("#input-note")
    assert_tint_matches(tab, y)


def test_tint_in_play_matches_three_labels(serve, new_tab):
    tab = new_tab()
    tab.route("**/search?*", lambda route: None)
    tab.goto(serve("pinwheel").address)
    tab.wait_for_selector("body[data-ready]:not(.netless, .stale)")
    board = tab.evaluate("pleatnet.editor.board")
    assert_tint_matches(tab, [board["classes"][label] for _, _, label in board["points"]])


def test_every_panel_draws_a_label_with_one_marker(one_vs_rest, one_vs_rest_tab):
    tab = one_vs_rest_tab
    legend = read_legend(tab)
    colours = [f"#{bytes(legend[str(name)]).hex()}" for name in one_vs_rest[0].classes_]
    expected = set(zip(colours, [0, 4, 3], strict=True))  # A circle, a diamond and a triangle.
    for index in range(3):
        tab.select_option("#class", index=index)
        assert read_legend(tab) == legend
        for markers in tab.evaluate(READ_MARKERS_SCRIPT).values():
            label_markers = {tuple(marker) for marker in markers if marker[0] != "#1d2129"}
            assert label_markers == expected


def test_unproven_rows_of_several_nets_are_explained(one_vs_rest, one_vs_rest_tab):
    (clf, X, y), tab = one_vs_rest, one_vs_rest_tab
    assert "every other net says no" in tab.inner_text("#certificate")
    assert "If several nets do, or none" in tab.inner_text("#route-note")
    for row in clf.verify(X, y).unproven[:3]:
        tab.evaluate("(row) => pleatnet.store.set({ row })", row)
        is_positive = [network.forward(X[[row]])[0] > 0 for network in clf.networks_]
        names = tab.locator("#row-verdict div:has-text('nets that say yes') bdi").all_inner_texts()
        assert sorted(names) == clf.classes_[is_positive].tolist()


def test_many_labels_have_distinct_colours_in_numeric_order(visit):
    label_count = 150
    angles = 2 * np.pi * np.arange(label_count) / label_count
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    names = sorted(str(number / 2) for number in range(-3, label_count - 3))
    tab = visit(explore(Network([], (X, np.zeros(label_count))), X, names))
    for _ in ("light", "dark"):
        legend = read_legend(tab)
        assert list(legend) == sorted(names, key=float)
        assert len(set(legend.values())) == label_count
        colours = np.array([legend[name] for name in names[:20]])
        distances = np.linalg.norm(colours[:, None] - colours, axis=2)
        assert distances[np.triu_indices(20, 1)].min() > 30
        tab.click("#theme")
    tab.keyboard.press("End")
    heights = -np.array(tab.evaluate("pleatnet.stage.pixels"))[:, 1]
    assert (np.diff(heights[np.argsort(np.array(names, float))]) >= 0).all()
