"""Remembers the statements that models ran in one namespace, and which of them each one used.

It keeps text and names. Of the values it keeps only small ones, to see when the user rebinds them.
"""

import ast
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, NamedTuple

from paladin_nb.adapters.arsenal.contents import ATOMS, is_data
from paladin_nb.adapters.arsenal.effects import RANDOM, Effects
from paladin_nb.adapters.variables import is_table
from paladin_nb.core.context import current
from paladin_nb.core.tools import shorten

MOST_STATEMENTS = 5_000
_ITEMS_SEEN, _LONGEST_KEPT = 20, 1_000
_ABSENT = object()
_numbers = count(1)


class Origin(NamedTuple):
    """A call's code, and the outermost run and the execution of a cell that it was a part of."""

    code: str
    run: int
    question: str
    cell: str | None
    execution: int


@dataclass(eq=False)
class Statement:
    """Number `index` in its call's code. `number` orders it among all statements."""

    origin: Origin
    index: int
    number: int = field(default_factory=_numbers.__next__)
    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    # The frames and dicts to which it added a column or a key.
    widens: set[str] = field(default_factory=set)
    # For each name that it read or changed, the statement that last wrote to it, if one did.
    after: dict[str, int] = field(default_factory=dict)
    # The nearest built-in class of what it raised.
    error: str = ""
    is_cut_off: bool = False

    @property
    def writes(self) -> set[str]:
        return self.binds | self.changes


@dataclass(eq=False)
class RanCode:
    """What an export needs of one call. `scope` is the id of the run's `variables`, or of None.

    `rebound` and `altered` say when other code last did that to a variable, as a statement's
    number. `earlier` is shared by all calls in a namespace.
    """

    origin: Origin
    scope: int
    earlier: dict[int, Statement]
    rebound: dict[str, int]
    altered: dict[str, int]
    statements: list[Statement] = field(default_factory=list)


class CodeLog:
    def __init__(self) -> None:
        self._statements: dict[int, Statement] = {}
        self._writers: dict[str, int] = {}
        self._marks: dict[str, _Mark] = {}
        # Replaced and never changed, so that calls can share them.
        self._rebound: dict[str, int] = {}
        self._altered: dict[str, int] = {}
        self._cell: str | None = None
        self._execution = 0

    @property
    def tables(self) -> tuple[dict[str, Any], ...]:
        """What it knows of each name, which must go wherever the name's value does."""
        return self._writers, self._marks

    def begin_cell(self, cell: str | None) -> None:
        self._cell, self._execution = cell, self._execution + 1

    def begin_call(self, code: str, namespace: dict[str, Any]) -> RanCode:
        self._catch_up(namespace)
        here = current()
        root = here.run.root if here.run else None
        run, question = (root.id, shorten(root.task.own_text, 300)) if root else (0, "")
        origin = Origin(code, run, question, self._cell, self._execution)
        scope = id(here.options.variables)
        return RanCode(origin, scope, self._statements, self._rebound, self._altered)

    @contextmanager
    def running(self, ran: RanCode, node: ast.stmt, namespace: dict[str, Any]) -> Iterator[None]:
        """Adds the next statement to `ran`, however it ends."""
        effects, error = Effects(node, namespace), None
        statement = Statement(ran.origin, len(ran.statements), reads=effects.reads)
        writers = self._writers.copy()
        widths = {name: _width(namespace.get(name)) for name in effects.reads}
        ran.statements.append(statement)
        try:
            yield
        except BaseException as raised:
            error = raised
            statement.is_cut_off |= not isinstance(error, Exception | SystemExit)
            statement.error = next(
                kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"
            )
            raise
        finally:
            statement.binds, statement.changes = effects.made(error)
            del error  # It holds this frame, and so the old values.
            statement.widens = {n for n in widths if _width(namespace.get(n)) > widths[n]}
            used = statement.reads | statement.changes
            statement.after = {name: writers[name] for name in used & writers.keys()}
            self._add(statement, namespace)

    def _add(self, statement: Statement, namespace: dict[str, Any]) -> None:
        written = statement.writes
        if RANDOM in statement.binds:
            statement.after.pop(RANDOM, None)
        elif RANDOM not in self._writers:  # With no seed, no draw depends on the ones before it.
            written -= {RANDOM}
        self._writers.update(dict.fromkeys(written, statement.number))
        for name in written | statement.reads:
            self._marks[name] = _Mark(namespace.get(name, _ABSENT))
        if written:
            self._statements[statement.number] = statement
        if len(self._statements) > MOST_STATEMENTS:
            del self._statements[next(iter(self._statements))]

    def _catch_up(self, namespace: dict[str, Any]) -> None:
        """Notes what other code has done since the last call."""
        now, rebound, altered = next(_numbers), {}, {}
        for name, mark in [*self._marks.items()]:
            value = namespace.get(name, _ABSENT)
            if not mark.is_of(value):
                self._writers.pop(name, None)
                del self._marks[name]
                # What is deleted is not there to be put back.
                rebound[name] = 0 if value is _ABSENT else now
            elif mark.glance != _glance(value):
                self._marks[name], altered[name] = _Mark(value), now
        self._rebound = self._rebound | rebound if rebound else self._rebound
        self._altered = self._altered | altered if altered else self._altered


class _Mark:
    """Knows a value again. An id alone would not do, since a new value may be given an old id."""

    def __init__(self, value: Any) -> None:
        self._id, self.glance = id(value), _glance(value)
        self._weak: weakref.ref[Any] | None = None
        with suppress(TypeError):
            self._weak = weakref.ref(value)
        self._kept = value if _is_small(value) else None

    def is_of(self, value: Any) -> bool:
        return id(value) == self._id and (self._weak is None or self._weak() is value)


def _is_small(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return len(value) <= _ITEMS_SEEN and all(map(_is_small_atom, _first_items(value)))
    return _is_small_atom(value)


def _is_small_atom(value: Any) -> bool:
    return type(value) in ATOMS and value.__sizeof__() <= _LONGEST_KEPT


def _first_items(value: Any) -> list[Any]:
    return [*islice(value.values() if type(value) is dict else value, _ITEMS_SEEN)]


def _glance(value: Any) -> Any:
    """What can be seen of a value in microseconds."""
    if type(value) in (list, tuple, dict, set):
        return len(value), [
            each if _is_small_atom(each) else id(each) for each in _first_items(value)
        ]
    return getattr(value, "shape", None) if is_data(value) else type(value).__name__


def _width(value: Any) -> int:
    if type(value) is dict:
        return len(value)
    return sum(getattr(value, "shape", ())[1:]) if is_table(value) else 0
