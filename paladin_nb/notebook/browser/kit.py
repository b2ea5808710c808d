"""Makes widgets that share their layout and style, each of which would be a widget of its own."""

from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets


class Kit:
    """Owns the widgets that it makes."""

    def __init__(self) -> None:
        self._layout = ipywidgets.Layout()
        self._styles: dict[type, Any] = {}
        self._open: set[Any] = set()

    def make(self, kind: str, *classes: str, **traits: Any) -> Any:
        widget_type = getattr(ipywidgets, kind)
        if widget_type in self._styles:
            traits["style"] = self._styles[widget_type]
        widget = widget_type(layout=self._layout, _dom_classes=classes, **traits)
        if widget.has_trait("style"):
            self._styles[widget_type] = widget.style
        self._open.add(widget)
        return widget

    def box(self, look: str, *children: Any) -> Any:
        return self.make("Box", look, children=children)

    def button(self, label: str, action: Callable[[], None], *classes: str) -> Any:
        button = self.make("Button", *classes, description=label)
        button.on_click(lambda _: action())
        return button

    def discard(self, widgets: Iterable[Any]) -> None:
        for widget in widgets:
            self._open.discard(widget)
            widget.close()

    def close(self) -> None:
        self.discard([*self._open, *self._styles.values(), self._layout])
