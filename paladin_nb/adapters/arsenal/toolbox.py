"""The tools of one agent, with the checks that come before and after every call."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import partial

from paladin_nb.adapters.arsenal import prompts
from paladin_nb.adapters.arsenal.schemas import check_arguments
from paladin_nb.adapters.arsenal.tool import SEPARATOR, Tool, ToolSource
from paladin_nb.adapters.secrets import mask_error, masked
from paladin_nb.core.context import clock_stopped, current, time_limit
from paladin_nb.core.errors import (
    ArsenalError,
    ConfigurationError,
    RunHalted,
    ToolNotFound,
    ToolTimeout,
    did_you_mean,
)
from paladin_nb.core.tools import (
    BUILT_IN,
    PYTHON_TOOL,
    Approval,
    Approver,
    Armament,
    ArmamentCall,
    ArmamentResult,
    leave_result,
    not_run,
    result_left,
    stopped,
)

# Given a tool, its call, and the way to really make it with a tool: may answer in its place.
Intercept = Callable[
    [Tool, ArmamentCall, Callable[[Tool], Awaitable[ArmamentResult]]], Awaitable[ArmamentResult]
]


class Toolbox:
    """Implements `ArsenalPort`: checks a call, gets it approved, times it and masks its result."""

    def __init__(
        self,
        members: Sequence[Tool | ToolSource],
        approve: Approver,
        intercept: Intercept = lambda tool, call, make: make(tool),
    ) -> None:
        self._members, self._approve, self._intercept = members, approve, intercept
        self._sources = [member for member in members if not isinstance(member, Tool)]
        self._tools = _by_name([member for member in members if isinstance(member, Tool)])
        self._order = asyncio.Lock()

    async def list_armaments(self) -> list[Armament]:
        await self._ask_sources()
        return [tool.armament for tool in self._tools.values()]

    def validate_call(self, call: ArmamentCall) -> None:
        if (tool := self._find(call.tool_name)) is None:
            hint = did_you_mean(call.tool_name, self._tools)
            raise ToolNotFound(prompts.UNKNOWN_TOOL.format(name=call.tool_name[:100], hint=hint))
        check_arguments(tool.armament, call.arguments)

    async def invoke(self, call: ArmamentCall) -> ArmamentResult:
        try:
            return await self._invoke(call)
        except (asyncio.CancelledError, RunHalted) as error:
            leave_result(error, result_left(error, call.call_id) or not_run(call.call_id))
            raise
        except ArsenalError as error:
            mask_error(error)
            raise

    async def _invoke(self, call: ArmamentCall) -> ArmamentResult:
        if self._find(call.tool_name) is None:
            await self._ask_sources(refresh=True)
        self.validate_call(call)
        tool = self._find(call.tool_name)
        assert tool is not None
        async with self._order if tool.in_order else nullcontext():
            return await self._intercept(tool, call, partial(self._make, call=call))

    def _find(self, name: str) -> Tool | None:
        if tool := self._tools.get(name):
            return tool
        # A server's descriptions speak of its tools without the server's name, and models follow.
        meant = [
            tool
            for full, tool in self._tools.items()
            if tool.armament.source.startswith("mcp:") and full.partition(SEPARATOR)[2] == name
        ]
        return meant[0] if len(meant) == 1 else None

    async def _ask_sources(self, *, refresh: bool = False) -> None:
        if self._sources:
            tools: list[Tool] = []
            for member in self._members:
                tools += (
                    [member] if isinstance(member, Tool) else await member.tools(refresh=refresh)
                )
            self._tools = _by_name(tools)

    async def _make(self, tool: Tool, call: ArmamentCall) -> ArmamentResult:
        if tool.approve:
            with clock_stopped():
                if not await self._approve(_approval(tool.armament, call)):
                    return ArmamentResult.failed(call.call_id, prompts.REFUSED, fault="Refused")
        started, result = time.perf_counter(), stopped(call.call_id)
        async with time_limit(tool.timeout):
            try:
                return _masked(await tool.run(call), started)
            except (asyncio.CancelledError, RunHalted) as error:
                result = _masked(result_left(error, call.call_id) or result, started)
                leave_result(error, result)
                raise
        late = ToolTimeout(prompts.TIMED_OUT.format(name=call.tool_name, seconds=tool.timeout))
        failure = {"success": False, "output": None, "error": str(late), "fault": "ToolTimeout"}
        leave_result(late, result.model_copy(update=failure))
        raise late


def _by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if named.setdefault(tool.armament.name, tool).armament != tool.armament:
            raise ConfigurationError(f"Two tools are named {tool.armament.name!r}. Rename one.")
    return named


def _approval(armament: Armament, call: ArmamentCall) -> Approval:
    here, subject = current(), f"{armament.source}/{armament.name}"
    if (armament.source, armament.name) == (BUILT_IN, PYTHON_TOOL):
        request = "run this code", call.arguments["code"], "python"
    else:
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        request = f"call {armament.name}", arguments, "json"
    return Approval(
        here.agent_name, subject, *request, (here.run.id, here.call.id) if here.run else None
    )


def _masked(result: ArmamentResult, started: float) -> ArmamentResult:
    elapsed = round((time.perf_counter() - started) * 1000)
    # The code is the model's own, and an export must give it as it ran.
    kept = {"execution_time_ms": elapsed, "completed_code": result.completed_code}
    return masked(result).model_copy(update=kept)
