"""The page in a real Jupyter front end."""

import json
import os
import subprocess
import sys
import time

import pytest

CELL_SOURCE = """
from pleatnet import explore
from pleatnet.demos import load_demo
demo = load_demo("example2")
explore(demo.fit(), demo.X, demo.y, routes=False)
"""


@pytest.fixture
def notebook_url(tmp_path):
    if not os.environ.get("CI"):
        pytest.importorskip("notebook")
    import nbformat

    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(CELL_SOURCE)], metadata=kernel
    )
    nbformat.write(notebook, tmp_path / "page.ipynb")
    directory_variables = [
        "JUPYTER_RUNTIME_DIR",
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "IPYTHONDIR",
    ]
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "notebook", *options],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(directory_variables, str(tmp_path / "jupyter")),
    ) as process:
        try:
            server_file = tmp_path / "jupyter" / f"jpserver-{process.pid}.json"
            while not (server_file.exists() and server_file.stat().st_size):
                assert process.poll() is None, "Jupyter did not start"
                time.sleep(0.2)
            server = json.loads(server_file.read_text())
            yield f"{server['url']}notebooks/page.ipynb?token={server['token']}"
        finally:
            process.terminate()


def test_cell_output_is_interactive_and_captures_key_events(notebook_url, new_tab):
    tab = new_tab()
    tab.goto(notebook_url)
    tab.wait_for_function(
        "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        "?.connectionStatus === 'connected'"
    )
    tab.click(".jp-Cell .cm-content")
    tab.keyboard.press("Control+Enter")
    page = tab.frame_locator("iframe[title='pleatnet explorer']")
    page.locator("body[data-ready]").wait_for()
    tab.trouble.clear()  # Discard Jupyter's own startup errors.
    page.locator("#next").click()
    assert page.locator("#step-title").inner_text() == "Fold the line"
    tab.keyboard.press("End")
    assert page.locator("#step-title").inner_text() == "One straight cut"
    tab.keyboard.press("m")  # In Jupyter, this converts the cell to Markdown.
    assert tab.locator(".jp-CodeCell").count() == 1
