"""The page's controls, driven by keyboard and mouse in Chromium."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPClassifier

from pleatnet import PleatClassifier, explore

INJECTION_STRINGS = [
    "</script><script>window.hacked = 1</script>",
    '<img src="x" onerror="window.hacked = 1">',
    "{{ 7 * 7 }} &amp; <!-- \u2028",
]


def get_position(tab):
    return tab.evaluate("pleatnet.store.position")


def read_definitions(tab, selector):
    """Return the terms and values of the definition list at `selector`."""
    names, values = (tab.locator(f"{selector} {part}").all_inner_texts() for part in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


@pytest.fixture(scope="module")
def example2(fitted):
    clf, X, y = fitted("example2")
    return explore(PleatClassifier(**clf.get_params() | {"effort": 0.1}).fit(X, y), X, y)


def test_keyboard_shortcuts_change_step_row_and_route(visit, example2):
    tab = visit(example2)
    presses = ["ArrowRight", "Shift+ArrowRight", "ArrowRight", "ArrowLeft", "End", "]", "[", "Home"]
    for key, expected in zip(presses, [1, 1.5, 2, 1, 3, 3, 2, 0], strict=True):
        tab.keyboard.press(key)
        assert get_position(tab) == expected
    tab.keyboard.press(",")
    assert tab.input_value("#row-id") == "3"
    tab.keyboard.press("Escape")
    assert tab.is_visible("#row-hint")
    tab.keyboard.press("n")
    assert "Pleats" in tab.inner_text(".route[aria-pressed=true]")


def test_url_hash_and_view_stay_synchronized(visit, example2, fitted):
    tab = visit(example2)
    tab.evaluate("location.hash = 'net=2&layer=1&row=3'")
    tab.wait_for_selector("#step-title:text('Bend the line')")
    assert tab.input_value("#row-id") == "3"
    tab.click(".route >> nth=0")
    tab.click(".frame:has-text('Layer 2')")
    tab.wait_for_function("() => location.hash === '#net=1&layer=2&row=3'")
    tab.reload()
    tab.wait_for_selector("body[data-ready]")
    assert (get_position(tab), tab.inner_text("#step-title")) == (2, "Fold the line")

    tab = visit(explore(*fitted("classes")))
    tab.select_option("#class", index=0)
    tab.wait_for_function("() => location.hash === '#class=0&layer=0'")
    tab.evaluate("location.hash = 'class=2'")
    tab.wait_for_function("() => pleatnet.store.classIndex === 2")
    assert tab.input_value("#class") == "2"


def test_shortcuts_work_after_a_click(visit, example2):
    tab = visit(example2)
    tab.click(".route >> nth=1")
    tab.keyboard.press("Space")
    assert tab.inner_text("#play") == "Pause"
    tab.click(".frame:has-text('Output')")
    for expected in (2, 0):
        tab.keyboard.press("Shift+N")
        assert tab.evaluate("pleatnet.store.route") == expected
        assert tab.evaluate("document.activeElement.className") == "frame"


def test_shortcuts_ignore_focus_unless_control_was_reached_with_tab(visit, example2):
    tab = visit(example2, viewport={"width": 1024, "height": 768})
    assert tab.locator("#position").bounding_box()["width"] > 250
    for control in ("#speed", "#position", "#plain", "#row-id", "#layer", "#theme"):
        tab.focus(control)
        if control in ("#row-id", "#layer"):
            tab.keyboard.type("2\n")
            assert tab.evaluate("pleatnet.store.row") == 2
        assert get_position(tab) == (2 if control == "#layer" else 0)
        for key, expected in [("End", 3), ("ArrowLeft", 2), ("Home", 0)]:
            tab.keyboard.press(key)
            assert get_position(tab) == expected
    assert (tab.input_value("#speed"), tab.input_value("#angle")) == ("1", "0")
    tab.focus("#best-angle")
    tab.keyboard.press("Tab")
    tab.keyboard.press("ArrowRight")
    assert (tab.input_value("#angle"), get_position(tab)) == ("1", 0)


def test_playback_stops_at_output_step(visit, example2):
    tab = visit(example2, reduced_motion="no-preference")
    tab.keyboard.press("Space")
    assert tab.inner_text("#play") == "Pause"
    tab.select_option("#speed", "100")
    tab.wait_for_selector("#play:not(.playing)")
    assert get_position(tab) == 3
    assert tab.inner_text("#step-name").lower() == "output"


def test_layer_shows_formula_and_caption(visit, example2):
    tab = visit(example2)
    tab.click(".frame:has-text('Layer 1')")
    assert "".join(tab.inner_text("#affine-formula").split()) == "u₁=x1−0.5u₂=−x1+0.5"
    assert "Folds the line" in tab.inner_text("#caption")
    assert "All 4 rows are proven right" in tab.inner_text("#certificate")
    assert tab.locator("#legend .key").all_inner_texts() == ["label 1", "label 2"]


def test_dial_reproduces_example_2(visit, example2):
    tab = visit(example2)
    assert tab.locator(".route b").all_inner_texts() == ["2", "2", "1"]
    expected = {"angle": "0°", "label changes": "3", "layers, folded": "2", "layers, pleated": "2"}
    assert read_definitions(tab, "#dial-counts") == expected
    # 56° is perpendicular to the line from the second point to the fourth.
    tab.locator("#angle").fill("56")
    expected = {"angle": "56°", "label changes": "2", "layers, folded": "1", "layers, pleated": "1"}
    assert read_definitions(tab, "#dial-counts") == expected
    tab.locator("#angle").fill("90")
    assert tab.is_visible("#merged")


def test_clicking_a_point_selects_its_row(visit, fitted):
    clf, X, y = fitted("example2")
    tab = visit(explore(clf, X, y, routes=False, lines=[12, 13, 15, 16]))
    x, top = tab.evaluate("pleatnet.stage.pixels[2]")
    tab.click("#stage", position={"x": x, "y": top})
    assert tab.input_value("#row-id") == "15"
    assert read_definitions(tab, "#row-values") == {"x1": "−2", "x2": "−1"}
    step_texts = tab.locator(".stop span:last-child").all_inner_texts()
    displayed_values = [[float(value) for value in text.split(";")] for text in step_texts[:-1]]
    assert displayed_values == [values[2].tolist() for values in clf.network_.trace(X)]


def test_deep_net_reports_sample_size_and_has_score_overview(visit, fitted):
    clf, X, y = fitted("deep")
    tab = visit(explore(clf, X, y))
    assert "8,000 rows, 1 column. 3,000 are drawn: a sample" in tab.inner_text("#extent")
    missing_row_id = min(set(range(8000)) - set(tab.evaluate("pleatnet.store.data.ids")))
    tab.fill("#row-id", str(missing_row_id))
    tab.keyboard.press("Enter")
    assert f"include=[{missing_row_id}]" in tab.inner_text("#row-absent")
    tab.wait_for_function(f"() => location.hash.endsWith('row={missing_row_id}')")
    tab.reload()
    tab.wait_for_selector(f"#row-absent:has-text('without row {missing_row_id}')")
    assert tab.is_hidden("#row-details")
    assert read_definitions(tab, "#sizes")["layers"] == f"{clf.network_.depth:,}"
    tab.click("#score-overview")
    low, high = clf.heads_[0].steps.spans[int(get_position(tab)) - 1]
    scores = clf.heads_[0].score.forward(X)
    assert abs((low + high) / 2 - (scores.min() + scores.max()) / 2) < 0.05 * np.ptp(scores)


def test_class_menu_selects_the_net_of_each_class(visit, fitted):
    clf, X, y = fitted("classes")
    tab = visit(explore(clf, X, y))
    for index, network in enumerate(clf.networks_):
        tab.select_option("#class", index=index)
        assert f"on show has {network.depth} layer" in tab.inner_text("#route-note")
        assert read_definitions(tab, "#sizes")["neurons in all"] == str(
            sum(n.size for n in clf.networks_)
        )
        assert tab.locator("#legend .key").all_inner_texts() == ["0", "1", "2", "the rest"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_beside_adds_a_route_for_a_trained_net(visit, fitted):
    clf, X, y = fitted("front")
    mlp = MLPClassifier((5,), max_iter=20, random_state=0).fit(X, y)
    tab = visit(explore(clf, X, y, routes=False, beside={"Trained": mlp}))
    tab.click(".route:has-text('Trained')")
    assert f"{np.sum(mlp.predict(X) != y)} rows wrong" in tab.inner_text(".route >> nth=1")
    tab.keyboard.press("ArrowRight")
    assert "a projection of 5 neurons" in tab.inner_text("#caption")
    assert tab.is_hidden("#score-card")


def test_markup_in_names_and_labels_is_escaped(visit, fitted):
    X = pd.DataFrame(fitted("separable")[1], columns=INJECTION_STRINGS)
    y = np.array(INJECTION_STRINGS)[np.digitize(X.iloc[:, 0], [-0.5, 0.5])]
    clf = PleatClassifier(effort=0).fit(X, y)
    tab = visit(explore(clf, X, y, title=INJECTION_STRINGS[0], beside={INJECTION_STRINGS[1]: clf}))
    for key in (".", "End"):
        tab.keyboard.press(key)
    for selector in ("#row-values dt", "#weights bdi", "#class option"):
        assert sorted(tab.locator(selector).all_text_contents()) == sorted(INJECTION_STRINGS)
    assert tab.text_content("h1") == INJECTION_STRINGS[0]
    assert tab.text_content(".route strong >> nth=1") == INJECTION_STRINGS[1]
    assert tab.locator("img").count() == 0
    assert tab.evaluate("window.hacked") is None


@pytest.mark.parametrize("case", ["pleat", "paired"])
def test_narrow_viewport_has_no_horizontal_overflow(visit, fitted, case):
    clf, X, y = fitted(case)
    names = ["a very long name " * 12] * X.shape[1]
    page = explore(clf, X, y, routes=False, beside={names[0]: clf}, feature_names=names)
    tab = visit(page, viewport={"width": 340, "height": 700})
    for key in (".", "ArrowRight"):
        tab.keyboard.press(key)
    assert tab.evaluate("document.documentElement.scrollWidth") == 340


def test_theme_defaults_to_system_preference_and_toggles(visit, example2):
    tab = visit(example2, color_scheme="dark")
    dark = tab.evaluate("pleatnet.stage.colours.card")
    tab.click("#theme")
    assert (dark, tab.evaluate("pleatnet.stage.colours.card")) == ("#1a1e26", "#ffffff")
    tab.reload()
    tab.wait_for_selector("body[data-ready]")
    assert tab.evaluate("pleatnet.stage.colours.card") == "#ffffff"


def test_clicked_slider_keeps_the_arrow_keys(visit, example2):
    tab = visit(example2)
    tab.click("#angle")
    angle = int(tab.input_value("#angle"))
    tab.keyboard.press("ArrowRight")
    assert (tab.evaluate("pleatnet.store.angle"), get_position(tab)) == (angle + 1, 0)
    tab.click("#position", position={"x": 1, "y": 5})
    tab.keyboard.press("ArrowRight")
    assert tab.input_value("#position") == "1"


def test_two_pages_in_one_notebook_are_independent(visit, example2):
    tab = visit("<!doctype html><meta charset=utf-8>" + 2 * example2._repr_html_(), ready="iframe")
    first, second = (tab.frame_locator(f"iframe >> nth={index}") for index in range(2))
    for frame in (first, second):
        frame.locator("body[data-ready]").wait_for()
    first.locator("#next").click()
    assert first.locator("#step-title").inner_text() == "Fold the line"
    assert second.locator("#step-title").inner_text() == "The rows as given"
