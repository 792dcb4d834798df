"""Headless Chromium, kept off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS) as browser:
        yield browser


@contextmanager
def visit(browser, path, width=1366, height=900, fragment="", **options):
    """The page must log no error, open no alert and fetch nothing."""
    faults = []
    with browser.new_context(viewport={"width": width, "height": height}, offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri() + fragment)
        page.set_default_timeout(15_000)
        try:
            yield page
        finally:
            assert not faults, faults
