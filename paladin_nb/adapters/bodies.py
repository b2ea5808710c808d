"""A digest of the code of a function that replays by record. Part of the record format."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

from paladin_nb.adapters.noise import with_sets_sorted
from paladin_nb.adapters.records.record import digest
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.sources import library_of
from paladin_nb.core.agent import unbound


def body_of(tool: Any) -> str:
    """Covers the user's own functions that it names, too. Comments and layout do not count.

    Nor do the values of variables, which are often a key or a count of calls.
    """
    found: dict[CodeType, None] = {}
    waiting = [tool]
    while waiting:
        function = _function_of(waiting.pop())
        if function and function.__code__ not in found:
            found[function.__code__] = None
            waiting += _named_by(function)
    return digest(sorted(map(_meaning, found)))


def _function_of(value: Any) -> Any:
    """The function that a call of `value` runs, if the user wrote it."""
    with suppress(Exception):  # A proxy may raise when it is asked anything.
        value = inspect.unwrap(unbound(inspect.unwrap(value)))
        if not inspect.isroutine(value):
            value = value.__init__ if inspect.isclass(value) else type(value).__call__
        function = getattr(value, "__func__", value)
        if inspect.isfunction(function) and not library_of(function.__module__):
            return function
    return None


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


@lru_cache(maxsize=1024)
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
