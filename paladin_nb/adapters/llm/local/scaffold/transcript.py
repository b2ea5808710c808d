"""A conversation with tools, retold for a chat template that knows only user and assistant."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from paladin_nb.adapters.llm.local.scaffold import prompts
from paladin_nb.adapters.llm.local.scaffold.brevity import result_text, task_text
from paladin_nb.adapters.llm.local.scaffold.grammars import CALLS_END, CALLS_START, FENCE
from paladin_nb.adapters.llm.local.scaffold.imports import without_imports
from paladin_nb.core.handoffs import TOOL_PREFIX
from paladin_nb.core.messages import MORE, Message, ToolCall
from paladin_nb.core.prompts import ANALYST, FIGURES, NO_OUTPUT, UNSEEN_IMAGE
from paladin_nb.core.tools import PYTHON_TOOL, Armament

Line = tuple[str, str]
Turn = Sequence[Message]
_LONGEST_TABLE = 2500
_CONTROL_TOKEN = re.compile(r"<\|(?=\w+\|>)")


def code_prefix(system: str, recipes: Sequence[Line] = ()) -> list[Line]:
    """The agent's own prompt comes last, so that all agents share the reading of the examples.

    It opens the user's message: after a second system message, the model forgets the examples.
    """
    own = "" if system == ANALYST else system
    return [("system", prompts.CODE_RULES), *prompts.EXAMPLES, *recipes, ("user", own)]


def functions_prefix(system: str, tools: Sequence[Armament]) -> list[Line]:
    listed = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools
    ]
    rules = prompts.FUNCTIONS.format(tools=json.dumps(listed, ensure_ascii=False))
    return [("system", f"{system}\n\n{rules}".strip())]


def as_code(turn: Turn) -> Iterator[Line]:
    """Code in fences, and each result as the user's next message."""
    for message in turn:
        if message.role == "tool":
            yield "user", prompts.OUTPUT.format(output=result_text(without_figures(message)))
        elif message.calls:
            yield "assistant", "\n".join(map(_fenced, message.calls))
        else:
            yield _said(message)


def as_functions(turn: Turn) -> Iterator[Line]:
    """Calls and results in tags."""
    for message in turn:
        if message.role == "tool":
            yield "user", prompts.TOOL_RESPONSE.format(output=message.content)
        elif message.calls:
            calls = ({"name": c.name, "arguments": c.parsed_or_empty()} for c in message.calls)
            listed = ", ".join(json.dumps(call, ensure_ascii=False) for call in calls)
            yield "assistant", CALLS_START + listed + CALLS_END
        else:
            yield _said(message)


def as_words(turn: Turn) -> Iterator[Line]:
    """The results as part of the task, which leaves the model no call to imitate."""
    calls = [call for message in turn for call in message.calls]
    results = [
        _outcome(call, message)
        for call, message in zip(calls, (m for m in turn if m.role == "tool"), strict=False)
    ]
    said = [_said(message) for message in turn if message.role != "tool" and not message.calls]
    if said and results:
        said[0] = "user", prompts.USE_RESULTS.format(task=said[0][1], results="\n".join(results))
    yield from said


def on_the_wire(lines: Iterable[Line]) -> list[dict[str, str]]:
    """Roles alternate, and text that looks like one of the template's control tokens stays text."""
    return [
        {"role": role, "content": _CONTROL_TOKEN.sub("< |", "\n".join(text for _, text in same))}
        for role, same in groupby((line for line in lines if line[1]), key=lambda line: line[0])
    ]


def without_figures(result: Message) -> str:
    """Told of a figure, a small model goes on to describe what it has not seen."""
    return _printed(result) or result.content


def is_silent(result: Message) -> bool:
    return not result.failed and _printed(result).strip() in ("", NO_OUTPUT)


def _printed(result: Message) -> str:
    shown = FIGURES.partition("}")[2]
    lines = _abridged(result).split("\n")
    return "\n".join(line for line in lines if line != UNSEEN_IMAGE and not line.endswith(shown))


def _abridged(result: Message) -> str:
    """With each frame as its library gives it, if the fuller text would take long to read."""
    facts: Any = result.facts or {}
    content = result.content
    for short, full in facts.get(MORE, {}).get("unabridged", ()):
        content = content.replace(full, short) if len(full) > _LONGEST_TABLE else content
    return content


def _outcome(call: ToolCall, result: Message) -> str:
    """A specialist's answer stands alone. A small model would repeat its name, or its task."""
    if call.name.startswith(TOOL_PREFIX):
        return result.content
    return prompts.RESULT.format(call=_spelled(call), output=result.content)


def _said(message: Message) -> Line:
    return message.role, task_text(message)


def _fenced(call: ToolCall) -> str:
    code = call.parsed_or_empty().get("code") if call.name == PYTHON_TOOL else None
    return f"{FENCE}{without_imports(str(code or _spelled(call))).rstrip()}\n```"


def _spelled(call: ToolCall) -> str:
    arguments = (f"{name}={value!r}" for name, value in call.parsed_or_empty().items())
    return f"{call.name}({', '.join(arguments)})"
