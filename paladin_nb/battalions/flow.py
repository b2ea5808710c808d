"""The flow grammar. Several lines add up to one graph.

sequence = stage { "->" stage }
stage    = item { "," item }
item     = ( NAME | "(" sequence ")" ) [ "if" [ "not" ] ( "TEXT" | /REGEX/ ) ]
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from paladin_nb.battalions.team import MAX_DEPTH, MAX_EDGES, MAX_MEMBERS
from paladin_nb.core.errors import ConfigurationError, ExecutionError
from paladin_nb.core.scheduler import Graph, find_cycle

MAX_FLOW_CHARACTERS = 100_000
_TOKEN = re.compile(
    r"""(?P<space>\s+|\#.*)
      | (?P<name>[^\W\d]\w*)
      | (?P<arrow>->|→)
      | (?P<sign>[(),])
      | (?P<text>"[^"]*"|'[^']*'|“[^”]*”)
      | (?P<pattern>/(?:\\.|[^/\\])*/)""",
    re.VERBOSE,
)
# Of a line, this many characters are shown on each side of a mistake.
_SHOWN = 40


def parse_flow(text: str) -> Flow:
    """Raises `ConfigurationError`, with a caret at the place, for a typo or a cycle."""
    if len(text) > MAX_FLOW_CHARACTERS:
        raise ConfigurationError(f"A flow may have at most {MAX_FLOW_CHARACTERS:,} characters.")
    flow = _Parser(_tokens(text)).parse()
    if not flow.mentions:
        raise ConfigurationError("The flow is blank. Write one such as: drafter -> editor")
    if len(flow.names) > MAX_MEMBERS:
        raise ConfigurationError(f"A team may have at most {MAX_MEMBERS:,} members.")
    _refuse_cycle(flow)
    return flow


def _refuse_cycle(flow: Flow) -> None:
    if cycle := find_cycle(graph_of(flow.names, flow.edges)):
        pairs = set(pairwise(cycle))
        places = [token for edge, token in flow.edges.items() if edge[:2] in pairs]
        last = max(places, key=lambda token: (token.number, token.column))
        raise last.error(f"this makes {explain_cycle(cycle)}")


def graph_of(names: Iterable[str], edges: Iterable[Edge]) -> Graph:
    graph: dict[str, list[str]] = {name: [] for name in names}
    for edge in edges:
        graph[edge.target].append(edge.source)
    return graph


def explain_cycle(cycle: list[str]) -> str:
    path = " -> ".join(cycle if len(cycle) <= 8 else [*cycle[:4], "...", *cycle[-2:]])
    return f"a cycle, {path}. Each member runs once. To go round, use --until or a Council."


@dataclass
class Flow:
    """`mentions` has every name as written, and `edges` the place where each edge ends."""

    mentions: list[Token] = field(default_factory=list)
    edges: dict[Edge, Token] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(token.text for token in self.mentions))

    def check_names(self, look_up: Callable[[str], object]) -> None:
        """Points at the first name for which `look_up` raises `ConfigurationError`."""
        for name in self.names:
            try:
                look_up(name)
            except ConfigurationError as error:
                token = next(each for each in self.mentions if each.text == name)
                raise token.error(str(error)) from None


class Edge(NamedTuple):
    """From one member's name to another's. With no condition it always passes."""

    source: str
    target: str
    when: Condition | None = None

    def passes(self, output: str) -> bool:
        try:
            return self.when is None or _holds(self.when, output)
        except Exception as error:
            raise ExecutionError(
                f"The condition on {self.source} -> {self.target} raised {error!r}."
            ) from error

    @property
    def caption(self) -> str:
        return "" if self.when is None else f"if {_spelled(self.when)}"


@dataclass(frozen=True, slots=True)
class Not:
    """Passes when `condition` does not."""

    condition: Condition


# Text that the output holds in any letter case, a pattern found in it, or a function of it.
Condition = str | re.Pattern[str] | Callable[[str], object] | Not


def _holds(condition: Condition, output: str) -> bool:
    if isinstance(condition, str):
        return condition.casefold() in output.casefold()
    if isinstance(condition, re.Pattern):
        return condition.search(output) is not None
    if isinstance(condition, Not):
        return not _holds(condition.condition, output)
    return bool(condition(output))


def _spelled(condition: Condition) -> str:
    if isinstance(condition, str):
        return f'"{condition}"'
    if isinstance(condition, re.Pattern):
        return f"/{condition.pattern}/"
    if isinstance(condition, Not):
        return f"not {_spelled(condition.condition)}"
    name = getattr(condition, "__name__", "")
    return f"{name if name.isidentifier() else 'function'}()"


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


def _tokens(flow: str) -> list[Token]:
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
            found.append(_end_after(found[-1]))
    if found and found[-1].kind != "end":
        found.append(_end_after(found[-1]))
    return found


def _end_after(token: Token) -> Token:
    return token._replace(kind="end", text="", column=token.column + len(token.text))


def _in_line(line: str, number: int) -> Iterator[Token]:
    column = 0
    while column < len(line):
        match = _TOKEN.match(line, column)
        if match is None:
            raise Token("", "", line, number, column).error(_explain_stray(line[column]))
        kind, text = str(match.lastgroup), match[0]
        if kind != "space":
            kind = "->" if kind == "arrow" else kind
            is_own_kind = kind == "sign" or text in ("if", "not")
            yield Token(text if is_own_kind else kind, text, line, number, column)
        column = match.end()


def _explain_stray(character: str) -> str:
    if character in "\"'“/":
        return f"this {character} is never closed."
    if character in "-=<>":
        return "write an arrow as ->."
    return f"{character!r} has no meaning here. Use -> for a sequence and a comma for parallel."


class _Entry(NamedTuple):
    """A name that an arrow from the left leads to. `keyword` is the `if` of its condition."""

    name: Token
    when: Condition | None = None
    keyword: Token | None = None


class _Part(NamedTuple):
    """A piece of a flow: where arrows lead into it, and the names that they leave from."""

    entries: list[_Entry]
    exits: list[str]


class _Parser:
    """Recursive descent, with a method for each rule of the grammar."""

    def __init__(self, found: list[Token]) -> None:
        self._left = found[::-1]
        self._flow = Flow()
        self._joined = 0

    def parse(self) -> Flow:
        while self._left:
            for entry in self._sequence(0).entries:
                if entry.keyword:
                    raise entry.keyword.error('a condition needs an arrow, as in a -> b if "yes".')
            if not self._take("end"):
                raise self._unexpected("-> or a comma")
        return self._flow

    def _take(self, kind: str) -> Token | None:
        return self._left.pop() if self._left[-1].kind == kind else None

    def _unexpected(self, wanted: str) -> ConfigurationError:
        token = self._left[-1]
        found = repr(token.text[:40]) if token.text else "the end of the line"
        return token.error(f"expected {wanted}, not {found}.")

    def _sequence(self, depth: int) -> _Part:
        first = last = self._stage(depth)
        while arrow := self._take("->"):
            sources, last = last.exits, self._stage(depth)
            self._joined += len(sources) * len(last.entries)
            if self._joined > MAX_EDGES:
                raise arrow.error(f"a team may have at most {MAX_EDGES:,} edges.")
            for entry in last.entries:
                for source in sources:
                    edge = Edge(source, entry.name.text, entry.when)
                    self._flow.edges.setdefault(edge, entry.name)
        return _Part(first.entries, last.exits)

    def _stage(self, depth: int) -> _Part:
        items = [self._item(depth)]
        while self._take(","):
            items.append(self._item(depth))
        entries = [entry for item in items for entry in item.entries]
        return _Part(entries, [name for item in items for name in item.exits])

    def _item(self, depth: int) -> _Part:
        part = self._group(opening, depth) if (opening := self._take("(")) else self._name()
        if not (keyword := self._take("if")):
            return part
        if any(entry.keyword for entry in part.entries):
            raise keyword.error("an edge takes one condition, and this one already has one.")
        when = self._condition()
        return _Part([_Entry(entry.name, when, keyword) for entry in part.entries], part.exits)

    def _group(self, opening: Token, depth: int) -> _Part:
        if depth == MAX_DEPTH:
            raise opening.error(f"parentheses may nest at most {MAX_DEPTH} deep.")
        part = self._sequence(depth + 1)
        if self._take(")"):
            return part
        if self._left[-1].kind == "end" or self._left[-1].number > opening.number:
            raise opening.error("this ( is never closed, or a comma is missing inside it.")
        raise self._unexpected("->, a comma or )")

    def _name(self) -> _Part:
        if not (name := self._take("name")):
            raise self._unexpected("an agent's name")
        self._flow.mentions.append(name)
        return _Part([_Entry(name)], [name.text])

    def _condition(self) -> Condition:
        negated = self._take("not")
        token = self._take("text") or self._take("pattern")
        if token is None:
            raise self._unexpected('"text" in quotes or a /regex/')
        if len(token.text) == 2:
            raise token.error("this condition is empty.")
        condition = token.text[1:-1] if token.kind == "text" else _compiled(token)
        return Not(condition) if negated else condition


def _compiled(token: Token) -> re.Pattern[str]:
    try:
        return re.compile(token.text[1:-1])
    except (re.error, RecursionError, OverflowError) as error:
        raise token.error(f"this is not a regular expression: {error}.") from None
