"""The page and play in stock Firefox and WebKitGTK, which Playwright cannot drive."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from pleatnet import explore

FIREFOX_PREFERENCES = {
    "ui.prefersReducedMotion": 1,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
}
END, HOME, LEFT, ENTER = "\ue010", "\ue011", "\ue012", "\ue007"
RECORD_ERRORS_SCRIPT = "addEventListener('error', ({ message }) => (window.thrown = message))"


class Tab:
    """Browser actions, built on a subclass's `navigate`, `run_script` and `perform_actions`."""

    def goto(self, url):
        self.navigate("about:blank")
        self.navigate(url)
        self.run_script(RECORD_ERRORS_SCRIPT)
        self.wait_until("document.body.dataset.ready")

    def evaluate_expression(self, expression):
        """Return the JSON value of a JavaScript `expression`. Fail if the page has thrown."""
        script = f"JSON.stringify([({expression}) ?? null, window.thrown])"
        value, thrown = json.loads(self.run_script(script))
        assert not thrown
        return value

    def wait_until(self, expression):
        for _ in range(1200):
            if self.evaluate_expression(f"Boolean({expression})"):
                return
            time.sleep(0.1)
        pytest.fail(f"Timed out after 1200 polls waiting for expression={expression!r}")

    def wait_for_text(self, element_id, text):
        self.wait_until(f"document.getElementById({element_id!r}).textContent.includes({text!r})")

    def click(self, selector):
        self.evaluate_expression(
            f"document.querySelector({selector!r}).scrollIntoView({{ block: 'center' }})"
        )
        box = self.evaluate_expression(
            f"document.querySelector({selector!r}).getBoundingClientRect()"
        )
        centre = {"x": round(box["x"] + box["width"] / 2), "y": round(box["y"] + box["height"] / 2)}
        presses = [{"type": event_type, "button": 0} for event_type in ("pointerDown", "pointerUp")]
        actions = [{"type": "pointerMove", **centre}, *presses]
        self.perform_actions([{"type": "pointer", "id": "mouse", "actions": actions}])

    def press_keys(self, keys):
        actions = [
            {"type": event_type, "value": key}
            for key in keys
            for event_type in ("keyDown", "keyUp")
        ]
        self.perform_actions([{"type": "key", "id": "keys", "actions": actions}])


class Firefox(Tab):
    """A Firefox tab, driven over WebDriver BiDi."""

    def __init__(self, connection):
        self.connection = connection
        self.send_command("session.new", capabilities={})
        self.context = self.send_command("browsingContext.create", type="tab")["context"]
        viewport = {"width": 1024, "height": 768}
        self.send_command("browsingContext.setViewport", context=self.context, viewport=viewport)

    def send_command(self, method, **params):
        self.connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        response = json.loads(self.connection.recv())
        assert response["type"] == "success", response
        return response["result"]

    def navigate(self, url):
        self.send_command(
            "browsingContext.navigate", context=self.context, url=url, wait="complete"
        )

    def run_script(self, script):
        target = {"context": self.context}
        response = self.send_command(
            "script.evaluate", target=target, expression=script, awaitPromise=False
        )
        assert response["type"] == "success", response
        return response["result"].get("value")

    def perform_actions(self, actions):
        self.send_command("input.performActions", context=self.context, actions=actions)


class WebKit(Tab):
    """A WebKitGTK tab, driven over classic WebDriver."""

    def __init__(self, port):
        self.address = f"http://127.0.0.1:{port}/session"
        self.address += "/" + self.send_command("", capabilities={})["sessionId"]

    def send_command(self, path, **body):
        opener = build_opener(ProxyHandler({}))
        with opener.open(self.address + path, json.dumps(body).encode(), 120) as response:
            return json.load(response)["value"]

    def navigate(self, url):
        self.send_command("/url", url=url)

    def run_script(self, script):
        return self.send_command("/execute/sync", script=f"return {script}", args=[])

    def perform_actions(self, actions):
        self.send_command("/actions", actions=actions)


@contextmanager
def launch_webkit(program, directory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program("xvfb-run"), "-a", program("WebKitWebDriver"), f"--port={port}"]
    directory_variables = dict.fromkeys(
        ["XDG_CACHE_HOME", "XDG_DATA_HOME", "TMPDIR"], str(directory)
    )
    with subprocess.Popen(
        command, env=os.environ | directory_variables, start_new_session=True
    ) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                assert process.poll() is None, "WebKit's driver did not start"
                time.sleep(0.2)
            yield WebKit(port)
        finally:
            os.killpg(process.pid, signal.SIGTERM)  # Also ends Xvfb and the browser.


