"""Turns the text that a small model writes into ordinary deltas and tool calls."""

import json
from collections.abc import Sequence
from uuid import uuid4

from paladin_nb.adapters.llm.local.scaffold.grammars import CALLS_START, FENCE
from paladin_nb.adapters.llm.local.scaffold.imports import with_imports
from paladin_nb.core.llm import CallDelta, Delta, TextDelta
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.tools import PYTHON_TOOL


class CodeStream:
    """Shows a block of code, while it is written, as the arguments of a call to `python`."""

    def __init__(self) -> None:
        self._text, self._shown = "", 0

    def read(self, more: str) -> list[Delta]:
        self._text += more
        if not self._text.startswith("`"):
            return [TextDelta(more)]
        fresh = _code_in(self._text)[self._shown :]
        if not fresh:
            return []
        opening = "" if self._shown else '{"code": "'
        self._shown += len(fresh)
        return [CallDelta(0, PYTHON_TOOL, opening + json.dumps(fresh, ensure_ascii=False)[1:-1])]

    def close(self) -> list[Delta]:
        return [CallDelta(0, PYTHON_TOOL, '"}')] if self._shown else []


def code_or_words(text: str) -> Message:
    if not text.startswith(FENCE):
        return Message(role="assistant", content=text.rstrip())
    return running(with_imports(_code_in(text)))


def running(code: str) -> Message:
    return Message(role="assistant", calls=(_call(PYTHON_TOOL, {"code": code}),))


def chose_python(text: str) -> bool:
    return text == CALLS_START + '{"name": "python"'


def new_calls(text: str, turn: Sequence[Message]) -> tuple[ToolCall, ...]:
    """The calls in the text, but for repeats: a tool must not act twice for one wish."""
    if not text.startswith(CALLS_START):
        return ()
    made = [(call.name, call.parsed_or_empty()) for message in turn for call in message.calls]
    before = len(made)
    for call in json.loads("[" + text.removeprefix(CALLS_START)):
        if (call["name"], call["arguments"]) not in made:
            made.append((call["name"], call["arguments"]))
    return tuple(_call(name, arguments) for name, arguments in made[before:])


def _code_in(text: str) -> str:
    return text[len(FENCE) :].rstrip("`\n")


def _call(name: str, arguments: object) -> ToolCall:
    text = json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id=f"call_{uuid4().hex[:12]}", name=name, arguments=text)
