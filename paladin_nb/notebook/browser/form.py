"""The fields in which a tool's arguments are typed."""

import json
from collections.abc import Callable
from typing import Any

from paladin_nb.core.armaments import Armament
from paladin_nb.core.errors import InvalidArguments
from paladin_nb.notebook.browser.parameters import Parameter, parameters_of
from paladin_nb.notebook.browser.words import brief
from paladin_nb.notebook.view.markup import element, escape
from paladin_nb.notebook.view.widgets import Widgets

MOST_FIELDS = 30
_LONG_TEXTS = ("code", "content", "query", "sql", "body")
_EXAMPLES = {"array": "JSON: [ … ]", "object": "JSON: { … }"}
_ALL_AT_ONCE = Parameter(
    "arguments", ["object"], "object", "All of them, as JSON.", False, "{}", []
)
_OPEN_ENDED = ("additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf")


class Form:
    """A field that is left empty is left out of the call."""

    def __init__(self, widgets: Widgets, on_edit: Callable[[], None]) -> None:
        self._widgets, self._on_edit = widgets, on_edit
        self._fields: list[tuple[Parameter, Any]] = []
        self.widget = widgets.box("pb-form")

    def show(self, tool: Armament | None) -> None:
        parameters = parameters_of(tool) if tool else []
        is_open = tool and not parameters and any(map(tool.parameters.get, _OPEN_ENDED))
        if is_open or len(parameters) > MOST_FIELDS:
            parameters = [_ALL_AT_ONCE]
        self._fields = [(each, self._field(each)) for each in parameters]
        for _, field in self._fields:
            field.observe(lambda change: self._on_edit(), "value")
        children = []
        for parameter, field in self._fields:
            children += [self._widgets.make("HTML", value=_label(parameter)), field]
        self._widgets.fill(self.widget, children)

    def arguments(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for parameter, field in self._fields:
            if field.value in (None, ""):
                continue
            is_choice = bool(parameter.choices)
            value = parameter.choices[field.value] if is_choice else parameter.read(field.value)
            if parameter is not _ALL_AT_ONCE:
                values[parameter.name] = value
            elif isinstance(value, dict):
                values = value
            else:
                raise InvalidArguments('The arguments must be a JSON object, such as {"a": 1}.')
        return values

    def _field(self, parameter: Parameter) -> Any:
        hint = f"default: {brief(parameter.default, 80)}" if parameter.default else ""
        if parameter.choices:
            shown = [c if isinstance(c, str) else json.dumps(c) for c in parameter.choices]
            options = [(brief(label, 80), place) for place, label in enumerate(shown)]
            return self._widgets.make(
                "Dropdown", options=[(f"({hint or 'not set'})", ""), *options]
            )
        example = _EXAMPLES.get(parameter.types[0], "")
        if example or parameter.name in _LONG_TEXTS:
            return self._widgets.make("Textarea", rows=3, placeholder=hint or example)
        return self._widgets.make("Text", placeholder=hint)


def _label(parameter: Parameter) -> str:
    parts = [
        element("span", "strong", escape(brief(parameter.name, 80))),
        element("span", "faint", escape(brief(parameter.kind, 80))),
        element("span", "waiting", "required") if parameter.is_required else "",
    ]
    about = escape(brief(parameter.description, 400))
    about = f'<div style="font-size:12px;opacity:0.72">{about}</div>' if about else ""
    return f'<div class="pb-label">{"&ensp;".join(filter(None, parts))}{about}</div>'
