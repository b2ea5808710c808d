"""Python functions as tools."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

from paladin_nb.adapters.arsenal.capture import (
    Capture,
    capturing_all,
    capturing_prints,
    describe_error,
)
from paladin_nb.adapters.arsenal.signatures import Signature, signature_of
from paladin_nb.adapters.arsenal.tool import DEFAULT_TOOL_TIMEOUT, Replay, Tool
from paladin_nb.adapters.arsenal.values import abridgement, as_json, is_drawing
from paladin_nb.adapters.threads import on_own_thread
from paladin_nb.core.armaments import ArmamentCall, ArmamentResult
from paladin_nb.core.errors import ConfigurationError, RunHalted
from paladin_nb.core.user import CallerThread

OPTIONS_ATTRIBUTE = "__paladin_tool__"


@dataclass(frozen=True)
class ToolOptions:
    """The options of `@pal.tool`."""

    timeout: float = DEFAULT_TOOL_TIMEOUT
    approve: bool = False
    threaded: bool = False
    replay: Replay = "run"

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise ConfigurationError("A tool's timeout must be more than 0 seconds.")
        if self.replay not in ("run", "record"):
            raise ConfigurationError(f'replay must be "run" or "record", not {self.replay!r}.')


def function_tool(function: Callable[..., Any], on_caller: CallerThread) -> Tool:
    """A tool that runs on the caller's thread, unless the function is async or `threaded`."""
    options: ToolOptions = getattr(function, OPTIONS_ATTRIBUTE, None) or ToolOptions()
    signature = signature_of(function)
    is_async = inspect.iscoroutinefunction(function)

    async def run(call: ArmamentCall) -> ArmamentResult:
        bound = _bind(function, signature, call)
        if is_async:
            return await _awaited(bound, call)
        if options.threaded:
            work = partial(_called, bound, call, capturing_prints)
            return await on_own_thread(work, "paladin-tool")
        return await on_caller(partial(_called, bound, call, capturing_all))

    in_order = not (is_async or options.threaded)
    return Tool(signature.armament, run, options.timeout, options.approve, options.replay, in_order)


def _bind(function: Callable[..., Any], signature: Signature, call: ArmamentCall) -> partial[Any]:
    positional, named = signature.convert(call.arguments)
    return partial(function, *positional, **named)


def _called(
    bound: Callable[[], Any],
    call: ArmamentCall,
    capturing: Callable[[], AbstractContextManager[Capture]],
) -> ArmamentResult:
    output = error = None
    with capturing() as capture:
        try:
            output = _output(bound(), capture)
        except RunHalted:
            raise
        except (Exception, SystemExit) as raised:
            error = describe_error(raised)
    return capture.result(call.call_id, output, error)


async def _awaited(bound: Callable[[], Any], call: ArmamentCall) -> ArmamentResult:
    with capturing_prints() as capture:
        try:
            return capture.result(call.call_id, _output(await bound(), capture))
        except RunHalted:
            raise
        except (Exception, SystemExit) as raised:
            return capture.result(call.call_id, error=describe_error(raised))


def _output(value: Any, capture: Capture) -> Any:
    output = None if is_drawing(value) else as_json(value)
    capture.hints += abridgement(value, output)
    return output
