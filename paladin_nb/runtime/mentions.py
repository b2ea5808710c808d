"""How a task refers to variables: `{name}` is replaced, and a named variable is described."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from paladin_nb.adapters.arsenal.values import as_text
from paladin_nb.adapters.variables import is_frame
from paladin_nb.core.agent import Definition

_NAME = r"[^\W\d]\w*"
_CODE = (
    r"(?P<block>^[ ]{0,3}(?P<fence>`{3,}|~{3,})[^`\n]*$"
    r"(?s:.*?)(?:^[ ]{0,3}(?P=fence)[`~]*[ ]*$|\Z))"
    r"|(?<!`)(?P<ticks>`+)(?!`)(?P<span>[^\n]+?)(?<!`)(?P=ticks)(?!`)"
)
_CODE_OR_FIELD = re.compile(
    rf"{_CODE}|\{{\{{(?P<escaped>{_NAME})\}}\}}|\{{(?P<field>{_NAME})\}}", re.M
)
_SUBJECT = re.compile(rf"\s*({_NAME})\s*(?:$|[.\[])")
_WORD = re.compile(rf"(?<!\w){_NAME}")


def fill(body: str, variables: Mapping[str, Any]) -> str:
    """Replaces `{name}` outside code in one pass. `{{name}}` gives `{name}`; all else is kept."""

    def replacement(match: re.Match[str]) -> str:
        if match["field"] in variables:
            return as_text(variables[match["field"]])
        return match[0][1:-1] if match["escaped"] in variables else match[0]

    return _CODE_OR_FIELD.sub(replacement, body)


def mentioned(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The data that is named in backticks, and then the frames that are named as bare words."""
    spans = (match["span"] for match in _CODE_OR_FIELD.finditer(body) if match["span"])
    quoted = [subject[1] for span in spans if (subject := _SUBJECT.match(span))]
    words = dict.fromkeys(_WORD.findall(body))
    names = [
        *(name for name in quoted if name in variables and _is_data(variables[name])),
        *(word for word in words if word in variables and is_frame(variables[word])),
    ]
    return {name: variables[name] for name in names}


def _is_data(value: Any) -> bool:
    is_code = inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)
    return not is_code and not isinstance(value, Definition)
