"""Remake the pictures of the explorer and of play, and the animation. Needs Chromium."""

import shutil
from pathlib import Path
from threading import Thread

from playwright.sync_api import sync_playwright

from pleatnet import explore
from pleatnet.demos import load_demo
from pleatnet.explorer.play import create_shape_board, open_server
from pleatnet.figures import save_animation

IMAGES = Path(__file__).with_name("images")

if __name__ == "__main__":
    spirals, moons = load_demo("spirals"), load_demo("moons")
    save_animation(spirals.fit(), spirals.X, spirals.y, IMAGES / "folding.gif")
    page = explore(moons.fit(), moons.X, moons.y, title=moons.title, feature_names=moons.columns)
    server = open_server(create_shape_board("moons"))
    Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1440, "height": 900})
        tab.set_content(page.html)
        tab.wait_for_selector("body[data-ready]")
        tab.evaluate("pleatnet.player.jumpTo(1)")
        tab.screenshot(path=IMAGES / "explorer.png")
        tab.goto(f"http://127.0.0.1:{server.port}/#layer=3")
        tab.wait_for_function("() => window.pleatnet?.store.data.routes[2].nets", timeout=0)
        tab.screenshot(path=IMAGES / "play.png")
