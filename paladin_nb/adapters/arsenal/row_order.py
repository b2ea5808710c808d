"""Has polars give rows in one order while a tool runs, where it would leave the order to chance.

A record cannot just ignore the order of a table, since a sorted one says something by it.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from inspect import signature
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
    """If polars is loaded by now."""
    with ExitStack() as stack:
        if "polars" in sys.modules:
            stack.enter_context(shared(_wrapping_all, _wrapping_all))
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
