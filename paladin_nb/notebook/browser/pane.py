"""The chosen tool or server, and the buttons that act on it."""

import asyncio
import html
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from paladin_nb.adapters.arsenal.mcp.connection import start_approval
from paladin_nb.core.armaments import BUILT_IN, Armament, ArmamentResult
from paladin_nb.core.errors import ArsenalError, InvalidArguments, PaladinError
from paladin_nb.notebook.browser.form import Form
from paladin_nb.notebook.browser.rows import Row, key_of
from paladin_nb.notebook.browser.words import brief, problems, state_html, use_html
from paladin_nb.notebook.view import calls
from paladin_nb.notebook.view.markup import count, element, escape, readable
from paladin_nb.notebook.view.parts import box
from paladin_nb.notebook.view.widgets import Widgets
from paladin_nb.runtime import listing
from paladin_nb.runtime.frontend import visible
from paladin_nb.runtime.listing import UNAVAILABLE, Group, Trial
from paladin_nb.runtime.session import session

_NEEDS_APPROVAL = "needs approval"
_ELSEWHERE = "Another kernel registered this, and code and secrets are never shared."
_SHARED = "This server comes from the registry or a file. Allow it only if you trust what it runs:"
_LONGEST_DESCRIPTION = 5000
_DOUBLE_CLICK_SECONDS = 0.5

Start = Callable[[Coroutine[Any, Any, None]], Future[None]]


class Pane:
    """`start` runs an action on the kernel's loop, so that no click waits for a tool.

    A button is disabled from its click until a moment after its action has ended. None changes its
    meaning or takes another's place, so the second click of a double click does nothing.
    """

    def __init__(self, widgets: Widgets, start: Start) -> None:
        self._start = start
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
            self._form.show(row[1] if row else None)
            if self._trial:  # It goes on unseen, and must not hold up another tool.
                self._call.disabled = False
            self._outcome.value, self._trial, self._is_asking = "", None, False
        if row is None:
            self._about.value = element("div", "faint", "No match.")
            self._actions.children = self._questions.children = ()
            return
        group, tool = row
        self._about.value = (_tool_html(group, tool) if tool else _group_html(group)) + _notes(row)
        is_allowed = group.state != _NEEDS_APPROVAL
        self._actions.children = _offered(
            (self._call, tool and is_allowed and group.state != UNAVAILABLE),
            (self._connect, group.server and is_allowed),
            (self._stop, self._trial),
            (self._drop, tool and group.key != BUILT_IN),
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
        if self._call.disabled or not (self._row and (tool := self._row[1])):
            return
        try:
            self._trial = Trial(self._row[0], tool, self._form.arguments())
        except InvalidArguments as error:
            self._show_error(error)
            return
        self._call.disabled = True
        self._outcome.value = calls.call_box(brief(tool.name, 100), calls.RUNNING).html()
        self.show(self._row)
        self._start(self._try(self._trial, tool))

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
        if not button.disabled and self._row and (server := self._row[0].server):
            self._act(button, listing.reconnect(server))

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
        if not self._drop.disabled and self._row and (tool := self._row[1]):
            self._act(self._drop, session.catalogue.unregister(tool.name))

    def _act(self, button: Any, action: Coroutine[Any, Any, None]) -> None:
        button.disabled, self._outcome.value = True, ""
        self._start(self._attempt(button, action))

    async def _attempt(self, button: Any, action: Coroutine[Any, Any, None]) -> None:
        try:
            await listing.on_io_loop(action)
        except (ArsenalError, PaladinError) as error:
            button.disabled = False
            self._show_error(error)
        else:
            self._rest(button)

    def _rest(self, button: Any) -> None:
        loop = asyncio.get_running_loop()
        self._resting[button] = loop.call_later(_DOUBLE_CLICK_SECONDS, self.wake, button)

    def _show_error(self, error: Exception) -> None:
        self._outcome.value = element("div", "failure", escape(str(error)))


def _offered(*buttons: tuple[Any, object]) -> list[Any]:
    return [button for button, is_offered in buttons if is_offered]


def _identity(row: Row | None) -> object:
    return row and (key_of(row), row[1] and row[1].parameters)


def _tool_html(group: Group, tool: Armament) -> str:
    used = use_html(session.catalogue.tally.of(tool))
    facts = [escape(brief(group.title, 80)), state_html(group)]
    facts.append(f"{used} a call" if used else "not called yet")
    about = escape(readable(tool.description).strip()[:_LONGEST_DESCRIPTION])
    return f'{_top(tool.name, facts)}<div class="pb-about">{about}</div>'


def _group_html(group: Group) -> str:
    top = _top(group.title, [state_html(group), count(len(group.tools), "tool")])
    if group.server is None or group.state == _NEEDS_APPROVAL:
        return top
    server = group.server.server
    approval = "run without approval" if server.trust else "need approval"
    terms = f"Give it to an agent with --tools {server.name}. Its tools {approval}."
    return top + _block(server.target) + element("div", "note", escape(terms))


def _top(title: str, facts: list[str]) -> str:
    line = element("div", "note", " · ".join(filter(None, facts)))
    return f'<div class="pb-title">{escape(brief(title, 200))}</div>{line}'


def _notes(row: Row) -> str:
    group, tool = row
    if group.state == UNAVAILABLE:
        return element("div", "warning", _ELSEWHERE)
    if group.server and group.state == _NEEDS_APPROVAL:
        definition = start_approval(group.server.server).detail
        return element("div", "warning", _SHARED) + _block(definition)
    found = problems(group) if tool is None or group.state == "failed" else []
    return "".join(element("div", "failure", escape(problem)) for problem in found)


def _block(text: str) -> str:
    # Not masked, which could hide part of a command that is about to be allowed.
    return element("div", "block", element("pre", "pre", html.escape(visible(text))))


def _result_html(tool: Armament, result: ArmamentResult) -> str:
    pictures = box("inset", *map(calls.picture, result.images))
    remark = f"{result.execution_time_ms:,} ms" if result.execution_time_ms else ""
    parts = (calls.result_box(result), pictures)
    return calls.call_box(
        brief(tool.name, 100), calls.outcome(result), *parts, remark=remark
    ).html()
