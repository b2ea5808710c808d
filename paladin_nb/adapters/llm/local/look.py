"""How the embedded model gets at the user's variables."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Look(Protocol):
    """Calls `read` where it may touch the variables that a model's code would see.

    It is given those, and whether their values may be shown to a model.
    """

    async def __call__(self, read: Callable[[Mapping[str, Any], bool], T], /) -> T: ...


async def no_variables(read: Callable[[Mapping[str, Any], bool], T]) -> T:
    return read({}, False)
