"""A digest of the code of a function that replays by record. Part of the record format."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from paladin_nb.adapters.noise import with_sets_sorted
from paladin_nb.adapters.records.record import digest
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.sources import library_of
from paladin_nb.core.agent import unbound

_MOST_WRAPPERS = 20


def body_of(tool: Any) -> str:
    """Covers the user's own functions that it names, too. Comments and layout do not count.

    Nor do the values of variables, which are often a key or a count of calls.
    """
    found: set[CodeType] = set()
    waiting = [tool]
    while waiting:
        for function in _functions_of(waiting.pop()):
            if function.__code__ not in found:
                found.add(function.__code__)
                waiting += _named_by(function)
    return digest(sorted(map(_meaning, found)))


def _functions_of(value: Any) -> Iterator[Any]:
    """What a call of `value` runs that the user wrote: a function, and its decorators' wrappers."""
    with suppress(Exception):  # A proxy may raise when it is asked anything.
        for _ in range(_MOST_WRAPPERS):
            function = value = unbound(value)
            if not inspect.isroutine(value):
                function = value.__init__ if inspect.isclass(value) else type(value).__call__
            function = getattr(function, "__func__", function)
            # Not by `__module__`, which a wrapper takes from what it wraps.
            if inspect.isfunction(function) and not library_of(
                function.__globals__.get("__name__")
            ):
                yield function
            value = getattr(value, "__wrapped__", None) or getattr(function, "__wrapped__", None)
            if value is None:
                return


def _named_by(function: Any) -> Iterator[Any]:
    """Its globals and closures, and what it may call on them or on `self`."""
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            values.append(cell.cell_contents)
    yield from values
    owner = function.__globals__.get(function.__qualname__.partition(".")[0])
    for value in (owner, *values):
        yield from (inspect.getattr_static(value, name, None) for name in names)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _meaning(code: CodeType) -> str:
    """From its source, which unlike its bytecode is the same in every version of Python."""
    with suppress(OSError, SyntaxError):
        node = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.decorator_list, node.body = [], node.body[ast.get_docstring(node) is not None :]
        return digest(_tree(node))
    constants = (c for each in _codes(code) for c in each.co_consts if not isinstance(c, CodeType))
    steps = [[each.co_code.hex(), each.co_names] for each in _codes(code)]
    return digest([steps, [with_sets_sorted(mask(repr(each))) for each in constants]])


def _tree(node: Any) -> Any:
    """Without empty fields, to which each version of Python adds."""
    if isinstance(node, ast.AST):
        fields = {
            name: _tree(part) for name, part in ast.iter_fields(node) if part not in (None, [])
        }
        return [type(node).__name__, fields]
    return [*map(_tree, node)] if isinstance(node, list) else mask(repr(node))
