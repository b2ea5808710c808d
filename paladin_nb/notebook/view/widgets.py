"""Shows a tree of parts as ipywidgets, and sends only what changed since the last draw."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import ipywidgets

from paladin_nb.notebook.view.markup import page
from paladin_nb.notebook.view.parts import Box, Part, Text
from paladin_nb.notebook.view.pieces import Cutter
from paladin_nb.notebook.view.styles import LOOKS

# A box sends its whole list of children at each change, so a long text is kept in short lists.
_PIECES_PER_BOX = 16
_RESET = (
    ".paladin.widget-box,.paladin .widget-box,.paladin .widget-htmlmath,"
    ".paladin .widget-htmlmath>.widget-htmlmath-content"
    "{display:block;margin:0;overflow:visible;line-height:inherit;font-size:inherit;color:inherit}"
    ".paladin.widget-box{color:var(--jp-content-font-color1);padding-right:20px}"
    ".paladin pre,.paladin code{font-family:var(--jp-code-font-family,monospace)}"
)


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
        self._sheet = self._widgets.make("HTMLMath", value=_style_sheet())
        self._root = self._widgets.box("paladin")
        self._shown: _Shown | None = None
        self.bundle = widget_bundle(self._root)

    def show(self, part: Part) -> None:
        self._shown = _reuse(self._widgets, self._shown, part)
        self._widgets.fill(self._root, [self._sheet, self._shown.widget])

    def close(self) -> None:
        self._widgets.close()


def _reuse(widgets: Widgets, shown: _Shown | None, part: Part) -> _Shown:
    """Shows `part` in the widgets of `shown` if it can, and else in new ones."""
    if shown is not None and shown.update(part):
        return shown
    if isinstance(part, Box):
        return _ShownBox(widgets, part)
    return _ShownText(widgets, part) if isinstance(part, Text) else _ShownWhole(widgets, part)


class _ShownWhole:
    def __init__(self, widgets: Widgets, part: Part) -> None:
        self._part, self.widget = part, widgets.make("HTMLMath", value=_html(part))

    def update(self, part: Part) -> bool:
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

    def update(self, part: Part) -> bool:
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
        self._widgets, self._cutter = widgets, Cutter(part.form)
        self._rest = Text("", part.form)
        self._tail, self.widget = widgets.make("HTMLMath"), widgets.make("Box")
        self._boxes: list[Any] = []
        self.update(part)

    def update(self, part: Part) -> bool:
        if not isinstance(part, Text) or not self._cutter.follows(part):
            return False
        finished, rest = self._cutter.advance(part)
        for piece in finished:
            if not self._boxes or len(self._boxes[-1].children) == _PIECES_PER_BOX:
                self._boxes.append(self._widgets.make("Box"))
            self._boxes[-1].children += (self._widgets.make("HTMLMath", value=_html(piece)),)
        if rest != self._rest:
            self._rest, self._tail.value = rest, _html(rest)
        self.widget.children = (*self._boxes, self._tail)
        return True


_Shown = _ShownWhole | _ShownBox | _ShownText


def _html(part: Part) -> str:
    # MathJax typesets each widget on its own, and does not look at the boxes around it.
    return page(part.html())


@cache
def _style_sheet() -> str:
    rules = (f".paladin .widget-box.paladin-{look}{{{css}}}" for look, css in LOOKS.items())
    return f"<style>{_RESET}{''.join(rules)}</style>"
