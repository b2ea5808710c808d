"""Tool calls that a small model writes as the text of its reply."""

import json
import re
from collections.abc import Sequence
from typing import Any

from paladin_nb.adapters.llm.conversation import real_name
from paladin_nb.core.messages import ToolCall
from paladin_nb.core.tools import Armament

_WRAPPERS = ("<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>", "```json", "```")
_WRAPPER = re.compile(rf"(?:{'|'.join(map(re.escape, _WRAPPERS))}|\s)*")
_KEYS = ("name", "arguments", "parameters", "type", "function", "id")
_OPENINGS = tuple(f'{bracket}{{"{key}"' for bracket in ("", "[") for key in _KEYS)


def may_become_call(start: str) -> bool:
    """Whether a reply that starts like this could turn out to be a call."""
    rest = "".join(start[_skip(start, 0) :].split())
    if rest.startswith(_OPENINGS) or "json".startswith(rest):
        return True
    return any(opening.startswith(rest) for opening in _OPENINGS + _WRAPPERS)


def written_calls(text: str, tools: Sequence[Armament]) -> list[ToolCall]:
    """The calls, if the text holds nothing else and each is to one of `tools`."""
    calls = [_as_call(value, tools) for value in _json_values(text)]
    return [call for call in calls if call] if all(calls) else []


def _skip(text: str, position: int) -> int:
    wrapper = _WRAPPER.match(text, position)
    return wrapper.end() if wrapper else position


def _json_values(text: str) -> list[Any]:
    values: list[Any] = []
    position = 0
    while (position := _skip(text, position)) < len(text):
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, position)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
    return values


def _as_call(value: Any, tools: Sequence[Armament]) -> ToolCall | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not set(value) <= set(_KEYS):
        return None
    name = real_name(str(value.get("name")), tools)
    arguments = value.get("arguments", value.get("parameters"))
    if arguments is None or all(tool.name != name for tool in tools):
        return None
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id="", name=name, arguments=text)
