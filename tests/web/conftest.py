import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.monitoring_stack import require_program

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path, args=FLAGS) as chromium:
        yield chromium


@pytest.fixture
def tab(browser, request):
    """Fails its test on a dialog, an error or an external request. Saves a screenshot in the directory SCREENSHOTS."""
    errors, urls = [], []
    with browser.new_context(viewport={"width": 1400, "height": 900}, timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.set_default_timeout(30_000)
        page.on("dialog", lambda dialog: (errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda http_request: urls.append(http_request.url))
        yield page
        if directory := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{directory}/{request.node.name}.png", full_page=True)
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in urls)
