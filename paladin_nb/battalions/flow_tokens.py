"""The words and signs of a flow, each with its place."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from paladin_nb.core.errors import ConfigurationError

_TOKEN = re.compile(
    r"""(?P<space>\s+|\#.*)
      | (?P<name>[^\W\d]\w*)
      | (?P<arrow>->|→)
      | (?P<sign>[(),])
      | (?P<text>"[^"]*"|'[^']*'|“[^”]*”)
      | (?P<pattern>/(?:\\.|[^/\\])*/)""",
    re.VERBOSE,
)
_SHOWN = 40


class Token(NamedTuple):
    """`kind` is name, text, pattern, end (of a line), or the sign or keyword itself."""

    kind: str
    text: str
    line: str
    number: int
    column: int

    def error(self, message: str) -> ConfigurationError:
        """The message, then this token's line with a caret under it."""
        start = max(self.column - _SHOWN, 0)
        shown = re.sub(r"\s", " ", self.line[start : self.column + _SHOWN])
        caret = " " * (self.column - start) + "^"
        return ConfigurationError(f"Line {self.number}: {message}\n  {shown}\n  {caret}")


def tokens(flow: str) -> list[Token]:
    """A line goes on after an arrow or a comma, before an arrow, and inside parentheses."""
    found: list[Token] = []
    depth = 0
    for number, line in enumerate(flow.splitlines() or [""], 1):
        for token in _in_line(line, number):
            if token.kind == "->" and found and found[-1].kind == "end":
                found.pop()
            depth += (token.kind == "(") - (token.kind == ")")
            found.append(token)
        if found and depth <= 0 and found[-1].kind not in ("->", ",", "end"):
            found.append(_after(found[-1]))
    if found and found[-1].kind != "end":
        found.append(_after(found[-1]))
    return found


def _after(token: Token) -> Token:
    return token._replace(kind="end", text="", column=token.column + len(token.text))


def _in_line(line: str, number: int) -> Iterator[Token]:
    column = 0
    while column < len(line):
        match = _TOKEN.match(line, column)
        if match is None:
            raise Token("", "", line, number, column).error(_explain(line[column]))
        kind, text = str(match.lastgroup), match[0]
        if kind != "space":
            kind = "->" if kind == "arrow" else kind
            is_own_kind = kind == "sign" or text in ("if", "not")
            yield Token(text if is_own_kind else kind, text, line, number, column)
        column = match.end()


def _explain(character: str) -> str:
    if character in "\"'“/":
        return f"this {character} is never closed."
    if character in "-=<>":
        return "write an arrow as ->."
    return f"{character!r} has no meaning here. Use -> for a sequence and a comma for parallel."
