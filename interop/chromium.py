"""Launches Debian's Chromium under Playwright, and installs it first if it is missing."""

import contextlib
import shutil
from collections.abc import Iterator

from playwright.sync_api import Browser, sync_playwright

from support import install_packages

# The package and its program. Unlike the full browser, it starts no user interface for each context.
HEADLESS_SHELL = "chromium-headless-shell"
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def launch_chromium() -> Iterator[Browser]:
    install_packages(HEADLESS_SHELL)

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(HEADLESS_SHELL), args=CHROMIUM_FLAGS)
