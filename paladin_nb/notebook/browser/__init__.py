"""The tool browser: widgets while a kernel is there, and a static table for when it is not."""

import asyncio
from typing import Any

from paladin_nb.core.errors import ArsenalError
from paladin_nb.notebook.browser.table import table_bundle
from paladin_nb.notebook.view.screen import Screen
from paladin_nb.runtime import listing
from paladin_nb.runtime.api import session
from paladin_nb.runtime.threads import wait_for


def open_browser(shell: Any, query: str = "") -> None:
    """Shows what is known at once, connects the servers, and then adds the table."""
    try:
        wait_for(session.catalogue.read_registry())
        problem = ""
    except ArsenalError as error:
        problem = str(error)
    browser = None
    if hasattr(shell, "kernel") and Screen(shell).is_watched and (loop := _running_loop()):
        from paladin_nb.notebook.browser.window import Browser

        browser = Browser(query, problem)
        browser.follow(loop)
        shell.display_pub.publish(browser.bundle)
    try:
        wait_for(listing.connect_all())
    finally:
        if browser:
            browser.refresh()
        shell.display_pub.publish(table_bundle(listing.groups(), query, problem))


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
