"""Time limits that stop counting while a run waits for something that is not its own work."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

_current: ContextVar[Clock | None] = ContextVar("paladin_clock", default=None)


class Clock:
    """One time limit. It stands still while it waits, or while all the limits inside it do."""

    def __init__(self, timer: asyncio.Timeout, parent: Clock | None) -> None:
        self._timer = timer
        self._parent = parent
        self._waits = 0
        self._children = 0
        self._stopped_children = 0
        self._stopped = False
        self._left = math.inf
        self._ended = False

    @property
    def expired(self) -> bool:
        return self._timer.expired()

    def _count(
        self, waits: int = 0, children: int = 0, stopped_children: int = 0, refund: float = 0.0
    ) -> None:
        self._waits += waits
        self._children += children
        self._stopped_children += stopped_children
        stopped = self._waits > 0 or 0 < self._children == self._stopped_children
        if stopped == self._stopped or self._ended:
            return
        self._stopped = stopped
        self._reschedule(refund)
        if self._parent:
            self._parent._count(stopped_children=1 if stopped else -1, refund=refund)

    def _reschedule(self, refund: float) -> None:
        if self.expired:
            return
        now, when = asyncio.get_running_loop().time(), self._timer.when()
        if when is not None:
            self._left = when - now + refund
        self._timer.reschedule(
            None if self._stopped or self._left == math.inf else now + self._left
        )


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[Clock]:
    """Cancels the block after `seconds` of running time. Read `expired` to see whether it did."""
    parent = _current.get()
    timer = asyncio.timeout(None if seconds == math.inf else seconds)
    clock = Clock(timer, parent)
    token = _current.set(clock)
    if parent:
        parent._count(children=1)
    try:
        async with timer:
            yield clock
    except TimeoutError:
        if not clock.expired:
            raise
    finally:
        clock._ended = True
        _current.reset(token)
        if parent:
            parent._count(children=-1, stopped_children=-clock._stopped)


@contextmanager
def clock_stopped(already: float = 0.0) -> Iterator[None]:
    """Marks a wait for an approval, a download or a free slot. Use it on the run's event loop.

    `already` is how long the wait has lasted so far, in seconds.
    """
    clock = _current.get()
    if clock:
        clock._count(waits=1, refund=already)
    try:
        yield
    finally:
        if clock:
            clock._count(waits=-1)
