"""Shows elements as ipywidgets, and sends only what changed since the last draw."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import ipywidgets

from paladin_nb.notebook.view.elements import MARKDOWN, Box, Element, Text
from paladin_nb.notebook.view.html import page
from paladin_nb.notebook.view.styles import CARD_SHEET

# A box sends its whole list of children at each change, so a long text is kept in short lists.
_PIECES_PER_BOX = 16

# A piece ends at the first paragraph break after SHORTEST characters, and at LONGEST if none comes.
SHORTEST, LONGEST = 400, 1600

_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r" *+\|? *:?-+:? *\|[-:| ]*$")
_GAP = re.compile(r"\n\n(?=\S)")
_LONGEST_REOPENING = 400


class Widgets:
    """Owns the widgets that it makes.

    They share a layout, and those of a kind share a style, since each of these is a widget too.
    """

    def __init__(self) -> None:
        self._layout = ipywidgets.Layout()
        self._styles: dict[str, Any] = {}
        self._open: set[Any] = set()

    def make(self, kind: str, *classes: str, **traits: Any) -> Any:
        if kind in self._styles:
            traits["style"] = self._styles[kind]
        widget = getattr(ipywidgets, kind)(layout=self._layout, _dom_classes=classes, **traits)
        if widget.has_trait("style"):
            self._styles[kind] = widget.style
        self._open.add(widget)
        return widget

    def box(self, look: str, *children: Any) -> Any:
        return self.make("Box", look, children=children)

    def button(self, label: str, action: Callable[[], None], *classes: str) -> Any:
        button = self.make("Button", *classes, description=label)
        button.on_click(lambda _: action())
        return button

    def fill(self, box: Any, children: list[Any]) -> None:
        """Sets a box's children, and closes those that it no longer has."""
        dropped = set(box.children) - set(children)
        box.children = tuple(children)
        while dropped:
            widget = dropped.pop()
            dropped.update(getattr(widget, "children", ()))
            self._open.discard(widget)
            widget.close()

    def close(self) -> None:
        for widget in (*self._open, *self._styles.values(), self._layout):
            widget.close()


def widget_bundle(widget: Any) -> dict[str, Any]:
    """The data of an output that shows a widget. With no other form, nbval has none to compare."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view}


class CardWidget:
    """Shows one card after another in the same widgets."""

    def __init__(self) -> None:
        self._widgets = Widgets()
        self._sheet = self._widgets.make("HTMLMath", value=CARD_SHEET)
        self._root = self._widgets.box("paladin", self._sheet)
        self._shown: _Shown | None = None
        self.bundle = widget_bundle(self._root)

    def show(self, part: Element) -> None:
        self._shown = _reuse(self._widgets, self._shown, part)
        self._widgets.fill(self._root, [self._sheet, self._shown.widget])

    def close(self) -> None:
        self._widgets.close()


class TextSplitter:
    """Cuts a growing text into pieces that render on their own, so only the last is sent again."""

    def __init__(self, form: str) -> None:
        self._form = form
        self._taken = ""
        # The opening of the code block or table that the last cut fell in.
        self._reopening = ""

    def follows(self, text: Text) -> bool:
        return text.form == self._form and text.text.startswith(self._taken)

    def advance(self, text: Text) -> tuple[list[Text], Text]:
        """The pieces finished since the last call, and the unfinished rest."""
        finished, start = [], len(self._taken)
        while length := self._next_cut(window := text.text[start : start + LONGEST + 1]):
            piece = self._reopening + window[:length]
            finished.append(Text(piece, self._form))
            if self._form == MARKDOWN:
                self._reopening = dict(_openings(piece)).get(len(piece), "")
            start += length
        self._taken = text.text[:start]
        return finished, Text(self._reopening + text.text[start:], self._form)

    def _next_cut(self, window: str) -> int:
        if self._form == MARKDOWN:
            ends_of_rows = _openings(self._reopening + window)
            closed = {end - len(self._reopening) for end, opening in ends_of_rows if not opening}
            for gap in _GAP.finditer(window, SHORTEST):
                if gap.end() in closed:
                    return gap.end()
        if len(window) <= LONGEST:
            return 0
        ends = (window.rfind(mark, SHORTEST, LONGEST) + 1 for mark in "\n ")
        return next(filter(None, ends), LONGEST)


def _reuse(widgets: Widgets, shown: _Shown | None, part: Element) -> _Shown:
    """Shows `part` in the widgets of `shown` if it can, and else in new ones."""
    if shown is not None and shown.update(part):
        return shown
    if isinstance(part, Box):
        return _ShownBox(widgets, part)
    return _ShownText(widgets, part) if isinstance(part, Text) else _ShownWhole(widgets, part)


class _ShownWhole:
    def __init__(self, widgets: Widgets, part: Element) -> None:
        self._part, self.widget = part, widgets.make("HTMLMath", value=_html(part))

    def update(self, part: Element) -> bool:
        if isinstance(part, Box | Text):
            return False
        if part != self._part:
            self._part, self.widget.value = part, _html(part)
        return True


class _ShownBox:
    def __init__(self, widgets: Widgets, part: Box) -> None:
        self._widgets, self._look = widgets, part.look
        self._shown: dict[int, _Shown] = {}
        self.widget = widgets.box(f"paladin-{part.look}")
        self.update(part)

    def update(self, part: Element) -> bool:
        if not isinstance(part, Box) or part.look != self._look:
            return False
        self._shown = {
            place: _reuse(self._widgets, self._shown.get(place), inner)
            for place, inner in enumerate(part.parts)
            if inner
        }
        self._widgets.fill(self.widget, [shown.widget for shown in self._shown.values()])
        return True


class _ShownText:
    def __init__(self, widgets: Widgets, part: Text) -> None:
        self._widgets, self._splitter = widgets, TextSplitter(part.form)
        self._rest = Text("", part.form)
        self._tail, self.widget = widgets.make("HTMLMath"), widgets.make("Box")
        self._boxes: list[Any] = []
        self.update(part)

    def update(self, part: Element) -> bool:
        if not isinstance(part, Text) or not self._splitter.follows(part):
            return False
        finished, rest = self._splitter.advance(part)
        for piece in finished:
            if not self._boxes or len(self._boxes[-1].children) == _PIECES_PER_BOX:
                self._boxes.append(self._widgets.make("Box"))
            self._boxes[-1].children += (self._widgets.make("HTMLMath", value=_html(piece)),)
        if rest != self._rest:
            self._rest, self._tail.value = rest, _html(rest)
        self.widget.children = (*self._boxes, self._tail)
        return True


_Shown = _ShownWhole | _ShownBox | _ShownText


def _html(part: Element) -> str:
    # MathJax typesets each widget on its own, and does not look at the boxes around it.
    return page(part.html())


def _openings(markdown: str) -> Iterator[tuple[int, str]]:
    """Where each row ends, and the lines that open the code block or table that is open there."""
    opening = fence = previous = ""
    ends = accumulate(map(len, markdown.splitlines(keepends=True)))
    for row, end in zip(markdown.splitlines(), ends, strict=True):
        if fence:
            if row.strip().startswith(fence) and not row.strip().strip(fence[0]):
                opening = fence = ""
        elif found := _FENCE.match(row):
            opening, fence = f"{row}\n", found[1]
        elif _TABLE_RULE.match(row):
            opening = f"{previous}\n{row}\n"
        elif not row.strip():
            opening = ""
        previous = row
        yield end, opening if len(opening) <= _LONGEST_REOPENING else ""
