"""One browser for all the page's tests."""

import pytest

from tests.builders.browser import start_chromium
from tests.builders.page_reader import Reader


@pytest.fixture(scope="package")
def browser():
    started = start_chromium()
    yield started
    started.quit()


@pytest.fixture
def reader(browser, tmp_path):
    made = Reader(browser, tmp_path)
    yield made
    made.prefer("light")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
