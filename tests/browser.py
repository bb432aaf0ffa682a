"""Real Chromium for the tests of pages."""

import os
import shutil
from contextlib import contextmanager

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
HOSTILE = "</script><img src=x onerror=window.ran=1><b>{{7*7}}$\\frac{$"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def chromium():
    """Skips the test where there is no browser."""
    playwright = pytest.importorskip("playwright.sync_api", reason="pip install playwright")
    path = os.environ.get("JUDGEKIT_BROWSER") or next(filter(None, map(shutil.which, NAMES)), None)
    if not path:
        pytest.skip("no browser: put chromium on PATH, or set JUDGEKIT_BROWSER")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def watched(browser, url, *, allow=(), within=None, **options):
    """A page that must raise no error, break no policy and ask no other place for anything."""
    with browser.new_context(**options) as context:
        page, problems = context.new_page(), []
        home = (within or url, "data:", "blob:")
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(home) or problems.append(sent.url))
        page.goto(url)
        yield page
        assert not page.evaluate("window.ran")
        assert [each for each in problems if not any(part in each for part in allow)] == []
