"""The tools of one agent: each call is checked, approved and timed here."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, Protocol

from paladin_nb.adapters.secrets import mask_error, masked
from paladin_nb.core import prompts
from paladin_nb.core.citations import DOCUMENTS
from paladin_nb.core.context import clock_stopped, current, milliseconds_since, time_limit
from paladin_nb.core.errors import (
    ArsenalError,
    ConfigurationError,
    InvalidArguments,
    RunHalted,
    ToolTimeout,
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
    no_such_tool,
    not_run,
    refused,
    result_left,
    shorten,
    stopped,
)

if TYPE_CHECKING:
    from jsonschema_rs import Validator

DEFAULT_TOOL_TIMEOUT = 60.0
# Between a source's name and a tool's own. Unlike a dot, every provider allows it in a name.
SEPARATOR = "__"

Replay = Literal["run", "record"]


@dataclass(frozen=True, slots=True)
class Tool:
    """An armament with the code behind it. `run` is given arguments that fit the schema.

    The calls of one agent to tools that are `in_order` run one after another, as it wrote them.
    """

    armament: Armament
    run: Callable[[ArmamentCall], Awaitable[ArmamentResult]]
    timeout: float = DEFAULT_TOOL_TIMEOUT
    approve: bool = False
    replay: Replay = "run"
    in_order: bool = False
    # What its results depend on besides the call, such as the values that a `partial` binds.
    bound: Any = None
    # A digest of its code, if it is a function that replays by record.
    body: str = ""


class ToolSource(Protocol):
    """A set of tools that may change, such as a server's."""

    @property
    def name(self) -> str: ...

    @property
    def replay(self) -> Replay: ...

    @property
    def identity(self) -> dict[str, Any]:
        """What its tools and their results depend on, besides its name."""

    def offers(self, name: str) -> bool:
        """Whether a tool of this name may be used, if there is one. It asks no server."""

    async def tools(self, *, refresh: bool = False) -> Sequence[Tool]:
        """The current tools. It is asked before every request, so it must be cheap."""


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
        self._tools = _by_name([member for member in members if isinstance(member, Tool)])
        self._order = asyncio.Lock()

    async def list_armaments(self) -> list[Armament]:
        await self._ask_sources()
        return [tool.armament for tool in self._tools.values()]

    def validate_call(self, call: ArmamentCall) -> None:
        self._tool_for(call)

    async def invoke(self, call: ArmamentCall) -> ArmamentResult:
        try:
            if self._find(call.tool_name) is None:
                await self._ask_sources(refresh=True)
            tool = self._tool_for(call)
            async with self._order if tool.in_order else nullcontext():
                return await self._intercept(tool, call, partial(self._approve_and_run, call=call))
        except (asyncio.CancelledError, RunHalted) as error:
            leave_result(error, result_left(error, call.call_id) or not_run(call.call_id))
            raise
        except ArsenalError as error:
            mask_error(error)
            raise

    def _tool_for(self, call: ArmamentCall) -> Tool:
        """Raises unless the tool exists and the arguments fit it."""
        if (tool := self._find(call.tool_name)) is None:
            raise no_such_tool(call.tool_name, self._tools)
        _check_arguments(tool.armament, call.arguments)
        return tool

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
        tools: list[Tool] = []
        for member in self._members:
            tools += [member] if isinstance(member, Tool) else await member.tools(refresh=refresh)
        self._tools = _by_name(tools)

    async def _approve_and_run(self, tool: Tool, call: ArmamentCall) -> ArmamentResult:
        if tool.approve:
            with clock_stopped():
                decision = await self._approve(approval_for(tool.armament, call))
            if not decision.is_allowed:
                return masked(refused(call.call_id, decision.reason))
        started, result = time.perf_counter(), stopped(call.call_id)
        async with time_limit(tool.timeout):
            try:
                return _masked(await tool.run(call), started)
            except (asyncio.CancelledError, RunHalted) as error:
                result = _masked(result_left(error, call.call_id) or result, started)
                leave_result(error, result)
                raise
        # Reached only once the time has run out, which ends the block above quietly.
        late = ToolTimeout(prompts.TIMED_OUT.format(name=call.tool_name, seconds=tool.timeout))
        failure = {"success": False, "output": None, "error": str(late), "fault": "ToolTimeout"}
        leave_result(late, result.model_copy(update=failure))
        raise late


def _by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        first = named.setdefault(tool.armament.name, tool)
        if (first.armament, first.bound) != (tool.armament, tool.bound):
            how = " with name=" * (tool.armament.source == DOCUMENTS)
            raise ConfigurationError(
                f"Two tools are named {tool.armament.name!r}. Rename one{how}."
            )
    return named


def approval_for(armament: Armament, call: ArmamentCall) -> Approval:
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
    elapsed = milliseconds_since(started)
    return masked(result).model_copy(update={"execution_time_ms": elapsed})


def check_armament(armament: Armament) -> None:
    """Raises `InvalidArguments` for a blank name or a schema that cannot be used."""
    if not armament.name.strip():
        raise InvalidArguments("A tool's name cannot be blank.")
    _validator_of(armament)


def _check_arguments(armament: Armament, arguments: dict[str, Any]) -> None:
    """Raises `InvalidArguments`, saying what is wrong, unless the arguments fit the tool."""
    if missing := [name for name in armament.required_params if name not in arguments]:
        raise InvalidArguments(f"{armament.name} needs a value for {', '.join(missing)}.")
    validator = _validator_of(armament)
    try:
        faults = [
            f"{'.'.join(map(str, error.instance_path)) or 'arguments'}: {error.message}"
            for error in islice(validator.iter_errors(arguments), 3)
        ]
    except ValueError as error:
        faults = [str(error)]
    if faults:
        reasons = "; ".join(shorten(fault, 400) for fault in faults)
        raise InvalidArguments(f"Wrong arguments for {armament.name}. {reasons}")


def _validator_of(armament: Armament) -> "Validator":
    try:
        return _compile(json.dumps(armament.parameters))
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise InvalidArguments(f"The schema of {armament.name} is invalid: {reason}") from None


@lru_cache(maxsize=4096)
def _compile(schema: str) -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(json.loads(schema), offline=True)
