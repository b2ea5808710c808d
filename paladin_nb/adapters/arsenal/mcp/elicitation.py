"""Puts a server's question to the user of the call that it is about, or declines it."""

import asyncio
import contextvars
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from mcp import types

from paladin_nb.adapters.arsenal.mcp.forms import NoOneThere, answer
from paladin_nb.core.context import clock_stopped, current
from paladin_nb.core.outcomes import brief
from paladin_nb.core.tools import Interview


@dataclass(eq=False)
class _Call:
    doubts: list[str]
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    bridge: object = field(default_factory=lambda: current().bridge)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


_calling: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("mcp_call", default=None)


class Elicitor:
    """The SDK's `elicitation_callback` for one connection."""

    def __init__(self, name: str, interview: Interview) -> None:
        self._name, self._interview = name, interview
        self._calls: list[_Call] = []

    @contextmanager
    def during_call(self, doubts: list[str]) -> Iterator[None]:
        """`doubts` has a sentence for each question that no person has settled."""
        self._calls.append(call := _Call(doubts))
        token = _calling.set(call)
        try:
            yield
        finally:
            _calling.reset(token)
            self._calls.remove(call)
            call.ended.set()

    async def __call__(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        # An older protocol does not say which call a question is about, so it stands for them all.
        calls = [each for each in self._calls if each is _calling.get()] or [*self._calls]
        if not calls:
            return types.ElicitResult(action="decline")
        unanswered = (
            f"The MCP server {self._name} asked “{brief(params.message)}” and got no answer"
        )
        for each in calls:  # Now, since a call may end at any moment.
            each.doubts.append(too_late := f"{unanswered} from you.")
        asking = asyncio.create_task(self._ask(params), context=calls[0].context.copy())
        waiting = [each for each in calls if each.bridge is calls[0].bridge]
        ending = asyncio.create_task(_all_ended(waiting))
        try:
            with ExitStack() as stopped:
                for each in waiting:
                    each.context.run(stopped.enter_context, clock_stopped())
                await asyncio.wait([asking, ending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ending.cancel()
            asking.cancel()
        if not asking.done():
            return types.ElicitResult(action="cancel")
        result = asking.result()
        for each in calls:
            each.doubts.remove(too_late)
            each.doubts += [] if result else [f"{unanswered}, because no one could be asked."]
        return result or types.ElicitResult(action="decline")

    async def _ask(self, params: types.ElicitRequestParams) -> types.ElicitResult | None:
        try:
            async with self._interview() as ask:
                return await answer(self._name, params, ask) if ask else None
        except NoOneThere:
            return None


async def _all_ended(calls: list[_Call]) -> None:
    for call in calls:
        await call.ended.wait()
