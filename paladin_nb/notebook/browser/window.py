"""The live browser: a search box, the list, and a pane for what is chosen."""

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from paladin_nb.core.errors import ArsenalError
from paladin_nb.notebook.browser.details import Pane
from paladin_nb.notebook.browser.listing import Row, groups, matching, on_io_loop, use_html
from paladin_nb.notebook.view.elements import count
from paladin_nb.notebook.view.html import div, escape, one_line
from paladin_nb.notebook.view.styles import BROWSER_SHEET
from paladin_nb.notebook.view.widgets import Widgets, widget_bundle
from paladin_nb.runtime.api import session

_GLANCE_SECONDS = 0.2
_REREAD_SECONDS = 2.0
_RECHECK_SECONDS = 30.0
_ROWS = 12


class Browser:
    """One is live at a time. An earlier one closes, and its table takes its place."""

    _live: ClassVar["Browser | None"] = None

    def __init__(self, query: str, problem: str, loop: asyncio.AbstractEventLoop) -> None:
        """It keeps itself up to date, and runs its actions, on the kernel's `loop`."""
        # A front end may send clicks on another thread than the kernel's loop.
        self._lock = threading.RLock()
        self._widgets = widgets = Widgets()
        self._page, self._problem = 0, problem
        self._chosen: Row | None = None
        self.search = widgets.make("Text", value=query, placeholder="Search tools")
        self.search.observe(self._searched, "value")
        self._total, self._banner = widgets.make("HTML"), widgets.make("HTML")
        self._list, self._pane = _RowList(widgets, self._choose, self._turn), Pane(widgets, loop)
        parts = [
            widgets.make("HTML", value=BROWSER_SHEET),
            widgets.box("pb-bar", self.search, self._total),
            self._banner,
            widgets.box("pb-body", self._list.widget, self._pane.widget),
        ]
        classes = ("paladin-browser", "tex2jax_ignore", "mathjax_ignore")
        self.refresh()
        self.bundle = widget_bundle(widgets.make("Box", *classes, children=parts))
        if Browser._live:
            Browser._live.close()
        Browser._live = self
        self._tasks = [loop.create_task(each()) for each in (self._watch, self._reread, _recheck)]

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._widgets.close()

    def refresh(self) -> None:
        with self._lock:
            self._revision, self._groups = session.catalogue.revision, groups()
            self._draw()

    def _draw(self) -> None:
        listed = matching(self._groups, self.search.value)
        rows = [Row(group, tool) for group in listed for tool in (None, *group.tools)]
        pages = _pages_of(rows)
        self._page = max(min(self._page, len(pages) - 1), 0)
        wanted = self._chosen and self._chosen.key
        first = next((row for row in pages[self._page] if row.tool), rows[0] if rows else None)
        self._chosen = next((row for row in rows if row.key == wanted), first)
        found, total = (sum(len(g.tools) for g in each) for each in (listed, self._groups))
        self._total.value = f"{found:,} of " * (found != total) + count(total, "tool")
        self._banner.value = self._problem and div("failure", escape(self._problem))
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
                    await on_io_loop(session.catalogue.read_registry())
            except ArsenalError as error:
                problem = str(error)
            pause = min(max(_REREAD_SECONDS, 20 * (time.monotonic() - started)), 30)
            if problem != self._problem:
                self._problem = problem
                self.refresh()


async def _recheck() -> None:
    """A server over HTTP does not say that it has gone."""
    while True:
        await asyncio.sleep(_RECHECK_SECONDS)
        await on_io_loop(session.catalogue.servers.check())


def _pages_of(rows: list[Row]) -> list[list[Row]]:
    """Each page begins with a heading, and none ends with one that has tools to follow."""
    pages: list[list[Row]] = [[]]
    for group, tool in rows:
        needed = 2 if tool is None and group.tools else 1
        if len(pages[-1]) + needed > _ROWS:
            pages.append([Row(group, None)] if tool else [])
        pages[-1].append(Row(group, tool))
    return pages


class _RowList:
    """Each row is HTML under a clear button, since HTML alone cannot report a click."""

    def __init__(
        self, widgets: Widgets, choose: Callable[[Row], None], turn: Callable[[int], None]
    ) -> None:
        self._choose = choose
        self._shown: list[Row] = []
        buttons = [widgets.button("", partial(self._clicked, place)) for place in range(_ROWS)]
        self._slots = [widgets.box("pb-row", widgets.make("HTML"), button) for button in buttons]
        self._position = widgets.make("HTML")
        self._back = widgets.button("Previous", partial(turn, -1))
        self._next = widgets.button("Next", partial(turn, 1))
        self._pager = widgets.box("pb-pager", self._position, self._back, self._next)
        self.widget = widgets.box("pb-list")

    def show(self, pages: list[list[Row]], number: int, chosen: Row | None) -> None:
        self._shown = pages[number]
        for slot, row in zip(self._slots, self._shown, strict=False):
            text, button = slot.children
            text.value = _html(row, is_chosen=chosen is not None and row.key == chosen.key)
            button.description = one_line(row.tool.name if row.tool else row.group.title, 100)
        self._position.value = f"Page {number + 1:,} of {len(pages):,}"
        self._back.disabled, self._next.disabled = number == 0, number == len(pages) - 1
        self.widget.children = (*self._slots[: len(self._shown)], *[self._pager] * (len(pages) > 1))

    def _clicked(self, place: int) -> None:
        if place < len(self._shown):
            self._choose(self._shown[place])


def _html(row: Row, *, is_chosen: bool) -> str:
    group, tool = row
    if tool is None:
        name, below = group.title, ""
        aside = " · ".join(filter(None, [group.state_html, count(len(group.tools), "tool")]))
    else:
        name, aside = group.short_name(tool), use_html(tool)
        below = f'<div class="pb-brief">{escape(one_line(tool.description, 120)) or "&nbsp;"}</div>'
    return (
        f'<div class="pb-entry{" pb-group" * (tool is None)}{" pb-chosen" * is_chosen}">'
        f'<div class="pb-line"><span class="pb-name">{escape(one_line(name, 100))}</span>'
        f'<span class="pb-aside">{aside}</span></div>{below}</div>'
    )
