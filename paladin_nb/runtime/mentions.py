"""Finds what a task names."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from paladin_nb.adapters.variables import is_frame
from paladin_nb.core.agent import Definition
from paladin_nb.runtime.fields import NAME, marks

_SUBJECT = re.compile(rf"\s*({NAME})\s*(?:$|[.\[])")
_WORD = re.compile(rf"(?<!\w){NAME}")


def mentioned(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The data that is named in backticks, and then the frames that are named as bare words."""
    quoted = [subject[1] for _, span in marks(body) if (subject := _SUBJECT.match(span))]
    words = dict.fromkeys(_WORD.findall(body))
    names = [
        *(name for name in quoted if name in variables and _is_data(variables[name])),
        *(word for word in words if word in variables and is_frame(variables[word])),
    ]
    return {name: variables[name] for name in names}


def _is_data(value: Any) -> bool:
    is_code = inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)
    return not is_code and not isinstance(value, Definition)
