"""Shows a tree of parts as ipywidgets, and sends only what changed since the last draw."""

from __future__ import annotations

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


class Canvas:
    """Owns the widgets of one live view."""

    def __init__(self) -> None:
        self._open: set[Any] = set()
        # A widget would otherwise make a layout and a style of its own, each a widget too.
        self._layout = self._keep(ipywidgets.Layout())
        self._style = self._keep(ipywidgets.widgets.widget_string.HTMLMathStyle())
        self._sheet = self.leaf(_style_sheet())
        self._root = self.box("paladin")
        self._shown: _Shown | None = None

    @property
    def bundle(self) -> dict[str, Any]:
        """The data of an output that shows this. With no other form, nbval has none to compare."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self._root.model_id}
        return {"application/vnd.jupyter.widget-view+json": view}

    def draw(self, part: Part) -> None:
        self._shown = self.reuse(self._shown, part)
        self.fill(self._root, [self._sheet, self._shown.widget])

    def close(self) -> None:
        while self._open:
            self._open.pop().close()

    def reuse(self, shown: _Shown | None, part: Part) -> _Shown:
        """Shows `part` in the widgets of `shown` if it can, and else in new ones."""
        if shown is not None and shown.update(part):
            return shown
        if isinstance(part, Box):
            return _ShownBox(self, part)
        return _ShownText(self, part) if isinstance(part, Text) else _ShownWhole(self, part)

    def leaf(self, html: str) -> Any:
        return self._keep(ipywidgets.HTMLMath(html, layout=self._layout, style=self._style))

    def box(self, *classes: str) -> Any:
        return self._keep(ipywidgets.Box(layout=self._layout, _dom_classes=classes))

    def fill(self, box: Any, children: list[Any]) -> None:
        """Sets a box's children, and closes those that it no longer has."""
        dropped = set(box.children) - set(children)
        box.children = tuple(children)
        while dropped:
            widget = dropped.pop()
            dropped.update(getattr(widget, "children", ()))
            self._open.discard(widget)
            widget.close()

    def _keep(self, widget: Any) -> Any:
        self._open.add(widget)
        return widget


class _ShownWhole:
    def __init__(self, canvas: Canvas, part: Part) -> None:
        self._part, self.widget = part, canvas.leaf(_html(part))

    def update(self, part: Part) -> bool:
        if isinstance(part, Box | Text):
            return False
        if part != self._part:
            self._part, self.widget.value = part, _html(part)
        return True


class _ShownBox:
    def __init__(self, canvas: Canvas, part: Box) -> None:
        self._canvas, self._look = canvas, part.look
        self._shown: dict[int, _Shown] = {}
        self.widget = canvas.box(f"paladin-{part.look}")
        self.update(part)

    def update(self, part: Part) -> bool:
        if not isinstance(part, Box) or part.look != self._look:
            return False
        self._shown = {
            place: self._canvas.reuse(self._shown.get(place), inner)
            for place, inner in enumerate(part.parts)
            if inner
        }
        self._canvas.fill(self.widget, [shown.widget for shown in self._shown.values()])
        return True


class _ShownText:
    def __init__(self, canvas: Canvas, part: Text) -> None:
        self._canvas, self._cutter = canvas, Cutter(part.form)
        self._rest = Text("", part.form)
        self._tail, self.widget = canvas.leaf(""), canvas.box()
        self._boxes: list[Any] = []
        self.update(part)

    def update(self, part: Part) -> bool:
        if not isinstance(part, Text) or not self._cutter.follows(part):
            return False
        finished, rest = self._cutter.advance(part)
        for piece in finished:
            if not self._boxes or len(self._boxes[-1].children) == _PIECES_PER_BOX:
                self._boxes.append(self._canvas.box())
            self._boxes[-1].children += (self._canvas.leaf(_html(piece)),)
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
