"""The machine's own Chromium."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def launch_options():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH: `apt install chromium`")
    return {"executable_path": program, "args": _OFFLINE}


@contextlib.contextmanager
def chromium():
    options = launch_options()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**options)
