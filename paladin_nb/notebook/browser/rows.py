"""The list of tools: one page of it, in a fixed number of widgets."""

from collections.abc import Callable
from functools import partial

from paladin_nb.core.armaments import Armament
from paladin_nb.notebook.browser.words import brief, state_html, use_html
from paladin_nb.notebook.view.markup import count, escape
from paladin_nb.notebook.view.widgets import Widgets
from paladin_nb.runtime.listing import Group
from paladin_nb.runtime.session import session

ROWS = 12

# A tool in its group, or with None the group's own heading.
Row = tuple[Group, Armament | None]


def key_of(row: Row) -> tuple[str, str | None]:
    return row[0].key, row[1].name if row[1] else None


def rows_of(groups: list[Group]) -> list[Row]:
    return [(group, tool) for group in groups for tool in (None, *group.tools)]


def pages_of(rows: list[Row]) -> list[list[Row]]:
    """Each page begins with a heading, and none ends with one that has tools to follow."""
    pages: list[list[Row]] = [[]]
    for group, tool in rows:
        needed = 2 if tool is None and group.tools else 1
        if len(pages[-1]) + needed > ROWS:
            pages.append([(group, None)] if tool else [])
        pages[-1].append((group, tool))
    return pages


class RowList:
    """Each row is HTML under a clear button, since HTML alone cannot report a click."""

    def __init__(
        self, widgets: Widgets, choose: Callable[[Row], None], turn: Callable[[int], None]
    ) -> None:
        self._choose = choose
        self._shown: list[Row] = []
        self._slots = [
            widgets.box(
                "pb-row", widgets.make("HTML"), widgets.button("", partial(self._clicked, place))
            )
            for place in range(ROWS)
        ]
        self._position = widgets.make("HTML")
        self._back = widgets.button("Previous", partial(turn, -1))
        self._next = widgets.button("Next", partial(turn, 1))
        self._pager = widgets.box("pb-pager", self._position, self._back, self._next)
        self.widget = widgets.box("pb-list")

    def show(self, pages: list[list[Row]], number: int, chosen: Row | None) -> None:
        self._shown = pages[number]
        for slot, row in zip(self._slots, self._shown, strict=False):
            text, button = slot.children
            text.value = _html(row, is_chosen=chosen is not None and key_of(row) == key_of(chosen))
            button.description = brief(row[1].name if row[1] else row[0].title, 100)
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
        aside = " · ".join(filter(None, [state_html(group), count(len(group.tools), "tool")]))
    else:
        name, aside = group.short_name(tool), use_html(session.catalogue.tally.of(tool))
        below = f'<div class="pb-brief">{escape(brief(tool.description, 120)) or "&nbsp;"}</div>'
    return (
        f'<div class="pb-entry{" pb-group" * (tool is None)}{" pb-chosen" * is_chosen}">'
        f'<div class="pb-line"><span class="pb-name">{escape(brief(name, 100))}</span>'
        f'<span class="pb-aside">{aside}</span></div>{below}</div>'
    )
