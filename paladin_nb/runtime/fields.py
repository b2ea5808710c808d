"""Replaces the `{name}` fields of a cell's text, outside its code."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from paladin_nb.adapters.variables import as_text
from paladin_nb.core.messages import Message, user_message

NAME = r"[^\W\d]\w*"
_BLOCK = (
    r"^[ ]{0,3}(?P<fence>`{3,}+|~{3,}+)[^`\n]*+$"
    r"(?s:.*?)(?:^[ ]{0,3}(?P=fence)[`~]*[ ]*$|\Z)"
)
_CODE_OR_FIELD = re.compile(
    rf"{_BLOCK}|(?P<ticks>`+)|\{{\{{(?P<escaped>{NAME})\}}\}}|\{{(?P<field>{NAME})\}}", re.M
)
_TICKS_OR_NEWLINE = re.compile(r"`+|\n")


def fill(body: str, variables: Mapping[str, Any]) -> Message:
    """Replaces `{name}` outside code in one pass. `{{name}}` gives `{name}`; all else is kept."""
    parts, end = [], 0
    for match, _ in marks(body):
        if match["field"] in variables:
            parts += [body[end : match.start()], as_text(variables[match["field"]])]
            end = match.end()
        elif match["escaped"] in variables:
            parts += [body[end : match.start()], match[0][1:-1]]
            end = match.end()
    return user_message("".join(parts) + body[end:])


def marks(body: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each block, field and run of backticks that is not inside code, with the span it opens."""
    closings, position = _closings(body), 0
    while match := _CODE_OR_FIELD.search(body, position):
        closing = closings.get(match.start("ticks"))
        yield match, body[match.end() : closing.start()] if closing else ""
        position = (closing or match).end()


def _closings(body: str) -> dict[int, re.Match[str]]:
    """By the start of a run of backticks, the next run of that length on its line.

    A pattern would read the rest of the line again for each run that nothing closes.
    """
    closings: dict[int, re.Match[str]] = {}
    starts: dict[str, int] = {}
    for run in _TICKS_OR_NEWLINE.finditer(body):
        if run[0] == "\n":
            starts.clear()
            continue
        if run[0] in starts:
            closings[starts[run[0]]] = run
        starts[run[0]] = run.start()
    return closings
