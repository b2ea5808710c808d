"""Replaces the `{name}`, `{In[n]}` and `{Out[n]}` fields of a cell's text, outside its code."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from paladin_nb.adapters.descriptions import describe
from paladin_nb.adapters.full_text import whole_text
from paladin_nb.core.messages import Message

NAME = r"[^\W\d]\w*"
_FIELD = rf"(?:In|Out)\[-?[0-9]{{1,9}}\]|{NAME}"
_BLOCK = (
    r"^[ ]{0,3}(?P<fence>`{3,}+|~{3,}+)[^`\n]*+$"
    r"(?s:.*?)(?:^[ ]{0,3}(?P=fence)[`~]*[ ]*$|\Z)"
)
_CODE_OR_FIELD = re.compile(
    rf"{_BLOCK}|(?P<ticks>`+)|\{{\{{(?P<escaped>{_FIELD})\}}\}}|\{{(?P<field>{_FIELD})\}}", re.M
)
_TICKS_OR_NEWLINE = re.compile(r"`+|\n")


def fill(
    body: str,
    variables: Mapping[str, Any],
    history: Callable[[str, int], Any] | None = None,
    *,
    shares_outputs: bool = True,
) -> Message:
    """Replaces `{name}` outside code in one pass. `{{name}}` gives `{name}`; all else is kept.

    `history("In", 3)` gives what `{In[3]}` stands for. A value that is sent in part is a doubt.
    """
    parts, end = [], 0
    texts: dict[str, str] = {}
    doubts: list[str] = []
    withheld: dict[str, Any] = {}

    def text_of(field: str) -> str:
        name, _, number = field.removesuffix("]").partition("[")
        value = history(name, int(number)) if history and number else variables[name]
        if number and name == "Out" and not shares_outputs:
            doubts.append(f"The model did not see the value of {{{field}}}, since share is schema.")
            # Not named by its number, which another kernel would not give it.
            withheld[label := f"cell output {len(withheld) + 1}"] = value
            return f"`{label}`"
        text, part = whole_text(value)
        if part:
            doubts.append(f"{{{field}}} could not be sent whole, so the model saw only {part}.")
        return text

    for match, _ in marks(body):
        field = match["field"] or match["escaped"] or ""
        if field in variables or (history and field.endswith("]")):
            if match["field"] and field not in texts:
                texts[field] = text_of(field)
            parts += [body[end : match.start()], texts[field] if match["field"] else match[0][1:-1]]
            end = match.end()
    task = Message(role="user", content="".join(parts) + body[end:], doubts=tuple(doubts))
    return task.attach(describe(withheld, samples=False))


def renumbered(body: str, numbers: Mapping[int, int]) -> str:
    """With the cell's new number in each `{In[n]}` and `{Out[n]}`."""
    parts, end = [], 0
    for match, _ in marks(body):
        name, _, number = (match["field"] or "").removesuffix("]").partition("[")
        if number and int(number) in numbers:
            parts += [body[end : match.start()], f"{{{name}[{numbers[int(number)]}]}}"]
            end = match.end()
    return "".join(parts) + body[end:]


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
