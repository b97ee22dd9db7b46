"""The play page in Chromium, with mouse, keyboard and touch input."""

import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import pandas as pd
import pytest

from pleatnet import load
from pleatnet.explorer.play import create_table_board
from pleatnet.tables import labelled

PHONE_OPTIONS = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
IS_UP_TO_DATE_SCRIPT = (
    "() => pleatnet.client.builtBoard === pleatnet.editor.board && !pleatnet.store.stale"
)


@pytest.fixture
def play(serve, new_tab):
    def play(server=None, **options):
        tab = new_tab(**options)
        tab.goto(getattr(server or serve(), "address", server))
        tab.wait_for_selector("body[data-ready]:not(.netless)")
        return tab

    return play


def get_points(tab):
    return tab.evaluate("pleatnet.editor.points")


def wait_for_built_rows(tab):
    """Wait for the nets, and return the rows that they were built on."""
    tab.wait_for_function(IS_UP_TO_DATE_SCRIPT)
    values, codes = tab.evaluate("[pleatnet.store.data.values, pleatnet.store.data.codes]")
    return [list(row) for row in zip(values[::2], values[1::2], codes, strict=True)]


def locate_point(tab, row=None):
    """Return the viewport pixel of point `row`, or of the canvas centre if `row` is None."""
    tab.locator("#input").scroll_into_view_if_needed()
    box = tab.locator("#input").bounding_box()
    x, y = tab.evaluate(
        "(row) => pleatnet.canvas.pixels[row] ?? pleatnet.canvas.toPixel([0.5, 0.5])", row
    )
    return box["x"] + x, box["y"] + y


def drag_mouse(tab, start, end):
    tab.mouse.move(*start)
    tab.mouse.down()
    tab.mouse.move(*end, steps=3)
    tab.mouse.up()


def click_menu_item(tab, menu, value):
    tab.click(f"{menu} summary")
    tab.click(f"{menu} [value={value}]")


def download_file(tab, kind, path):
    with tab.expect_download() as download_info:
        click_menu_item(tab, "#download", kind)
    download_info.value.save_as(path)
    return path


def test_every_edit_rebuilds_the_nets_and_can_be_undone(play):
    tab = play()
    history = [wait_for_built_rows(tab)]

    def record_edit():
        history.append(wait_for_built_rows(tab))
        assert history[-1] == get_points(tab) != history[-2]
        return history[-1]

    tab.mouse.click(*locate_point(tab))
    assert record_edit()[4] == pytest.approx([0, 0, 1], abs=0.03)
    x, y = locate_point(tab, 4)
    drag_mouse(tab, (x, y), (x + 40, y - 30))
    assert min(record_edit()[4][:2]) > 0.1
    tab.click("[data-tool=relabel]")
    tab.mouse.click(*locate_point(tab, 4))
    assert record_edit()[4][2] == 0
    tab.click("#flip")
    assert sum(a != b for a, b in zip(record_edit(), history[-2], strict=True)) == 1
    tab.click("[data-tool=remove]")
    tab.mouse.click(*locate_point(tab, 4))
    assert len(record_edit()) == 4
    click_menu_item(tab, "#shape", "xor")
    tab.wait_for_function("() => pleatnet.editor.points.length > 4")
    record_edit()
    for earlier in reversed(history[:-1]):
        tab.keyboard.press("Control+z")
        assert get_points(tab) == earlier
    assert tab.is_disabled("#undo")


