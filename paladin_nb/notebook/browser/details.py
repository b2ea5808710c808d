"""The chosen tool or server: what it is, the form for its arguments, and its buttons."""

import asyncio
import html
import json
from collections.abc import Callable, Coroutine
from itertools import chain
from typing import Any

from paladin_nb.adapters.arsenal.mcp.connection import start_approval
from paladin_nb.core.errors import ArsenalError, InvalidArguments, PaladinError
from paladin_nb.core.tools import BUILT_IN, Armament, ArmamentResult
from paladin_nb.notebook.browser.listing import (
    GIVEN,
    UNAVAILABLE,
    Group,
    Row,
    Trial,
    on_io_loop,
    reconnect,
    use_html,
)
from paladin_nb.notebook.view.details import RUNNING, call_box, outcome, picture, result_box
from paladin_nb.notebook.view.elements import box, count
from paladin_nb.notebook.view.html import div, escape, one_line, readable, span, tagged
from paladin_nb.notebook.view.widgets import Widgets
from paladin_nb.runtime.api import session
from paladin_nb.runtime.frontend import visible

_NEEDS_APPROVAL = "needs approval"
_ELSEWHERE = "Another kernel registered this, and code and secrets are never shared."
_SHARED = "This server comes from the registry or a file. Allow it only if you trust what it runs:"
_LONGEST_DESCRIPTION = 5000
_DOUBLE_CLICK_SECONDS = 0.5
_MOST_FIELDS = 30
_LONG_TEXTS = ("code", "content", "query", "sql", "body")
_EXAMPLES = {"array": "JSON: [ … ]", "object": "JSON: { … }"}
_OPEN_ENDED = ("additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf")
_DEEPEST = 8


