"""The chosen tool or server, and the buttons that act on it."""

import asyncio
import html
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from paladin_nb.adapters.arsenal.mcp.connection import start_approval
from paladin_nb.core.armaments import BUILT_IN, Armament, ArmamentResult
from paladin_nb.core.errors import ArsenalError, PaladinError
from paladin_nb.notebook.browser.form import Form
from paladin_nb.notebook.browser.kit import Kit
from paladin_nb.notebook.browser.rows import Row, key_of
from paladin_nb.notebook.browser.words import brief, problems, state_html, use_html
from paladin_nb.notebook.view import calls
from paladin_nb.notebook.view.markup import count, element, escape, readable
from paladin_nb.notebook.view.parts import box
from paladin_nb.runtime import listing
from paladin_nb.runtime.listing import UNAVAILABLE, Group
from paladin_nb.runtime.script_view import visible
from paladin_nb.runtime.session import session

_NEEDS_APPROVAL = "needs approval"
_ELSEWHERE = "Another kernel registered this, and code and secrets are never shared."
_SHARED = "This server comes from the registry or a file. Allow it only if you trust what it runs:"
_LONGEST_DESCRIPTION = 5000

Start = Callable[[Coroutine[Any, Any, None]], Future[None]]


class Pane:
    """`start` runs an action on the kernel's loop, so that no click waits for a tool."""

    def __init__(self, kit: Kit, start: Start) -> None:
        self._start = start
        self._row: Row | None = None
        self._running: Future[None] | None = None
        self._is_sure = False
        self._about, self._form, self._outcome = kit.make("HTML"), Form(kit), kit.make("HTML")
        self._call = kit.button("Call", self._on_call, "pb-main")
        self._connect = kit.button("Reconnect", self._on_connect)
        self._drop = kit.button("Unregister", self._on_drop, "pb-drop")
        self._actions = kit.box("pb-actions")
        self.widget = kit.box(
            "pb-pane", self._about, self._form.widget, self._actions, self._outcome
        )

    def show(self, row: Row | None) -> None:
        """What was typed, and the last result, stay for as long as the tool is the same."""
        before, self._row = self._row, row
        if _identity(before) != _identity(row):
            self._form.show(row[1] if row else None)
            self._outcome.value, self._running, self._is_sure = "", None, False
        if row is None:
            self._about.value, self._actions.children = element("div", "faint", "No match."), ()
            return
        group, tool = row
        self._about.value = (_tool_html(group, tool) if tool else _group_html(group)) + _notes(row)
        self._call.description = "Stop" if self._running else "Call"
        self._connect.description = (
            "Allow and connect" if group.state == _NEEDS_APPROVAL else "Reconnect"
        )
        self._drop.description = "Unregister for everyone" if self._is_sure else "Unregister"
        offered = {
            self._call: tool and group.state not in (UNAVAILABLE, _NEEDS_APPROVAL),
            self._connect: group.server,
            self._drop: tool and group.key != BUILT_IN,
        }
        self._actions.children = [button for button, is_offered in offered.items() if is_offered]

    def _on_call(self) -> None:
        if self._running:
            self._running.cancel()
        elif self._row and (tool := self._row[1]):
            self._outcome.value = calls.call_box(brief(tool.name, 100), calls.RUNNING).html()
            self._running = self._start(self._try(self._row, tool))
            self.show(self._row)

    async def _try(self, row: Row, tool: Armament) -> None:
        try:
            shown = _result_html(tool, await listing.try_tool(row[0], tool, self._form.arguments()))
        except ArsenalError as error:
            shown = element("div", "failure", escape(str(error)))
        except asyncio.CancelledError:
            shown = calls.call_box(brief(tool.name, 100), ("faint", "stopped")).html()
        if _identity(row) == _identity(self._row):
            self._outcome.value, self._running = shown, None
            self.show(self._row)

    def _on_connect(self) -> None:
        if self._row and (server := self._row[0].server):
            self._start(self._attempt(listing.reconnect(server)))

    def _on_drop(self) -> None:
        if session.catalogue.is_shared and not self._is_sure:
            self._is_sure = True
            self.show(self._row)
        elif self._row and (tool := self._row[1]):
            self._start(self._attempt(session.catalogue.unregister(tool.name)))

    async def _attempt(self, action: Coroutine[Any, Any, None]) -> None:
        self._outcome.value = ""
        try:
            await listing.on_io_loop(action)
        except (ArsenalError, PaladinError) as error:
            self._outcome.value = element("div", "failure", escape(str(error)))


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
