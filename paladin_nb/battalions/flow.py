"""The flow grammar. Several lines add up to one graph.

sequence = stage { "->" stage }
stage    = item { "," item }
item     = ( NAME | "(" sequence ")" ) [ "if" [ "not" ] ( "TEXT" | /REGEX/ ) ]
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from paladin_nb.battalions.edges import Condition, Edge, Not
from paladin_nb.battalions.flow_tokens import Token, tokens
from paladin_nb.battalions.limits import MAX_DEPTH, MAX_EDGES, MAX_FLOW_CHARACTERS, MAX_MEMBERS
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.scheduler import find_cycle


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


def parse_flow(text: str) -> Flow:
    """Raises `ConfigurationError`, with a caret at the place, for a typo or a cycle."""
    if len(text) > MAX_FLOW_CHARACTERS:
        raise ConfigurationError(f"A flow may have at most {MAX_FLOW_CHARACTERS:,} characters.")
    flow = _Parser(tokens(text)).parse()
    if not flow.mentions:
        raise ConfigurationError("The flow is blank. Write one such as: drafter -> editor")
    if len(flow.names) > MAX_MEMBERS:
        raise ConfigurationError(f"A team may have at most {MAX_MEMBERS:,} members.")
    _refuse_cycle(flow)
    return flow


def _refuse_cycle(flow: Flow) -> None:
    graph: dict[str, list[str]] = {name: [] for name in flow.names}
    for edge in flow.edges:
        graph[edge.target].append(edge.source)
    if cycle := find_cycle(graph):
        pairs = set(pairwise(cycle))
        places = [token for edge, token in flow.edges.items() if edge[:2] in pairs]
        last = max(places, key=lambda token: (token.number, token.column))
        raise last.error(f"this makes a cycle, {spell_cycle(cycle)}. Each member runs once.")


def spell_cycle(cycle: list[str]) -> str:
    return " -> ".join(cycle if len(cycle) <= 8 else [*cycle[:4], "...", *cycle[-2:]])


class _Entry(NamedTuple):
    """A name that an arrow from the left leads to. `keyword` is the `if` of its condition."""

    name: Token
    when: Condition | None = None
    keyword: Token | None = None


class _Part(NamedTuple):
    entries: list[_Entry]
    exits: list[str]


class _Parser:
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
