"""Looks inside a value, with a limit on the work: what it holds, and a digest of its state."""

import dis
import gc
import hashlib
import math
import pickle
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from paladin_nb.adapters.sources import library_of
from paladin_nb.adapters.variables import has_cells, is_from, is_table

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_CONTAINERS = (list, tuple, set, frozenset, dict, deque)
_MOST_PARTS, _MOST_CELLS, _MOST_BYTES = 1_000, 100_000, 1_000_000
# Pickling their objects is quick, and does nothing else. That of `itertools` gives a warning.
_PICKLED = {*sys.stdlib_module_names, "numpy", "pandas", "polars", "sklearn"} - {"itertools"}


def is_data(value: Any) -> bool:
    """Whether only a few well-known forms of code can change it."""
    return type(value) in _CONTAINERS or has_cells(value)


def can_change(value: Any) -> bool:
    """Not a number or a text, nor a library's module, class or function."""
    if issubclass(type(value), ModuleType | type | FunctionType):
        return is_users_code(value) and type(value) is not ModuleType
    if type(value) is BuiltinFunctionType:
        return False
    return not (type(value) in ATOMS or is_from(value, "polars", "LazyFrame"))


def is_users_code(value: Any) -> bool:
    """Whether it is a function, class or module that is no part of an installed library."""
    if type(value) is ModuleType:
        return not library_of(value.__name__)
    return issubclass(type(value), type | FunctionType) and not library_of(str(value.__module__))


def package_of(value: Any) -> str:
    """That of a module, or of a library's function or class."""
    if type(value) is ModuleType:
        return value.__name__.partition(".")[0]
    is_code = issubclass(type(value), type | FunctionType | BuiltinFunctionType)
    return _package(value) if is_code and not is_users_code(value) else ""


def globals_of(value: Any, namespace: dict[str, Any]) -> Iterable[str]:
    """The variables that a function reads from this namespace."""
    is_its = type(value) is FunctionType and value.__globals__ is namespace
    return _global_names(value.__code__) if is_its else ()


def reached(value: Any, namespace: dict[str, Any] | None = None) -> dict[int, Any]:
    """The value and the nearest that it holds, by id.

    With `namespace`, also what its code uses and what a library's object holds, such as the figure
    of an axes.
    """
    found: dict[int, Any] = {}
    waiting, room = deque([] if type(value) in ATOMS else [value]), _MOST_PARTS
    while waiting:
        each = waiting.popleft()
        if id(each) not in found and each is not namespace:
            found[id(each)] = each
            if not room:
                continue
            with suppress(Exception):  # Another thread may be changing it.
                parts = [*islice(_parts(each, is_deep=namespace is not None), room)]
                room -= len(parts)
                waiting += [part for part in parts if type(part) not in ATOMS]
    return found


def digest(value: Any) -> bytes | None:
    """It differs whenever the state does. None if the value is too large, or cannot be read."""
    sink = _Digest()
    try:
        _Pickler(sink, protocol=5).dump(value)
    except Exception:
        return None
    return sink.hash.digest()


def _parts(value: Any, *, is_deep: bool) -> Iterator[Any]:
    kind = type(value)
    if issubclass(kind, _CONTAINERS):
        # Not by its own `__iter__`, which may do anything.
        base: Any = next(each for each in _CONTAINERS if issubclass(kind, each))
        yield from dict.values(value) if base is dict else base.__iter__(value)
    elif is_from(value, "numpy", "ndarray"):
        yield value.base
        yield from value.flat if value.dtype == object else ()
    elif issubclass(kind, ModuleType | type | FunctionType):
        yield from _state(value)
        if is_deep and kind is FunctionType and is_users_code(value):
            yield from map(value.__globals__.get, _global_names(value.__code__))
    elif (
        is_users_code(kind)
        or _package(kind) in sys.stdlib_module_names
        or (is_deep and not is_table(value))
    ):
        yield from gc.get_referents(value)


def _state(code: Any) -> list[Any]:
    """What a function or a class of the user's keeps between calls."""
    if issubclass(type(code), ModuleType) or not is_users_code(code):
        return []
    if isinstance(code, type):
        own = (v for name, v in vars(code).items() if name[:2] != "__" or type(v) is FunctionType)
        return [*own, *code.__bases__]
    return [*gc.get_referents(*code.__closure__ or ()), code.__defaults__, *vars(code).values()]


@lru_cache(maxsize=512)
def _global_names(code: CodeType) -> frozenset[str]:
    loads = (s for s in dis.get_instructions(code) if s.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    inner = (_global_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(step.argval for step in loads).union(*inner)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


class _Digest:
    def __init__(self) -> None:
        self.hash, self._size = hashlib.sha1(usedforsecurity=False), 0

    def write(self, data: Any) -> None:
        self._size += memoryview(data).nbytes
        if self._size > _MOST_BYTES:
            raise OverflowError
        self.hash.update(pickle.PickleBuffer(data).raw())


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, ModuleType | type | FunctionType):
            # By identity, since a cell's functions cannot be found by name. Never loaded.
            return NotImplemented if value is int else (int, (id(value),), _state(value))
        if has_cells(value) and math.prod(value.shape) > _MOST_CELLS:
            raise OverflowError
        if not (_package(kind) in _PICKLED or is_users_code(kind)):
            raise TypeError
        return NotImplemented
