import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"]
CHROMIUM_ARGUMENTS = ["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS)]


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it ends with the module."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page complains, opens a dialog or asks for anything else."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 768}, offline=True), []

    def visit(path, fragment=""):
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked.url))
        page.goto(path.as_uri() + fragment)
        page.wait_for_selector("body[data-ready]", state="attached")
        return page

    yield visit
    context.close()
    assert not faults
