"""The system's own Chromium and Firefox, headless and kept off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

EXECUTABLES = {
    "chromium": shutil.which("chromium") or shutil.which("chromium-browser"),
    "firefox": shutil.which("firefox-esr") or shutil.which("firefox"),
}
_OPTIONS = {
    "chromium": {
        "args": [
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]
    },
    "firefox": {
        "channel": "moz-firefox",  # an unpatched Firefox, driven through WebDriver BiDi
        "firefox_user_prefs": {
            "network.dns.disabled": True,
            "network.proxy.type": 0,
            "network.trr.mode": 5,  # no DNS over HTTPS
            "network.captive-portal-service.enabled": False,
            "dom.push.connection.enabled": False,
        },
    },
}


@contextmanager
def launched(name):
    with (
        sync_playwright() as playwright,
        playwright[name].launch(executable_path=EXECUTABLES[name], **_OPTIONS[name]) as browser,
    ):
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
