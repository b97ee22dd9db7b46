"""The page's text: formulas, captions, row details and the certificate."""

import pandas as pd
import pytest
from page_fixtures import read_payload
from sklearn.pipeline import make_pipeline

from pleatnet import PleatClassifier, TableEncoder, explore
from pleatnet.demos import load_demo

PHONE_OPTIONS = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
# From the paper: each layer's formulas, and each point's values after each layer.
PAPER_VALUES = {
    "example1": (["u₁=−0.5x−0.5yu₂=0.5x+0.5y"], [[[0, 1]], [[0, 0]], [[1, 0]], [[0, 0]]]),
    "example2": (
        ["u₁=x−0.5u₂=−x+0.5", "u₁=−h₁−h₂+1.5u₂=h₁+h₂−1.5"],
        [[[0.5, 0], [1, 0]], [[0, 1.5], [0, 0]], [[0, 2.5], [0, 1]], [[1.5, 0], [0, 0]]],
    ),
}


def read_definitions(tab, selector):
    """Return the terms and values of the definition list at `selector`."""
    names, values = (tab.locator(f"{selector} {part}").all_inner_texts() for part in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


@pytest.mark.parametrize("name", PAPER_VALUES)
def test_paper_examples_show_published_values(visit, name):
    demo, (formulas, values) = load_demo(name), PAPER_VALUES[name]
    tab = visit(explore(demo.fit(), demo.X, demo.y, routes=False, feature_names=demo.columns))
    for formula in formulas:
        tab.keyboard.press("ArrowRight")
        assert "".join(tab.inner_text("#affine-formula").split()) == formula
    for expected in values:
        tab.keyboard.press(".")
        step_texts = tab.locator(".stop span:last-child").all_inner_texts()[:-1]
        assert [[float(value) for value in text.split(";")] for text in step_texts] == expected


def test_page_states_task_and_defines_caption_terms(visit, fitted):
    tab = visit(explore(*fitted("pleat"), routes=False, feature_names=["mass", "span"]))
    assert "tells upper moon from lower moon by mass and span" in tab.inner_text("#task")
    tab.evaluate("pleatnet.player.jumpTo(2)")
    assert {"zigzag", "band"} <= set(tab.locator("#meanings dfn").all_text_contents())
    highlighted_count = tab.evaluate("pleatnet.store.scene.highlightedRows.size")
    assert f"the {highlighted_count} row" in tab.inner_text("#caption")


def test_pipeline_rows_show_original_cells(visit):
    frame = pd.DataFrame(
        {
            "age": [31, None, 28, 40, 22, 57],
            "year": [2012, 2015, 2012, 2019, 2015, 2019],
            "seen": ["2020-01-01", "2019-01-02", "2020-01-01", "2021-05-06"] + ["2020-03-04"] * 2,
            "town": ["Oslo", "Bern", "Oslo", "Bern", "Oslo", "Oslo"],
        }
    )
    y = list("aabbab")
    model = make_pipeline(TableEncoder(), PleatClassifier(effort=0)).fit(frame, y)
    tab = visit(explore(model, frame.assign(secret="private"), y))
    tab.fill("#row-id", "1")
    tab.keyboard.press("Enter")
    cells = read_definitions(tab, "#row-values")
    assert list(cells) == list(frame)
    assert cells["age"] == "blank → 31; 1 for “age is missing”"
    assert cells["year"] == "2015"
    assert cells["seen"].startswith("2019-01-02 → −364 (date, as days since 2020-01-01")
    assert cells["town"] == "Bern → 1 for “town=Bern”"


@pytest.mark.parametrize("case", ["classes", "outputs"])
def test_misclassified_rows_are_navigable_and_show_predicted_class(visit, fitted, case):
    model, X, _ = fitted(case)
    predicted = model.predict(X) if case == "classes" else model.forward(X).argmax(axis=1)
    y = predicted.copy()
    y[[7, 60]] = (y[[7, 60]] + 1) % 3
    tab = visit(explore(model, X, y))
    assert f"{len(X) - 2} of these {len(X)} rows are proven" in tab.inner_text("#certificate")
    for row in (7, 60, 7):
        tab.click("#wrong button:last-child")
        assert tab.input_value("#row-id") == str(row)
        assert read_definitions(tab, "#row-verdict")["model says"] == str(predicted[row])


def test_formula_dialog_shows_full_precision(visit, fitted):
    clf, X, y = fitted("paired")
    tab = visit(explore(clf, X, y))
    tab.keyboard.press("ArrowRight")
    assert "≈" in tab.inner_text("#affine-formula")
    tab.click("#in-full")
    W, b = clf.network_.layers[0]
    assert all(repr(abs(float(n))) in tab.inner_text("#full-formula") for n in [*W.flat, *b])


def test_long_tail_keeps_span_visible_and_marks_only_current_thumbnail(visit, fitted):
    clf, X, y = fitted("paired")
    tab = visit(explore(clf, X, y))
    for step in (1, 2, 9, 30):
        tab.evaluate("(step) => pleatnet.player.jumpTo(step)", step)
        low, high = tab.evaluate("[pleatnet.score.xAxis.low, pleatnet.score.xAxis.high]")
        start, end = clf.heads_[0].steps.spans[step - 1]
        assert low <= start <= end <= high
        assert tab.locator(".frame[aria-current]").all_inner_texts() in ([], [f"Layer {step}"])


def test_certificate_text_for_a_single_row(visit, fitted):
    clf, X, y = fitted("pleat")
    tab = visit(explore(clf, X[:1], y[:1]))
    assert "1 row is proven right" in tab.inner_text("#certificate")


def test_phone_layout_keeps_stage_visible_and_dial_accepts_touch(visit, fitted):
    tab = visit(explore(*fitted("pleat"), routes=False), **PHONE_OPTIONS)
    tab.tap("#start")
    for selector in ("#stage", "#play", "#caption"):
        box = tab.locator(selector).bounding_box()
        assert -1 <= box["y"] <= 641 - box["height"]
    tab.evaluate("document.getElementById('strip').scrollIntoView()")
    tab.tap(".frame:has-text('Output')")
    stage = tab.locator("#stage").bounding_box()
    assert -1 <= stage["y"] <= 641 - stage["height"]

    tab.locator("#dial").scroll_into_view_if_needed()
    dial, scroll_y = tab.locator("#dial").bounding_box(), tab.evaluate("scrollY")
    touch = tab.context.new_cdp_session(tab)
    for event_type, y_fraction in [("touchStart", 0.9), ("touchMove", 0.5), ("touchMove", 0.1)]:
        touch_point = {
            "x": dial["x"] + 0.9 * dial["width"],
            "y": dial["y"] + y_fraction * dial["height"],
        }
        touch.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [touch_point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    tab.wait_for_function("() => Math.abs(pleatnet.store.angle - 45) < 3")
    assert tab.evaluate("scrollY") == scroll_y


def test_cards_state_one_lower_bound_for_the_same_rows(visit, fitted):
    page = explore(*fitted("front"))
    bounds = [route["lowerBound"]["size"] for route in read_payload(page)["routes"]]
    assert min(bounds) < max(bounds)
    tab = visit(page)
    for index, route in enumerate(read_payload(page)["routes"]):
        tab.click(f".route >> nth={index}")
        expected = "the smallest." if route["size"] == max(bounds) else f"than {max(bounds)}."
        assert expected in tab.inner_text("#least")


def test_ticks_of_an_axis_share_a_notation(visit, fitted):
    tab = visit(explore(*fitted("example2"), routes=False))
    script = """(tickValues) => {
      const { stage, store } = pleatnet;
      const texts = [];
      stage.drawText = (text) => texts.push(text);
      stage.drawTicks(0, store.scene.postReluAxes[0], { tickValues });
      return texts;
    }"""
    assert tab.evaluate(script, [0, 5e-4, 1e-3]) == ["0", "0.0005", "0.001"]
    assert tab.evaluate(script, [5e-5, 1e-3]) == ["5×10⁻⁵", "10⁻³"]
    assert tab.evaluate(script, [5e4, 1e5]) == ["5×10⁴", "10⁵"]


def test_followed_row_outside_the_score_window_has_a_cue(visit, fitted):
    tab = visit(explore(*fitted("paired")))
    script = """() => {
      const { score, store, player } = pleatnet;
      player.jumpTo(30);
      let cue;
      score.drawText = (text) => text.includes("is out of view") && (cue = text);
      return store.netView.head.scores.slice(0, 60).map((value, row) => {
        cue = "";
        store.set({ row });
        return [score.xAxis.toFraction(value), cue];
      });
    }"""
    fractions, cues = zip(*tab.evaluate(script), strict=True)
    assert any(cues)
    assert ["←" in cue for cue in cues] == [fraction < 0 for fraction in fractions]
    assert ["→" in cue for cue in cues] == [fraction > 1 for fraction in fractions]


def test_unbuilt_card_shows_its_reason_on_a_phone(visit, fitted, monkeypatch):
    monkeypatch.setattr("pleatnet.explorer.routes._MAX_PAPER_WORK", 100)
    tab = visit(explore(*fitted("front")), **PHONE_OPTIONS)
    assert "It would need at least" in tab.inner_text(".route.unbuilt")
