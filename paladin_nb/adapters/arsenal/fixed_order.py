"""While a tool runs, fixes the orders that are left to chance: polars' rows, and sets in pandas.

A record cannot just ignore the order of a table, since a sorted one says something by it.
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
