"""The live browser: a search box, the list, and a pane for what is chosen."""

import asyncio
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, ClassVar

from paladin_nb.core.errors import ArsenalError
from paladin_nb.notebook.browser.look import STYLE
from paladin_nb.notebook.browser.pane import Pane
from paladin_nb.notebook.browser.rows import Row, RowList, key_of, pages_of, rows_of
from paladin_nb.notebook.browser.search import matching
from paladin_nb.notebook.view.markup import count, element, escape
from paladin_nb.notebook.view.widgets import Widgets, widget_bundle
from paladin_nb.runtime import listing
from paladin_nb.runtime.session import session

_GLANCE_SECONDS = 0.2
_REREAD_SECONDS = 2.0


class Browser:
    """One is live at a time. An earlier one closes, and its table takes its place."""

    _live: ClassVar["Browser | None"] = None

    def __init__(self, query: str = "", problem: str = "") -> None:
        # A front end may send clicks on another thread than the kernel's loop.
        self._lock = threading.RLock()
        self._widgets = widgets = Widgets()
        self._page, self._problem = 0, problem
        self._chosen: Row | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self.search = widgets.make("Text", value=query, placeholder="Search tools")
        self.search.observe(self._searched, "value")
        self._total, self._banner = widgets.make("HTML"), widgets.make("HTML")
        self._list, self._pane = (
            RowList(widgets, self._choose, self._turn),
            Pane(widgets, self._start),
        )
        parts = [
            widgets.make("HTML", value=STYLE),
            widgets.box("pb-bar", self.search, self._total),
            self._banner,
            widgets.box("pb-body", self._list.widget, self._pane.widget),
        ]
        classes = ("paladin-browser", "tex2jax_ignore", "mathjax_ignore")
        self.refresh()
        self.bundle = widget_bundle(widgets.make("Box", *classes, children=parts))

    def follow(self, loop: asyncio.AbstractEventLoop) -> None:
        """Keeps it up to date, and runs its actions, on the kernel's loop."""
        if Browser._live:
            Browser._live.close()
        Browser._live, self._loop = self, loop
        self._tasks = [loop.create_task(self._watch()), loop.create_task(self._reread())]

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._widgets.close()

    def refresh(self) -> None:
        with self._lock:
            self._revision, self._groups = session.catalogue.revision, listing.groups()
            self._draw()

    def _draw(self) -> None:
        groups = matching(self._groups, self.search.value)
        rows = rows_of(groups)
        pages = pages_of(rows)
        self._page = max(min(self._page, len(pages) - 1), 0)
        wanted = self._chosen and key_of(self._chosen)
        first = next((row for row in pages[self._page] if row[1]), rows[0] if rows else None)
        self._chosen = next((row for row in rows if key_of(row) == wanted), first)
        found, total = (sum(len(g.tools) for g in each) for each in (groups, self._groups))
        self._total.value = f"{found:,} of " * (found != total) + count(total, "tool")
        self._banner.value = self._problem and element("div", "failure", escape(self._problem))
        self._list.show(pages, self._page, self._chosen)
        self._pane.show(self._chosen)

    def _searched(self, change: object) -> None:
        with self._lock:
            self._page = 0
            self._draw()
            self._pane.wake()

    def _choose(self, row: Row) -> None:
        with self._lock:
            self._chosen = row
            self._draw()
            self._pane.wake()

    def _turn(self, step: int) -> None:
        with self._lock:
            self._page += step
            self._draw()

    def _start(self, action: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(action, self._loop)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_GLANCE_SECONDS)
            if self._revision != session.catalogue.revision:
                self.refresh()

    async def _reread(self) -> None:
        """Other kernels cannot tell us of their changes. A slow registry is asked less often."""
        pause = _REREAD_SECONDS
        while True:
            await asyncio.sleep(pause)
            started, problem = time.monotonic(), ""
            try:
                if session.catalogue.is_shared:
                    await listing.on_io_loop(session.catalogue.read_registry())
            except ArsenalError as error:
                problem = str(error)
            pause = min(max(_REREAD_SECONDS, 20 * (time.monotonic() - started)), 30)
            if problem != self._problem:
                self._problem = problem
                self.refresh()
