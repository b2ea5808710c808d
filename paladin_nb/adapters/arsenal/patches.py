"""Changes to the whole process that last only as long as some tool's call needs them."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_lock = threading.RLock()
_users: Counter[Hashable] = Counter()
_undo: dict[Hashable, ExitStack] = {}


@contextmanager
def shared(key: Hashable, change: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Makes the change for the first block with this key, and undoes it after the last.

    Calls overlap, so one that undid its own change would put back another's for good.
    """
    with _lock:
        if key not in _undo:
            undo = ExitStack()
            undo.enter_context(change())
            _undo[key] = undo
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                _undo.pop(key).close()


def wrapping(
    owner: Any, name: str, wrap: Callable[[Any], Any], purpose: str = ""
) -> AbstractContextManager[None]:
    """Has `wrap(function)` stand in for a function. Other threads get it too, and may keep it.

    So outside a tool's call, the wrapper must do just what the function does. Blocks that
    overlap share the first one's wrapper, unless each has a `purpose` of its own.
    """

    @contextmanager
    def change() -> Iterator[None]:
        is_inherited, function = name not in vars(owner), getattr(owner, name)
        setattr(owner, name, wrapper := wrap(function))
        try:
            yield
        finally:
            if vars(owner).get(name) is wrapper:
                delattr(owner, name) if is_inherited else setattr(owner, name, function)

    return shared((id(owner), name, purpose), change)
