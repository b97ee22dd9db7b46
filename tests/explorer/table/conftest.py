import pytest

IDLE_SELECTOR = "body[data-ready]:not(:has([aria-busy=true]))"


@pytest.fixture
def open_page(visit):
    """Open a table's page, with the top-level names that tests need as globals."""

    def open_page(page, **options):
        start, _, end = page.html.rpartition("</script>")
        exports = "Object.assign(globalThis, { store, slicePlot, Decoder, estimateInstructions });"
        tab = visit(f"{start}{exports}</script>{end}", IDLE_SELECTOR, **options)
        tab.wait_until_idle = lambda: tab.wait_for_selector(IDLE_SELECTOR, state="attached")
        return tab

    return open_page
