import os
import subprocess
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright

from circuitbook.notebook.paths import ROOT
from helpers import require_program

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """From plain Jupyter Book. CIRCUITBOOK_SITE names a built site to use instead."""
    if built := os.environ.get("CIRCUITBOOK_SITE"):
        return Path(built).resolve()
    out = tmp_path_factory.mktemp("my site")
    program = Path(sys.executable).with_name("jupyter-book")
    subprocess.run([program, "build", ROOT, "--path-output", out, "-W", "-q"], check=True)
    return out / "_build" / "html"


@pytest.fixture(scope="session")
def pages(site):
    paths = (site / "book").rglob("*.html")
    return {path: BeautifulSoup(path.read_text("utf-8"), "html.parser") for path in paths}


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def downloads(engine, tmp_path_factory):
    return tmp_path_factory.mktemp(engine)


@pytest.fixture(scope="module")
def browser(engine, downloads):
    with sync_playwright() as playwright:
        if engine == "chromium":
            program = require_program("chromium", "chromium-browser", "google-chrome")
            yield playwright.chromium.launch(
                executable_path=program, args=QUIET, downloads_path=downloads
            )
        else:
            yield playwright.firefox.launch(
                channel="moz-firefox",
                downloads_path=downloads,
                executable_path=require_program("firefox-esr", "firefox"),
                # Playwright loses track of a page that comes back from this cache.
                firefox_user_prefs={"browser.sessionhistory.max_total_viewers": 0},
            )


@pytest.fixture
def visit(browser, site):
    """Opens a page from its file, on a phone. Any script error or remote request fails the test."""
    page, problems = browser.new_page(viewport={"width": 375, "height": 667}), []
    local = ("file:", "data:", "blob:", "http://127.0.0.1")
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))

    def visit(name, query="", wide=False, width=None):
        if wide or width:  # before loading: after a resize, the sidebar slides and the page moves
            page.set_viewport_size({"width": width or 1280, "height": 900})
        page.goto((site / f"{name}.html").as_uri() + query)
        return page

    yield visit
    page.close()
    assert problems == []
