"""A scripted model for tests of your own agents. Nothing ever falls back to it."""

import asyncio
import itertools
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Callable
from typing import Any, Self

from paladin_nb.core.llm import CallDelta, LlmEvent, LlmRequest, Reply, TextDelta, Usage
from paladin_nb.core.messages import Message, ToolCall

__all__ = ["ScriptError", "ScriptedLlm", "call"]

Answer = str | ToolCall | list[str | ToolCall] | Reply | Exception
Step = Answer | Callable[[LlmRequest], Answer]


class ScriptError(AssertionError):
    """The agent asked more often, or less often, than the script allows."""


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A step, or part of one, that calls a tool."""
    return ToolCall(id="", name=tool, arguments=json.dumps(arguments))


class ScriptedLlm:
    """An `LlmPort` that gives one step for each request, and keeps them in `requests`.

    A step is text, a `call(...)`, a list of those, a `Reply`, an error to raise, or a function from
    the request to any of these. `otherwise` answers once the steps are used up; without it, one
    request too many raises `ScriptError`. So does leaving a `with` block with steps unused.
    Each reply waits `delay` seconds, and counts a word as a token. A script is its own record, so
    its replies are neither recorded nor replayed unless `recorded` is set.
    """

    def __init__(
        self,
        *steps: Step,
        otherwise: Step | None = None,
        delay: float = 0.0,
        model_id: str = "scripted",
        recorded: bool = False,
    ) -> None:
        self.model_id, self.recorded = model_id, recorded
        self.requests: list[LlmRequest] = []
        self._steps = deque(steps)
        self._otherwise, self._delay = otherwise, delay
        self._call_numbers = itertools.count(1)

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        self.requests.append(request)
        step = self._steps.popleft() if self._steps else self._otherwise
        if step is None:
            raise ScriptError(f"The script has no step for request {len(self.requests)}.")
        await asyncio.sleep(self._delay)
        reply = self._reply(step(request) if callable(step) else step, request)
        for word in re.findall(r"\S+\s*|\s+", reply.message.content):
            yield TextDelta(word)
        for index, each in enumerate(reply.message.calls):
            yield CallDelta(index, each.name, each.arguments)
        yield reply

    def assert_finished(self) -> None:
        """Raises `ScriptError` if any step was never asked for."""
        if self._steps:
            raise ScriptError(f"{len(self._steps)} of the script's steps were never used.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if error_type is None:
            self.assert_finished()

    def _reply(self, answer: Answer, request: LlmRequest) -> Reply:
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, Reply):
            return answer
        parts = answer if isinstance(answer, list) else [answer]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = tuple(self._numbered(part) for part in parts if isinstance(part, ToolCall))
        read = sum(len(message.content.split()) for message in request.messages)
        usage = Usage(read, len(text.split()) + len(calls), dollars=0.0)
        return Reply(Message(role="assistant", content=text, calls=calls), usage, self.model_id)

    def _numbered(self, each: ToolCall) -> ToolCall:
        return each.model_copy(update={"id": each.id or f"call_{next(self._call_numbers)}"})
