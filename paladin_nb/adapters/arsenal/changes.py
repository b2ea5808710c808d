"""Tells how a model's code changed the user's data in place.

A table's shape and columns are compared in full. Its values are compared with a copy, which for a
large one is of evenly spaced rows. A change inside a list or dict that a table's cell holds is not
seen.
"""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from paladin_nb.adapters.variables import has_cells, is_from, is_table
from paladin_nb.core.errors import first_few

# The most cells that are copied of a value that the code names, and of any other table.
_NAMED_CELLS, _OTHER_CELLS = 1_000_000, 10_000
_MOST_ITEMS_OPENED = 100
_MOST_LISTED = 6
_CONTAINERS = (list, dict, set)


class Watch:
    """Made before `code` runs. `theirs` are the user's variables, out of the whole `namespace`."""

    def __init__(
        self, theirs: Mapping[str, Any], namespace: Mapping[str, Any], code: ast.AST
    ) -> None:
        def ids(names: set[str]) -> set[int]:
            return {id(namespace[name]) for name in names if name in namespace}

        names = {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}
        # By identity, since the code may reach a value by a name of its own.
        named, self._written = ids(names), ids({*_written_to(code)})
        self._before: dict[int, tuple[str, Any, _Look]] = {}
        for name in sorted(theirs, key=lambda name: name not in names):
            if id(value := theirs[name]) in named:
                self._watch(name, value, _NAMED_CELLS)
                for key, item in _tables_in(value):
                    self._watch(f"{name}[{key!r}]", item, _OTHER_CELLS)
            elif is_table(value):
                self._watch(name, value, _OTHER_CELLS)

    def changes(self) -> Iterator[str]:
        """A sentence for each value that is no longer as it was."""
        for name, value, before in self._before.values():
            with suppress(Exception):  # Cells can hold anything, and some refuse to be compared.
                if how := "; ".join(_differences(before, _Look.of(value, before.step))):
                    yield f"The code changed `{name}` in place: {how}."
                elif before.step > 1 and id(value) in self._written:
                    yield f"The code wrote to `{name}`, which is too large to compare in full."

    def losses(self) -> dict[str, Any]:
        """What `changes` says of the data and not of the code, for records: lengths and columns."""
        facts = {}
        for name, value, before in self._before.values():
            with suppress(Exception):
                lengths = [before.shape[0], _shape(value)[0]]
                lost = {*before.columns}.difference(getattr(value, "columns", ()))
                if lost or lengths[0] != lengths[1]:
                    facts[name] = {"length": lengths, "lost": sorted(map(str, lost))}
        return facts

    def _watch(self, name: str, value: Any, cells: int) -> None:
        if (has_cells(value) or isinstance(value, _CONTAINERS)) and id(value) not in self._before:
            with suppress(Exception):
                step = max(math.ceil(math.prod(_shape(value)) / cells), 1)
                self._before[id(value)] = name, value, _Look.of(value, step)


@dataclass(frozen=True)
class _Look:
    """`sample` is a copy of every row, or item, that is a multiple of `step` from the first."""

    shape: tuple[int, ...]
    columns: list[Any]
    step: int
    sample: Any

    @classmethod
    def of(cls, value: Any, step: int) -> "_Look":
        columns = [*getattr(value, "columns", ())] if len(_shape(value)) == 2 else []
        return cls(_shape(value), columns, step, _sample(value, step))


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, _CONTAINERS) else tuple(value.shape)


def _sample(value: Any, step: int) -> Any:
    if isinstance(value, _CONTAINERS):
        return value.copy() if step == 1 else None
    if is_from(value, "numpy", "ndarray"):
        return value.flat[::step].tobytes()
    return value.iloc[::step].copy() if hasattr(value, "iloc") else value.gather_every(step)


def _differences(before: _Look, after: _Look) -> Iterator[str]:
    old, new = before.sample, after.sample
    for verb, these, those in [("lost", before, after), ("gained", after, before)]:
        others = set(those.columns)
        if columns := [column for column in these.columns if column not in others]:
            yield f"it {verb} {_listed(columns)}"
    if not is_table(old):
        if before.shape != after.shape:
            yield f"its size went from {_size(before)} to {_size(after)}"
        elif not _has_same_items(old, new):
            yield "its values differ"
    elif before.shape[0] != after.shape[0]:
        yield f"it had {before.shape[0]:,} rows and now has {after.shape[0]:,}"
    elif not old.equals(new):
        yield from _table_differences(before, after)
    elif _names(old) != _names(new):
        yield "it, or its index, has another name"


def _names(table: Any) -> list[Any]:
    index = getattr(table, "index", None)
    return [table.name if len(table.shape) == 1 else None, *getattr(index, "names", ())]


def _table_differences(before: _Look, after: _Look) -> Iterator[str]:
    old, new = before.sample, after.sample
    if hasattr(old, "index") and not old.index.equals(new.index):
        yield "its rows have another order or index"
    elif not before.columns:
        yield from ["its values differ"] * (not after.columns)
    else:
        kept = [column for column in dict.fromkeys(before.columns) if column in new.columns]
        if altered := [column for column in kept if not old[column].equals(new[column])]:
            yield f"the values or type of {_listed(altered)} differ"
        elif set(before.columns) == set(after.columns):
            yield "its columns have another order"


def _has_same_items(old: Any, new: Any) -> bool:
    """Items are compared by identity, since `==` may compute, and may not give True or False."""
    if isinstance(old, dict):
        return _has_same_items([*old, *old.values()], [*new, *new.values()])
    if isinstance(old, list):
        return [*map(id, old)] == [*map(id, new)]
    return bool(old == new)


def _size(look: _Look) -> str:
    return " by ".join(f"{length:,}" for length in look.shape)


def _listed(columns: Sequence[Any]) -> str:
    return f"the column{'s' * (len(columns) > 1)} {first_few([*map(repr, columns)], _MOST_LISTED)}"


def _tables_in(value: Any) -> list[tuple[Any, Any]]:
    if not isinstance(value, list | tuple | dict) or len(value) > _MOST_ITEMS_OPENED:
        return []
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [(key, item) for key, item in items if is_table(item)]


def _written_to(code: ast.AST) -> Iterator[str]:
    """The names in `name[...] = `, `name.loc[...] += `, `name.f(inplace=True)` and their like."""
    for node in ast.walk(code):
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                target: ast.expr = node
            case ast.AugAssign():
                target = node.target
            case ast.Call() if "inplace=True" in map(ast.unparse, node.keywords):
                target = node.func
            case _:
                continue
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id
