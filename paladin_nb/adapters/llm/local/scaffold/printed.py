"""Reads a typed answer from what the model's code printed, one `name: value` for each field.

That saves a request, and a small model that copies a number may change it.
"""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from paladin_nb.adapters.llm.local.scaffold import prompts
from paladin_nb.adapters.llm.local.scaffold.brevity import result_text
from paladin_nb.adapters.llm.local.scaffold.schemas import plain_fields
from paladin_nb.adapters.llm.local.scaffold.transcript import without_figures
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Message
from paladin_nb.core.tools import PYTHON_TOOL

_NOT_ONE_VALUE = re.compile(
    r"dtype: |rows x \d+ columns|^<[\w.]+ |^shape: \(|^\w+Result\(", re.MULTILINE
)
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d\d?)?")
_MOST_NANS = 2
_LONGEST_LIST = 5000
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


def answer(request: LlmRequest) -> str:
    """The answer as JSON, or nothing if it takes the model to put it in form."""
    import jsonschema_rs

    schema: Mapping[str, Any] = request.output_schema or {}
    texts = _values(request.turn[-1], plain_fields(schema))
    value = {name: _typed(text, schema["properties"][name]["type"]) for name, text in texts.items()}
    if not value or any("\n" in str(each) for each in value.values()):
        return ""
    is_valid = jsonschema_rs.is_valid(dict(schema), value)
    return json.dumps(value, ensure_ascii=False) if is_valid else ""


def checked(request: LlmRequest) -> LlmRequest:
    """The request, in which code that printed no usable value for a field has failed.

    A nan is most often an oversight. If it keeps coming, a text field takes it. A number never
    does, since the model would make one up in its place.
    """
    schema: Mapping[str, Any] = request.output_schema or {}
    turn, nans = [], 0
    for result in request.turn:
        texts, fault = _values(result, plain_fields(schema)), ""
        nans += "nan" in texts.values()
        for name, text in reversed(texts.items()):
            takes_nan = nans > _MOST_NANS and schema["properties"][name]["type"] == "string"
            if text == "nan" and not takes_nan:
                fault = prompts.NOT_A_NUMBER.format(field=name)
            elif _NOT_ONE_VALUE.search(result_text(text)):
                fault = prompts.NOT_ONE_VALUE.format(field=name)
        failure = {"failed": True, "content": fault}
        turn.append(result.model_copy(update=failure) if fault else result)
    return replace(request, turn=tuple(turn))


def _values(result: Message, fields: list[str]) -> dict[str, str]:
    """The text printed for each field, or nothing unless all were printed."""
    if result.tool_name != PYTHON_TOOL or result.failed or not fields:
        return {}
    # The tool's own remarks follow the output.
    rest = "\n" + without_figures(result).partition("\nNote: ")[0]
    texts = []
    for name in fields:
        before, label, rest = rest.partition(f"\n{name}: ")
        if not label:
            return {}
        texts.append(before)
    return dict(zip(fields, [*texts[1:], rest.rstrip()], strict=True))


def _typed(text: str, kind: str) -> Any:
    """Text that is not of the kind stays text, and so fails the schema."""
    if kind == "string":
        return _as_prose(result_text(text))
    if kind == "boolean":
        return _TRUTH.get(text.lower(), text)
    if not _NUMBER.fullmatch(text):
        return text
    try:
        number = json.loads(text)
    except ValueError:  # Python refuses an integer of thousands of digits.
        return text
    return int(number) if kind == "integer" and number % 1 == 0 else number


def _as_prose(text: str) -> str:
    """A list of names or numbers loses its brackets and quotes."""
    if text.startswith("[") and len(text) <= _LONGEST_LIST:
        with suppress(ValueError, SyntaxError, TypeError):
            items = ast.literal_eval(text)
            # NumPy prints names with no commas between them, which Python would read as one.
            is_whole = "".join(text.split()) == "".join(repr(items).split())
            if is_whole and all(isinstance(each, str | int | float) for each in items):
                return ", ".join(map(str, items))
    return text