class Pane:
    """Actions run on the kernel's `loop`, so that no click waits for a tool.

    A button is disabled from its click until a moment after its action has ended. None changes its
    meaning or takes another's place, so the second click of a double click does nothing.
    """

    def __init__(self, widgets: Widgets, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._row: Row | None = None
        self._trial: Trial | None = None
        self._is_asking = False
        # The buttons whose action has ended, each with the timer that will enable it.
        self._resting: dict[Any, asyncio.TimerHandle] = {}
        self._about, self._outcome = widgets.make("HTML"), widgets.make("HTML")
        self._form = Form(widgets, on_edit=self.wake)
        self._call = widgets.button("Call", self._on_call, "pb-main")
        self._stop = widgets.button("Stop", self._on_stop)
        self._connect = widgets.button("Reconnect", lambda: self._on_connect(self._connect))
        self._allow = widgets.button("Allow and connect", lambda: self._on_connect(self._allow))
        self._drop = widgets.button("Unregister", self._on_drop, "pb-drop")
        self._confirm = widgets.button("Unregister for everyone", self._on_confirm, "pb-drop")
        self._actions, self._questions = widgets.box("pb-actions"), widgets.box("pb-actions")
        parts = (self._about, self._form.widget, self._actions, self._questions, self._outcome)
        self.widget = widgets.box("pb-pane", *parts)

    def show(self, row: Row | None) -> None:
        """What was typed, and the last result, stay for as long as the tool is the same."""
        before, self._row = self._row, row
        if _identity(before) != _identity(row):
            self._form.show(row.tool if row else None)
            if self._trial:  # It goes on unseen, and must not hold up another tool.
                self._call.disabled = False
            self._outcome.value, self._trial, self._is_asking = "", None, False
        if row is None:
            self._about.value = div("faint", "No match.")
            self._actions.children = self._questions.children = ()
            return
        group, tool = row
        self._about.value = (_tool_html(group, tool) if tool else _group_html(group)) + _notes(row)
        is_allowed = group.state != _NEEDS_APPROVAL
        self._actions.children = _offered(
            (self._call, tool and is_allowed and group.state != UNAVAILABLE),
            (self._connect, group.server and is_allowed),
            (self._stop, self._trial),
            (self._drop, tool and group.key not in (BUILT_IN, GIVEN) and not group.library),
        )
        self._questions.children = _offered(
            (self._allow, not is_allowed), (self._confirm, self._is_asking)
        )

    def wake(self, *buttons: Any) -> None:
        """Enables those that rest. After typing or choosing, a click is not half of a pair."""
        for button in buttons or [*self._resting]:
            if timer := self._resting.pop(button, None):
                timer.cancel()
                button.disabled = False

    def _on_call(self) -> None:
        if self._call.disabled or not (self._row and (tool := self._row.tool)):
            return
        try:
            self._trial = Trial(self._row.group, tool, self._form.arguments())
        except InvalidArguments as error:
            self._show_error(error)
            return
        self._call.disabled = True
        self._outcome.value = call_box(one_line(tool.name, 100), RUNNING).html()
        self.show(self._row)
        asyncio.run_coroutine_threadsafe(self._try(self._trial, tool), self._loop)

    async def _try(self, trial: Trial, tool: Armament) -> None:
        result = await trial.result()
        if self._trial is trial:
            self._rest(self._call)
            self._outcome.value, self._trial = _result_html(tool, result), None
            self.show(self._row)

    def _on_stop(self) -> None:
        if self._trial:
            self._trial.stop()

    def _on_connect(self, button: Any) -> None:
        if not button.disabled and self._row and (server := self._row.group.server):
            self._act(button, reconnect(server))

    def _on_drop(self) -> None:
        if session.catalogue.is_shared and not self._drop.disabled:
            self._is_asking = True
            self.show(self._row)
        else:
            self._unregister()

    def _on_confirm(self) -> None:
        if self._is_asking:
            self._is_asking = False
            self.show(self._row)
            self._unregister()

    def _unregister(self) -> None:
        if not self._drop.disabled and self._row and (tool := self._row.tool):
            self._act(self._drop, session.catalogue.unregister(tool.name))

    def _act(self, button: Any, action: Coroutine[Any, Any, None]) -> None:
        button.disabled, self._outcome.value = True, ""
        asyncio.run_coroutine_threadsafe(self._attempt(button, action), self._loop)

    async def _attempt(self, button: Any, action: Coroutine[Any, Any, None]) -> None:
        try:
            await on_io_loop(action)
        except (ArsenalError, PaladinError) as error:
            button.disabled = False
            self._show_error(error)
        else:
            self._rest(button)

    def _rest(self, button: Any) -> None:
        self._resting[button] = self._loop.call_later(_DOUBLE_CLICK_SECONDS, self.wake, button)

    def _show_error(self, error: Exception) -> None:
        self._outcome.value = div("failure", escape(str(error)))


class Parameter:
    """One property of a tool's schema, which is `root`.

    `types` are the JSON types that it takes, but for null, and `kind` says them to people.
    `choices` is empty unless only a few values are allowed.
    """

    def __init__(self, name: str, schema: Any, root: dict[str, Any], *, is_required: bool) -> None:
        schema = _settled(schema, root)
        self.name, self.is_required = name, is_required
        self.description = str(schema.get("description") or "")
        self.default = "" if schema.get("default") is None else _as_text(schema["default"])
        own, items = _types(schema), _types(_settled(schema.get("items"), root))
        others = (_types(_settled(option, root)) or ["any"] for option in _options(schema))
        self.types = own or [*dict.fromkeys(chain(*others))] or ["any"]
        is_list = own == ["array"] and items
        self.kind = f"array of {' or '.join(items)}" if is_list else " or ".join(self.types)
        allowed = [schema["const"]] if "const" in schema else schema.get("enum")
        self.choices: list[Any] = allowed or ([True, False] if own == ["boolean"] else [])

    def read(self, typed: str) -> Any:
        """Text that is not JSON is passed on as it is, for the schema's check to explain."""
        if self.types == ["string"]:
            return typed
        try:
            return json.loads(typed, parse_constant=str)
        except (ValueError, RecursionError):
            return typed


class Form:
    """A field that is left empty is left out of the call."""

    def __init__(self, widgets: Widgets, on_edit: Callable[[], None]) -> None:
        self._widgets, self._on_edit = widgets, on_edit
        self._fields: list[tuple[Parameter, Any]] = []
        self.widget = widgets.box("pb-form")

    def show(self, tool: Armament | None) -> None:
        parameters = _parameters_of(tool) if tool else []
        self._fields, children = [(each, self._field(each)) for each in parameters], []
        for parameter, field in self._fields:
            field.observe(lambda change: self._on_edit(), "value")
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
        hint = f"default: {one_line(parameter.default, 80)}" if parameter.default else ""
        if parameter.choices:
            options = [(one_line(_as_text(c), 80), n) for n, c in enumerate(parameter.choices)]
            unset = (f"({hint or 'not set'})", "")
            return self._widgets.make("Dropdown", options=[unset, *options])
        example = _EXAMPLES.get(parameter.types[0], "")
        if example or parameter.name in _LONG_TEXTS:
            return self._widgets.make("Textarea", rows=3, placeholder=hint or example)
        return self._widgets.make("Text", placeholder=hint)


def _offered(*buttons: tuple[Any, object]) -> list[Any]:
    return [button for button, is_offered in buttons if is_offered]


def _identity(row: Row | None) -> object:
    return row and (row.key, row.tool and row.tool.parameters)


def _tool_html(group: Group, tool: Armament) -> str:
    used = use_html(tool)
    facts = [escape(one_line(group.title, 80)), group.state_html]
    facts.append(f"{used} a call" if used else "not called yet")
    about = escape(readable(tool.description).strip()[:_LONGEST_DESCRIPTION])
    return f'{_top(tool.name, facts)}<div class="pb-about">{about}</div>'


def _group_html(group: Group) -> str:
    top = _top(group.title, [group.state_html, count(len(group.tools), "tool")])
    if group.library:
        terms = f"Give it to an agent with --tools {group.title}."
        return top + _block(repr(group.library)) + div("note", escape(terms))
    if group.server is None or group.state == _NEEDS_APPROVAL:
        return top
    server = group.server.server
    approval = "run without approval" if server.trust else "need approval"
    terms = f"Give it to an agent with --tools {server.name}. Its tools {approval}."
    return top + _block(server.target) + div("note", escape(terms))


def _top(title: str, facts: list[str]) -> str:
    line = div("note", " · ".join(filter(None, facts)))
    return f'<div class="pb-title">{escape(one_line(title, 200))}</div>{line}'


def _notes(row: Row) -> str:
    group, tool = row
    if group.state == UNAVAILABLE:
        return div("warning", _ELSEWHERE)
    if group.server and group.state == _NEEDS_APPROVAL:
        definition = start_approval(group.server.server).detail
        return div("warning", _SHARED) + _block(definition)
    found = group.problems if tool is None or group.state in ("failed", "needs sign-in") else []
    return "".join(div("failure", escape(problem)) for problem in found)


def _block(text: str) -> str:
    # Not masked, which could hide part of a command that is about to be allowed.
    return div("block", tagged("pre", "pre", html.escape(visible(text))))


def _result_html(tool: Armament, result: ArmamentResult) -> str:
    pictures = box("inset", *map(picture, result.images))
    remark = f"{result.execution_time_ms:,} ms" if result.execution_time_ms else ""
    parts = (result_box(result), pictures)
    card = call_box(one_line(tool.name, 100), outcome(result), *parts, remark=remark).html()
    return card + "".join(div("warning", escape(doubt)) for doubt in result.doubts)


def _label(parameter: Parameter) -> str:
    parts = [
        span("strong", one_line(parameter.name, 80)),
        span("faint", one_line(parameter.kind, 80)),
        span("waiting", "required") if parameter.is_required else "",
    ]
    about = escape(one_line(parameter.description, 400))
    about = f'<div style="font-size:12px;opacity:0.72">{about}</div>' if about else ""
    return f'<div class="pb-label">{"&ensp;".join(filter(None, parts))}{about}</div>'


def _settled(schema: Any, root: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Follows a local `$ref`, and takes "X or null" as X."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}
    inner: Any = None
    if str(pointer := schema.get("$ref")).startswith("#/"):
        inner = root
        for step in str(pointer).split("/")[1:]:
            inner = inner.get(step) if isinstance(inner, dict) else None
    elif len(options := _options(schema)) == 1:
        inner = options[0]
    return {**_settled(inner, root, depth + 1), **schema}


def _options(schema: dict[str, Any]) -> list[Any]:
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    return [option for option in options if option != {"type": "null"}]


def _types(schema: dict[str, Any]) -> list[str]:
    given = schema.get("type")
    if isinstance(given, list):
        return [kind for kind in given if kind != "null"]
    return [str(given)] if given else []


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _parameters_of(tool: Armament) -> list[Parameter]:
    """One for each property, or `_ALL_AT_ONCE` if fields would not do."""
    root, required = tool.parameters, tool.required_params
    properties = _settled(root, root).get("properties") or {}
    if len(properties) > _MOST_FIELDS or (not properties and any(map(root.get, _OPEN_ENDED))):
        return [_ALL_AT_ONCE]
    return [Parameter(n, each, root, is_required=n in required) for n, each in properties.items()]


_ANY_OBJECT = {"type": "object", "description": "All of them, as JSON.", "default": {}}
_ALL_AT_ONCE = Parameter("arguments", _ANY_OBJECT, {}, is_required=False)
