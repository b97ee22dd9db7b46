"""What the tests of the page, play and the figures share: browsers, a server and fitted nets."""

import base64
import functools
import itertools
import json
import os
import re
import shutil
import threading
import zlib

import numpy as np
import pytest
from sklearn.datasets import load_iris

from pleatnet import Network, PleatClassifier
from pleatnet.demos import load_demo
from pleatnet.explorer.play import create_shape_board, open_server

OFFLINE_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


TIMEOUT_MS = 120_000


@pytest.fixture(scope="session")
def program():
    """Find a program by any of its names. Only CI fails without it."""

    def program(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if not path and not os.environ.get("CI"):
            pytest.skip(f"there is no {names[0]} on PATH")
        assert path, f"CI needs {names[0]} on PATH"
        return path

    return program


@pytest.fixture(scope="session")
def browser(program):
    chromium = program("chromium", "chromium-browser")
    if not os.environ.get("CI"):
        pytest.importorskip("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_BROWSER_FLAGS)


@pytest.fixture
def new_tab(browser):
    """Open a tab. The test fails if its page throws an error, or adds to `tab.trouble`."""
    tabs, errors = [], []

    def new_tab(**options):
        tab = browser.new_page(**{"reduced_motion": "reduce", **options})
        tab.set_default_timeout(TIMEOUT_MS)
        tab.on("pageerror", lambda error: errors.append(error.stack))
        tab.trouble = errors
        tabs.append(tab)
        return tab

    yield new_tab
    for tab in tabs:
        tab.close()
    assert not errors


@pytest.fixture
def visit(new_tab, tmp_path):
    """Open a page from disk. The test fails if it logs an error or asks for anything more."""
    page_numbers = itertools.count()

    def visit(page, ready="body[data-ready]", **options):
        path = tmp_path / f"{next(page_numbers)}.html"
        path.write_text(getattr(page, "html", page), encoding="utf-8")
        tab, allowed_urls = new_tab(**options), (path.as_uri(), "data:,")
        tab.on(
            "console", lambda message: message.type == "error" and tab.trouble.append(message.text)
        )
        tab.on(
            "request",
            lambda request: request.url.startswith(allowed_urls) or tab.trouble.append(request.url),
        )
        tab.goto(path.as_uri())
        assert not tab.trouble
        tab.wait_for_selector(ready, state="attached")
        return tab

    return visit


@pytest.fixture
def serve():
    """Start play on a board, by default a shape. Returns the server, with `address` and `stop`."""
    servers = []

    def serve(board="example2", port=0):
        server = open_server(create_shape_board(board) if isinstance(board, str) else board, [port])
        server.address = f"http://127.0.0.1:{server.port}/"
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        server.stop = lambda: (server.shutdown(), thread.join())  # The thread frees the port.
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.stop()


def _fit_demo(name, rows=None, **options):
    demo = load_demo(name, rows)
    return PleatClassifier(**options).fit(demo.X, demo.y), demo.X, demo.y


def _fit_noisy_rows(rows, columns, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X[:, 0] + rng.normal(size=rows) > 0
    return PleatClassifier(effort=0, **options).fit(X, y), X, y


def _fit_integers():
    X = np.random.default_rng(0).integers(0, 500, (80, 2))
    y = X.sum(axis=1) % 300 > 150
    return PleatClassifier(effort=0, precision="int32").fit(X, y), X.astype(float), y


def _fit_with_outlier():
    X = np.append(np.linspace(0, 1, 40), 1e15)[:, None]
    y = np.sin(12 * X[:, 0]) > 0
    return PleatClassifier(projection=[1.0]).fit(X, y), X, y


def _build_random_network(*widths):
    rng = np.random.default_rng(1)
    shapes = zip(widths[1:], widths, strict=False)
    layers = [(rng.normal(size=shape), 1 + rng.random(shape[0])) for shape in shapes]
    X = rng.normal(size=(80, widths[0]))
    return Network(layers, (rng.normal(size=widths[-1]), 0.1)), X, X[:, 0] > 0


def _build_three_output_network():
    rng = np.random.default_rng(2)
    layer, output = ((rng.normal(size=shape), np.zeros(shape[0])) for shape in [(6, 2), (3, 6)])
    X = rng.normal(size=(90, 2))
    return Network([layer], output), X, np.arange(90) % 3


def _fit_separable_rows():
    X = np.random.default_rng(0).normal(size=(50, 3))
    return PleatClassifier(effort=0).fit(X, X[:, 1] > 0), X, X[:, 1] > 0


def _fit_iris():
    X, y = load_iris(return_X_y=True)
    return PleatClassifier(effort=0).fit(X, y), X, y


def _fit_keyed_tail():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = (X[:, :3] + 0.5 * rng.normal(size=(200, 3))).argmax(axis=1)
    return PleatClassifier(effort=0, max_width=None).fit(X, y), X, y


def _fit_grid():
    X = np.indices((12, 16, 3)).reshape(3, -1).T
    X = X[X[:, 0] + X[:, 1] > 3]  # A corner has no entries.
    y = (X @ [1, 1, 2] // 11 + (np.arange(len(X)) % 37 == 0)) % 3
    return PleatClassifier(objective="bytes", effort=0.05).fit(X, y), X.astype(float), y


CASES = {
    "example2": lambda: _fit_demo("example2", method="paper", projection=[-1.0, 0.0]),
    "paper": lambda: _fit_demo("moons", 80, method="paper"),
    "pleat": lambda: _fit_demo("moons", 80, projection=[1.0, 0.2]),
    "front": lambda: _fit_demo("spirals", 120),
    "widefront": lambda: _fit_demo("spirals", 120, effort=0.05, max_width=8, objective="accuracy"),
    "paired": lambda: _fit_noisy_rows(500, 4),
    "float32": lambda: _fit_noisy_rows(120, 2, precision="float32"),
    "deep": lambda: _fit_noisy_rows(8000, 1),
    "block": lambda: _fit_noisy_rows(500, 1, max_width=None),
    "chain": lambda: _fit_noisy_rows(500, 1, max_width=8),
    "whole": _fit_integers,
    "radius": lambda: _fit_noisy_rows(60, 2, max_width=None, radius=0.02),
    "outlier": _fit_with_outlier,
    "separable": _fit_separable_rows,
    "classes": _fit_iris,
    "wide": lambda: _build_random_network(2, 12, 5, 2),
    "thin": lambda: _build_random_network(3, 2, 1),
    "outputs": _build_three_output_network,
    "shared": lambda: _fit_demo("pinwheel", 90, max_width=None, effort=0.1),
    "keyed": _fit_keyed_tail,
    "lookup": _fit_grid,
}


@pytest.fixture(scope="session")
def fitted():
    """A model, X and y by the name of a case. Each is fitted once."""
    return functools.cache(lambda name: CASES[name]())


def read_payload(page):
    """Return the data inside a page."""
    text = re.search(r'id="payload">([^<]*)<', getattr(page, "html", page))[1]
    return json.loads(zlib.decompress(base64.b64decode(text)))
