"""Has seaborn draw the same intervals and jitter each time, while a tool runs.

It draws them by chance, so its figures would never match a record. Leaving them out of the match
would not do, since an interval says something of the data.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from paladin_nb.adapters.arsenal.capture import current_capture
from paladin_nb.adapters.arsenal.patches import wrapping

_MODULES = ("algorithms", "categorical", "regression", "_core.moves")


@contextmanager
def seeding_seaborn() -> Iterator[None]:
    """If it is loaded by now. Only its own name for numpy changes, so no other code is seeded."""
    with ExitStack() as stack:
        for name in _MODULES:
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