def test_touch_adds_and_drags_points_and_scrolls_elsewhere(play):
    tab = play(**PHONE_OPTIONS)
    tab.touchscreen.tap(*locate_point(tab))
    assert len(wait_for_built_rows(tab)) == 5
    (x, y), scroll_y = locate_point(tab, 4), tab.evaluate("scrollY")
    touch = tab.context.new_cdp_session(tab)
    for event_type, y_offset in [("touchStart", 0), ("touchMove", 30), ("touchMove", 60)]:
        touch_point = {"x": x, "y": y - y_offset}
        touch.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [touch_point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    tab.wait_for_function("() => pleatnet.editor.points[4][1] > 0.4")
    assert len(wait_for_built_rows(tab)) == 5
    assert tab.evaluate("[scrollY, document.documentElement.scrollWidth]") == [scroll_y, 360]

    for event_type, y_offset in [("touchStart", 0), ("touchMove", 40), ("touchMove", 90)]:
        touch_point = {"x": x, "y": y + 70 - y_offset}
        touch.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [touch_point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    tab.wait_for_function(f"() => scrollY > {scroll_y}")
    assert len(get_points(tab)) == 5


def test_dial_and_settings_trigger_rebuilds(play):
    tab = play()
    for angle, layers in [("0", "2"), ("56", "1")]:
        tab.locator("#angle").fill(angle)
        tab.wait_for_selector(f"#route-note:has-text('your angle, {angle}°')")
        assert tab.inner_text(".route[aria-pressed=true] b") == layers
    click_menu_item(tab, "#shape", "moons")
    tab.select_option("#tolerance", "0.1")
    tab.wait_for_selector(".route[aria-pressed=true]:has-text('rows wrong')")
    assert 1 < tab.evaluate("pleatnet.store.netView.groups.wrong.count") <= 10
    cards = tab.locator(".route b").all_inner_texts()
    assert tab.locator("#dial-counts dd").all_inner_texts()[2:] == cards[:2]


def test_panels_are_marked_stale_while_request_is_pending(serve, new_tab):
    tab, pending_routes = new_tab(**PHONE_OPTIONS), []
    tab.route("**/nets?*", lambda route: pending_routes.append(route))
    with tab.expect_request("**/nets?*"):
        tab.goto(serve().address)
    before = tab.locator("#input").bounding_box()
    pending_routes.pop().continue_()
    tab.wait_for_selector(".route:has-text('every row right')")
    assert tab.locator("#input").bounding_box() == before
    tab.click("#flip")
    tab.wait_for_function("() => getComputedStyle(document.getElementById('routes')).opacity < 0.5")
    assert "out of date" in tab.inner_text("#routes")
    assert "right" not in tab.inner_text("#routes") + tab.inner_text("#certificate")


def test_dial_updates_when_no_net_is_built(play):
    tab = play()
    tab.route("**/search?*", lambda route: None)
    tab.select_option("#radius-share", "0.2")
    click_menu_item(tab, "#shape", "spirals")
    tab.wait_for_selector("body.netless:not(.stale)")
    assert len(wait_for_built_rows(tab)) == 100
    assert tab.locator("#dial-counts dd").all_inner_texts()[2:] == ["none", "none"]
    assert tab.inner_text("#status").count("Neurons in a layer") == 1
    assert tab.is_hidden("#certificate")


def test_keyboard_edits_points_and_undo_cancels_drag(play):
    tab = play()
    start = get_points(tab)
    tab.focus("#shape summary")
    for key in ("ArrowDown", "+", "d", "w", "w", "r"):
        tab.keyboard.press(key)
    *others, (x, y, label) = wait_for_built_rows(tab)
    assert (others, label) == (start, 0)
    assert min(x, y) > 0.1
    tab.keyboard.press("Delete")
    x, y = locate_point(tab)
    tab.mouse.move(x, y)
    tab.mouse.down()
    tab.mouse.move(x + 30, y, steps=2)
    tab.keyboard.press("Control+z")
    tab.mouse.move(x + 60, y, steps=2)
    tab.mouse.up()
    assert wait_for_built_rows(tab) == start


def test_state_persists_across_restart_and_drag_preserves_outlier_coordinate(play, serve):
    frame = pd.DataFrame({"a": [*range(8), 500], "b": [0, 5, 1, 4] * 2 + [3], "c": [*"xyxyxyxyx"]})
    server = serve(create_table_board(labelled(frame, "c"), "mine.csv"))
    tab = play(server)
    x, y = locate_point(tab, 8)
    drag_mouse(tab, (x, y), (x - 3, y - 50))
    tab.select_option("#tolerance", "0.2")
    tab.locator("#angle").fill("70")
    edited = wait_for_built_rows(tab)
    assert (edited[8][0], edited[8][1] > 3.3) == (500, True)
    server.stop()
    serve("moons", server.port)
    tab.reload()
    tab.wait_for_selector("#route-note:has-text('your angle, 70°')")
    assert (wait_for_built_rows(tab), tab.input_value("#tolerance")) == (edited, "0.2")


def test_three_labels_get_one_net_at_any_width(play, serve):
    frame = pd.DataFrame({"a": [0, 1, 2, 0, 1, 2], "b": [0, 0, 0, 1, 2, 1], "c": [*"xyzxyz"]})
    tab = play(serve(create_table_board(labelled(frame, "c"), "three.csv")))
    assert tab.is_visible("#class-menu")
    tab.select_option("#width", "")
    tab.click(".route >> nth=2")
    tab.wait_for_function("() => pleatnet.store.netView.answers.length === 3")
    assert "All 6 rows are proven right" in tab.inner_text("#certificate")


def test_superseded_response_is_discarded(play):
    tab, pending_routes = play(), []
    tab.route("**/nets?*", lambda route: pending_routes.append(route), times=1)
    with tab.expect_request("**/nets?*"):
        tab.mouse.click(*locate_point(tab))
    x, y = locate_point(tab)
    tab.mouse.click(x + 50, y + 20)
    assert len(wait_for_built_rows(tab)) == 6
    with tab.expect_request_finished(lambda request: request is pending_routes[0].request):
        pending_routes[0].continue_()
    tab.wait_for_function("() => pleatnet.store.data.routes[2].nets")
    assert len(wait_for_built_rows(tab)) == 6


@pytest.mark.filterwarnings("ignore::pleatnet.errors.ConflictWarning")
def test_errors_are_reported_and_points_are_preserved(play, serve, tmp_path):
    server = serve()
    tab = play(server)
    click_menu_item(tab, "#shape", "empty")
    tab.mouse.click(*locate_point(tab))
    tab.wait_for_selector("#status:has-text('No point is “A”')")
    tab.click("[data-tool='0']")
    tab.mouse.click(*locate_point(tab))
    tab.wait_for_selector("#status:has-text('different labels coincide')")

    server.stop()
    x, y = locate_point(tab)
    tab.mouse.click(x + 50, y)
    tab.wait_for_selector("#status:has-text('The server has stopped')")
    expected_points = get_points(tab)
    saved = pd.read_csv(download_file(tab, "points", tmp_path / "points.csv"))
    assert saved.to_numpy().tolist() == [[x, y, "AB"[code]] for x, y, code in expected_points]
    serve(port=server.port)
    tab.click("#retry")
    assert wait_for_built_rows(tab) == expected_points
    tab.reload()
    tab.wait_for_selector("body[data-ready]:not(.netless)")
    assert wait_for_built_rows(tab) == expected_points


def test_play_command_serves_table_and_downloads(play, visit, tmp_path):
    table = tmp_path / "points.csv"
    table.write_text('=a,"b, <i>",kind\n1,1,@in\n-1,1,out\n-2,-1,@in\n2,-1,out\n', encoding="utf-8")
    command = [sys.executable, "-m", "pleatnet", "play", table, "--no-browser", "--port", "0"]
    # A background process inherits SIG_IGN for SIGINT.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    ) as process:
        try:
            tab = play(process.stdout.readline().split()[2])
            assert tab.inner_text("[data-tool='0']").split() == ["Add", "@in"]
            written = download_file(tab, "points", tmp_path / "saved.csv").read_text(
                encoding="utf-8"
            )
            assert written.startswith("'=a,\"b, <i>\",kind\n1,1,'@in\n")
            model = load(download_file(tab, "model", tmp_path / "model.json"))
            assert model.predict(pd.read_csv(table)).tolist() == ["@in", "out"] * 2
            verify = [*command[:3], "verify", tmp_path / "model.json", tmp_path / "saved.csv"]
            assert subprocess.run(verify, check=False).returncode == 0
            page = download_file(tab, "page", tmp_path / "page.html").read_text(encoding="utf-8")
        finally:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            process.kill()
    assert process.returncode == 0
    assert "All 4 rows are proven right" in visit(page).inner_text("#certificate")


def test_selection_follows_its_point_and_double_click_adds_one(play):
    tab = play()
    tab.mouse.dblclick(*locate_point(tab))
    assert len(wait_for_built_rows(tab)) == 5
    get_selected_point = partial(tab.evaluate, "pleatnet.editor.points[pleatnet.store.selectedRow]")
    tab.evaluate("pleatnet.store.set({ row: 2 })")
    expected = get_points(tab)[2]
    tab.click("[data-tool=remove]")
    tab.mouse.click(*locate_point(tab, 0))
    assert (len(get_points(tab)), get_selected_point()) == (4, expected)
    tab.click("#undo")
    assert get_selected_point() == expected
    tab.mouse.click(*locate_point(tab, 2))
    assert tab.evaluate("pleatnet.store.selectedRow") is None


def test_menus_fit_a_phone_and_a_new_shape_resets_the_dial(play):
    tab = play(viewport={"width": 390, "height": 844})
    tab.route("**/search?*", lambda route: None)
    for menu in ("#shape", "#download"):
        tab.click(f"{menu} summary")
        box = tab.locator(f"{menu} > div").bounding_box()
        assert 0 <= box["x"] <= 390 - box["width"]
        tab.keyboard.press("Escape")
        assert tab.is_hidden(f"{menu} > div")
    tab.locator("#angle").fill("70")
    tab.wait_for_selector("#route-note:has-text('your angle')")
    click_menu_item(tab, "#shape", "example1")
    tab.wait_for_selector("#route-note:has-text('the best angle')")
    assert tab.inner_text(".route.unbuilt").split()[-1] == "Searching…"


def test_numeric_labels_are_listed_and_cycled_by_value(play, serve):
    frame = pd.DataFrame({"a": [0, 1, 2], "b": [0, 2, 1], "c": [1, 2, 10]})
    tab = play(serve(create_table_board(labelled(frame, "c"), "numbers.csv")))
    for selector in ("#tools bdi", "#class option"):
        assert tab.locator(selector).all_text_contents() == ["1", "2", "10"]
    for key in ".r":
        tab.keyboard.press(key)
    assert tab.evaluate("pleatnet.editor.board.classes[pleatnet.editor.points[0][2]]") == "2"
