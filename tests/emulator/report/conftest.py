"""Debian's Chromium, offline, driven by Playwright."""

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def open_page(program):
    """Gives a drawn page. Any error in a page, or request from one, fails the module."""
    chromium, troubles = program("chromium", "chromium"), []

    def open_page(path):
        page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
        page.on("pageerror", lambda error: troubles.append(error.stack))
        page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
        page.on("request", lambda it: it.url.startswith("http") and troubles.append(it.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield open_page
        browser.close()
    assert troubles == []
