"""Python functions as tools."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from paladin_nb.adapters.arsenal.capture import (
    Capture,
    capturing_all,
    capturing_prints,
    describe_error,
    open_capture,
)
from paladin_nb.adapters.arsenal.signatures import Signature, signature_of, without_secrets
from paladin_nb.adapters.arsenal.tool import DEFAULT_TOOL_TIMEOUT, Replay, Tool
from paladin_nb.adapters.arsenal.values import abridgement, as_json, is_drawing
from paladin_nb.core.errors import ConfigurationError, RunHalted
from paladin_nb.core.tools import ArmamentCall, ArmamentResult, ToolRunner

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


def function_tool(function: Callable[..., Any], runner: ToolRunner) -> Tool:
    """A tool that runs on the caller's thread, unless the function is async or `threaded`."""
    options, signature = _options(function), signature_of(function)

    async def run(call: ArmamentCall) -> ArmamentResult:
        with open_capture(call.call_id) as capture:
            begun = _Call(function, signature, call, capture)
            if inspect.iscoroutinefunction(function):
                return await runner.on_loop(begun.awaited)
            if options.threaded:
                result = await runner.on_thread(partial(begun.called, capturing_prints))
            else:
                result = await runner.on_caller(partial(begun.called, capturing_all))
            return result or await runner.on_loop(begun.awaited)

    in_order = not (options.threaded or inspect.iscoroutinefunction(inspect.unwrap(function)))
    tool = Tool(signature.armament, run, options.timeout, options.approve, options.replay, in_order)
    if options.replay == "record" and signature.bound:
        return replace(tool, bound=without_secrets(as_json(signature.bound)))
    return tool


def _options(function: Callable[..., Any]) -> ToolOptions:
    """Binding an argument keeps a function's options, and so its need for approval."""
    if options := getattr(function, OPTIONS_ATTRIBUTE, None):
        return cast(ToolOptions, options)
    return _options(function.func) if isinstance(function, partial) else ToolOptions()


class _Call:
    """One call. Even its arguments are converted off the I/O loop, since validators are code."""

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        call: ArmamentCall,
        capture: Capture,
    ) -> None:
        self._function, self._capture = function, capture
        self._convert = partial(signature.convert, call.arguments)
        self._pending: Awaitable[Any] | None = None

    def called(
        self, capturing: Callable[[Capture], AbstractContextManager[None]]
    ) -> ArmamentResult | None:
        """None if the function returned something that is still to be `awaited`."""
        positional, named = self._convert()
        output = error = None
        with capturing(self._capture):
            try:
                if inspect.isawaitable(value := self._function(*positional, **named)):
                    self._pending = value
                    return None
                output = self._output(value)
            except RunHalted:
                raise
            except (Exception, SystemExit) as raised:
                error = describe_error(raised)
        return self._capture.finish(output, error)

    async def awaited(self) -> ArmamentResult:
        if self._pending is None and (result := self.called(capturing_prints)):
            return result
        value: Any = self._pending
        output = error = None
        with capturing_prints(self._capture):
            try:
                while inspect.isawaitable(value):
                    value = await value
                output = self._output(value)
            except RunHalted:
                raise
            except (Exception, SystemExit, asyncio.CancelledError) as raised:
                # What the function waits for may be cancelled while the call itself is not.
                task = asyncio.current_task()
                if isinstance(raised, asyncio.CancelledError) and task and task.cancelling():
                    raise
                error = describe_error(raised)
        return self._capture.finish(output, error)

    def _output(self, value: Any) -> Any:
        output = None if is_drawing(value) else as_json(value)
        self._capture.hints += abridgement(value, output)
        return output
