"""Runs that go on side by side each bind names of their own, which are merged once they have ended.

There is still one namespace. A run's bindings are put in it while its code runs and taken out again
afterwards, so nothing is copied, and magics and the functions that the code defines work as ever.

A condition, a merge function and a threaded tool see only the notebook's names, not a run's.
"""

from __future__ import annotations

import asyncio
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from paladin_nb.core.context import Run, clock_stopped, current, entering, in_steps, notify_root

# A namespace, and then any tables that keep facts about its names.
Tables = Sequence[dict[str, Any]]
_ABSENT = object()
T = TypeVar("T")


class Binding(NamedTuple):
    """What each of the `tables` holds for a name."""

    name: str
    tables: Tables
    entries: tuple[Any, ...]

    @classmethod
    def of(cls, name: str, tables: Tables, held: Tables | None = None) -> Binding:
        """As it is now, or as it is in `held`, which are copies of the tables."""
        return cls(name, tables, tuple(each.get(name, _ABSENT) for each in held or tables))

    @property
    def key(self) -> tuple[int, str]:
        return id(self.tables[0]), self.name

    def put(self) -> None:
        for table, entry in zip(self.tables, self.entries, strict=True):
            if entry is _ABSENT:
                table.pop(self.name, None)
            else:
                table[self.name] = entry


Bindings = dict[tuple[int, str], Binding]


@dataclass(eq=False)
class Scope:
    """`own` is what one of some `branches` has bound."""

    branches: SideBySide
    label: str
    own: Bindings = field(default_factory=dict)

    def visible(self) -> Bindings:
        outer = self.branches.outer
        found = outer.visible() if outer else {}
        for scope in (*self.branches.before(self.label), self):
            found |= scope.own
        return found


@contextmanager
def lent(scope: Scope | None, tables: Tables = ()) -> Iterator[None]:
    """Puts a scope's names in place for the block. What that binds in `tables` becomes its own."""
    if scope is None:
        yield
        return
    visible = scope.visible()
    displaced = {key: Binding.of(each.name, each.tables) for key, each in visible.items()}
    for binding in visible.values():
        binding.put()
    held = [table.copy() for table in tables]
    try:
        yield
    finally:
        for key, binding in visible.items():
            now = Binding.of(binding.name, binding.tables)
            if key in scope.own or now.entries[0] is not binding.entries[0]:
                scope.own[key] = now
        names = rebound(held[0], tables[0].copy()) if tables else ()
        for name in (name for name in names if name != "__builtins__"):
            old = Binding.of(name, tables, held)
            scope.own[old.key] = Binding.of(name, tables)
            displaced.setdefault(old.key, old)
        for binding in displaced.values():
            binding.put()


def lending(scope: Scope | None, work: Awaitable[T]) -> Awaitable[T]:
    """The work, with the names `lent` from each of its waits to the next."""

    def take(step: Callable[[], Any]) -> Any:
        with lent(scope):
            return step()

    return in_steps(work, take)


@asynccontextmanager
async def taking_turn() -> AsyncIterator[Scope | None]:
    """For code that will have the current scope `lent`. Runs that it starts share its names."""
    if (scope := current().scope) is None:
        yield None
        return
    async with AsyncExitStack() as stack:
        with clock_stopped():
            await stack.enter_async_context(scope.branches.turn)
        with entering(scope=None):
            yield scope


def rebound(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """The names that were bound to another value or deleted, from two copies of a namespace."""
    return [n for n in before | after if before.get(n, _ABSENT) is not after.get(n, _ABSENT)]


class SideBySide:
    """Scopes whose names are in the end those of the scope that they began in, if there is one."""

    def __init__(self) -> None:
        self.outer: Scope | None = current().scope
        # Held while names are lent, since code that awaits would let another's code in.
        self.turn: asyncio.Lock = self.outer.branches.turn if self.outer else asyncio.Lock()

    def before(self, label: str) -> list[Scope]:
        """The others whose names this one sees."""
        return []

    def _keep(self, binding: Binding) -> None:
        if self.outer:
            self.outer.own[binding.key] = binding
        else:
            binding.put()


class Rows(SideBySide):
    """The scopes of a map's rows. Of each name, only the value of the last row is kept."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[tuple[int, str], tuple[int, Binding]] = {}

    @contextmanager
    def branch(self, position: int) -> Iterator[None]:
        scope = Scope(self, "")
        try:
            with entering(scope=scope):
                yield
        finally:
            for key, binding in scope.own.items():
                if position >= self._latest.get(key, (0,))[0]:
                    self._latest[key] = position, binding

    def merge(self) -> None:
        for _, binding in self._latest.values():
            self._keep(binding)


class Branches(SideBySide):
    """The scopes of a graph's nodes, each of which maps to its parents and comes after them.

    A node sees the names of those that lead to it. One that nothing runs beside needs no scope.
    """

    def __init__(
        self, run: Run, graph: Mapping[str, Collection[str]], titles: Mapping[str, str]
    ) -> None:
        super().__init__()
        self._titles, self._run = titles, run
        self._scopes: dict[str, Scope] = {}
        # Each set of nodes is the bits of a number.
        self._bits = {label: 1 << place for place, label in enumerate(graph)}
        self._before, self._after = dict.fromkeys(graph, 0), dict.fromkeys(graph, 0)
        for label, parents in graph.items():
            for parent in parents:
                self._before[label] |= self._before[parent] | self._bits[parent]
        for label in reversed([*graph]):
            for parent in graph[label]:
                self._after[parent] |= self._after[label] | self._bits[label]

    @contextmanager
    def branch(self, label: str) -> Iterator[None]:
        if (self._before[label] | self._after[label]).bit_count() == len(self._bits) - 1:
            self.merge()
            yield
            return
        with entering(scope=self._scopes.setdefault(label, Scope(self, label))):
            yield

    def before(self, label: str) -> list[Scope]:
        return [each for each in self._in_order() if self._leads_to(each.label, label)]

    def merge(self, unfinished: Collection[str] = ()) -> None:
        """The last declared wins a clash. One of the `unfinished` loses to any that finished."""
        latest: dict[tuple[int, str], Scope] = {}
        for scope in sorted(self._in_order(), key=lambda each: each.label not in unfinished):
            for key, binding in scope.own.items():
                if (other := latest.get(key)) and other.label not in unfinished:
                    self._report(other, scope, binding)
                latest[key] = scope
        self._scopes = {}
        for key, scope in latest.items():
            self._keep(scope.own[key])

    def _in_order(self) -> list[Scope]:
        used = (each for each in [*self._scopes.values()] if each.own)
        return sorted(used, key=lambda each: self._bits[each.label])

    def _leads_to(self, one: str, other: str) -> bool:
        return bool(self._before[other] & self._bits[one])

    def _report(self, first: Scope, second: Scope, kept: Binding) -> None:
        is_same = first.own[kept.key].entries[0] is kept.entries[0]
        if is_same or kept.name[0] == "_" or self._leads_to(first.label, second.label):
            return
        one, other = self._titles[first.label], self._titles[second.label]
        text = f"Both {one} and {other} bound `{kept.name}`. That of {other} replaces the other."
        notify_root(self._run, text)