@contextmanager
def launch_firefox(program, profile):
    if not os.environ.get("CI"):
        pytest.importorskip("websocket")
    from websocket import create_connection

    settings = [
        f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in FIREFOX_PREFERENCES.items()
    ]
    (profile / "user.js").write_text("\n".join(settings))
    options = ["--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
    with subprocess.Popen([program("firefox-esr", "firefox"), *options]) as process:
        try:
            server_file = profile / "WebDriverBiDiServer.json"
            while not (server_file.exists() and server_file.stat().st_size):
                assert process.poll() is None, "Firefox did not start"
                time.sleep(0.2)
            url = f"ws://127.0.0.1:{json.loads(server_file.read_text())['ws_port']}/session"
            connection = create_connection(url, timeout=120, suppress_origin=True)
            yield Firefox(connection)
            connection.close()
        finally:
            process.terminate()


@pytest.fixture(scope="module", params=[launch_firefox, launch_webkit])
def tab(request, program, tmp_path_factory):
    with request.param(program, tmp_path_factory.mktemp("browser")) as tab:
        yield tab


def test_page_navigation_and_playback(tab, fitted, tmp_path):
    clf, X, y = fitted("pleat")
    explore(clf, X, y, routes=False, beside={"Other": fitted("paper")[0]}).save(tmp_path / "p.html")
    tab.goto((tmp_path / "p.html").as_uri())
    tab.click(".frame:nth-child(2)")
    tab.wait_until("location.hash === '#net=1&layer=1'")
    drawn = tab.evaluate_expression("[...pleatnet.store.scene.values]")
    np.testing.assert_allclose(drawn, next(clf.network_.trace(X)).ravel(), atol=1e-12)
    tab.click(".route:nth-child(2)")
    tab.press_keys(" ")
    tab.wait_for_text("play", "Pause")
    tab.press_keys(END)
    tab.wait_for_text("step-title", "One straight cut")
    assert (
        tab.evaluate_expression("document.querySelector('.route:nth-child(2)').ariaPressed")
        == "true"
    )


@pytest.mark.parametrize("case", ["paired", "float32", "keyed", "lookup"])
def test_activations_and_predictions_match_network(tab, fitted, tmp_path, case):
    clf, X, y = fitted(case)
    explore(clf, X, y, routes=False).save(tmp_path / "p.html")
    tab.goto((tmp_path / "p.html").as_uri() + "#layer=2")
    drawn = tab.evaluate_expression("[...pleatnet.store.scene.values]")
    np.testing.assert_allclose(drawn, list(clf.network_.trace(X))[1].ravel(), 1e-3, 1e-3)
    tab.press_keys(END)
    tab.wait_for_text("step-name", "Output")
    predict_script = "({ net, trace }) => [...net.predictClasses(trace.getActivations(0))]"
    answers = tab.evaluate_expression(f"({predict_script})(pleatnet.store.netView)")
    assert answers == clf.encode_labels(y).tolist()


def test_shortcuts_work_after_clicking_any_control(tab, fitted, tmp_path):
    explore(*fitted("example2"), routes=False).save(tmp_path / "p.html")
    tab.goto((tmp_path / "p.html").as_uri())
    for control in ("#position", "#plain", "#theme", "#row-id"):
        tab.click(control)
        if control == "#row-id":
            tab.press_keys("2" + ENTER)
        for key, position in [(END, 3), (LEFT, 2), (HOME, 0)]:
            tab.press_keys(key)
            tab.wait_until(f"pleatnet.store.position === {position}")
    assert tab.evaluate_expression("pleatnet.store.row") == 2


def test_play_edits_persist_across_reload_and_undo(tab, serve):
    tab.goto(address := serve().address)
    tab.wait_for_text("certificate", "All 4 rows are proven right")
    tab.click("#input")
    tab.wait_for_text("certificate", "All 5 rows are proven right")
    tab.press_keys("+ddw")
    tab.wait_for_text("certificate", "All 6 rows are proven right")
    tab.goto(address)
    tab.wait_for_text("certificate", "All 6 rows are proven right")
    tab.click("#shape summary")
    tab.click("#shape [value=empty]")
    tab.wait_for_text("status", "no points yet")
    tab.click("#undo")
    tab.wait_for_text("certificate", "All 6 rows are proven right")
