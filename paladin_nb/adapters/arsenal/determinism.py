"""While a tool runs, fixes what libraries leave to chance, so that its result can match a record.

Polars' rows, and sets in pandas, get one order. A record cannot just ignore the order of a table,
since a sorted one says something by it. The order of a result of polars' SQL is not fixed, nor is
one that code takes from a set, as in `list(set(names))`.

seaborn draws the same intervals and jitter each time. Leaving them out of the match would not do,
since an interval says something of the data.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from inspect import signature
from numbers import Number
from typing import Any

from paladin_nb.adapters.arsenal.capture import current_capture
from paladin_nb.adapters.arsenal.patches import shared, wrapping

_CLASSES = {
    "polars": ("DataFrame", "LazyFrame", "Series", "Expr"),
    "polars.expr.list": ("ExprListNameSpace",),
}
# For each method, the option that settles its order. A sort leaves open the order of its ties.
_OPTIONS = {
    **dict.fromkeys(
        ("group_by", "unique", "mode", "pivot", "sort", "sort_by"), ("maintain_order", True)
    ),
    "join": ("maintain_order", "left_right"),
    "value_counts": ("sort", True),
}
_SEABORN_MODULES = ("algorithms", "categorical", "regression", "_core.moves")


@contextmanager
def keeping_order() -> Iterator[None]:
    """For the libraries that are loaded by now."""
    with ExitStack() as stack:
        if "polars" in sys.modules:
            stack.enter_context(shared(_wrapping_all, _wrapping_all))
        # pandas prints a set's text with no quotes, and cuts it off, so it cannot be sorted later.
        if hasattr(printing := sys.modules.get("pandas.io.formats.printing"), "_pprint_seq"):
            stack.enter_context(wrapping(printing, "_pprint_seq", _printing_sets_sorted))
        yield


@contextmanager
def _wrapping_all() -> Iterator[None]:
    with ExitStack() as stack:
        for kind, name in _methods():
            stack.enter_context(wrapping(kind, name, partial(_ordered, *_OPTIONS[name])))
        yield


@cache
def _methods() -> list[tuple[type, str]]:
    """Those that have their option in the installed version."""
    kinds = [getattr(sys.modules.get(m), name, None) for m in _CLASSES for name in _CLASSES[m]]
    return [
        (kind, name)
        for kind in filter(None, kinds)
        for name, (option, _) in _OPTIONS.items()
        if name in vars(kind) and option in signature(getattr(kind, name)).parameters
    ]


def _ordered(option: str, value: Any, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def ordered(*args: Any, **options: Any) -> Any:
        if current_capture() and options.get(option) in (None, False, "none"):
            options[option] = value
        return method(*args, **options)

    return ordered


def _printing_sets_sorted(as_text: Callable[..., str]) -> Callable[..., str]:
    @wraps(as_text)
    def in_order(items: Any, *args: Any, **options: Any) -> str:
        is_set = type(items) in (set, frozenset) and current_capture()
        # Numbers have the same order in every process.
        if is_set and not all(isinstance(each, Number) and each == each for each in items):
            ordered = sorted(items, key=repr)
            items = type("Sorted", (type(items),), {"__iter__": lambda _: iter(ordered)})(items)
        return as_text(items, *args, **options)

    return in_order


@contextmanager
def seeding_seaborn() -> Iterator[None]:
    """If it is loaded by now. Only its own name for numpy changes, so no other code is seeded."""
    with ExitStack() as stack:
        for name in _SEABORN_MODULES:
            if hasattr(module := sys.modules.get(f"seaborn.{name}"), "np"):
                stack.enter_context(wrapping(module, "np", _Numpy))
        yield


class _Numpy:
    def __init__(self, numpy: Any) -> None:
        self._numpy = numpy

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._numpy, name)
        return _Random(found) if name == "random" and current_capture() else found


class _Random:
    def __init__(self, random: Any) -> None:
        self._random = random

    def __getattr__(self, name: str) -> Any:
        return getattr(self._random, name)

    def default_rng(self, seed: Any = None) -> Any:
        return self._random.default_rng(0 if seed is None else seed)

    def uniform(self, *args: Any, **options: Any) -> Any:
        # Each draw has its own seed, or the jitter of x would equal that of y.
        seed = 0
        if capture := current_capture():
            seed = capture.draws = capture.draws + 1
        return self._random.RandomState(seed).uniform(*args, **options)
