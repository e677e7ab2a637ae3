import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboards.browser import Reader

# Without these, Chromium calls its maker's hosts.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


# Playwright keeps an event loop running, which must end before other modules' tests.
@pytest.fixture(scope="module")
def chromium():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (path := os.environ.get("CHROMIUM") or next(filter(None, found), None)):
        pytest.skip("no Chromium is on the PATH; install it, or name it in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def reader(chromium):
    """Any console error or network request fails the test."""
    with chromium.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(20_000)
        reader = Reader(context.new_page())
        yield reader
    assert reader.faults == []
