"""Admits requests in turn: those of a map to its server, and anyone's to the embedded engine."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from paladin_nb.core.context import clock_stopped

_LONGEST_PAUSE = 30.0
# For each reply. The step to a limit that was too high before takes 50.
_LEAST_GROWTH, _WARY_GROWTH = 0.05, 0.02
# Where 3 tries in 10 are refused at random, so many in a row come once in 600.
_STREAK = 5


class Limiter:
    """First come, first served, within `limit` places. One that needs more than all runs alone.

    `back_off` pauses everyone and halves the limit. Each reply then wins a little of it back.
    """

    def __init__(self, places: int) -> None:
        self.places = places
        self.limit = float(places)
        self.resumes_at = 0.0
        # The pauses since the last reply, and the runs that met them.
        self.pauses = 0
        self.refused: set[object] = set()
        self.replies = 0
        # Numbers the tries in the order that they are sent.
        self.tries = itertools.count()
        self._refused_tries: deque[int] = deque(maxlen=_STREAK**2)
        # The limit at which the server last pushed back.
        self._ceiling = 0
        self._taken = 0
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()

    @asynccontextmanager
    async def hold(self, places: int = 1) -> AsyncIterator[None]:
        await self.acquire(places)
        try:
            yield
        finally:
            self.release(places)

    async def acquire(self, places: int) -> None:
        """Waits with the run's clock stopped."""
        if not self._waiting and self._has_room(places):
            self._taken += places
            return
        ticket = asyncio.get_running_loop().create_future()
        self._waiting.append((ticket, places))
        try:
            with clock_stopped():
                await ticket
        except asyncio.CancelledError:
            self.release(0 if ticket.cancelled() else places)
            raise

    def release(self, places: int) -> None:
        self._taken -= places
        while self._waiting:
            ticket, wanted = self._waiting[0]
            if not ticket.cancelled():
                if not self._has_room(wanted):
                    return
                self._taken += wanted
                ticket.set_result(None)
            self._waiting.popleft()

    def succeeded(self) -> None:
        self.pauses = 0
        self.refused.clear()
        self.replies += 1
        is_wary = int(self.limit) + 1 == self._ceiling
        growth = _WARY_GROWTH if is_wary else max(1 / self.limit, _LEAST_GROWTH)
        self.limit = min(self.places, self.limit + growth)

    @property
    def is_rested(self) -> bool:
        """Whether it has gone for a while with no pause."""
        return not self.resumes_at or time.monotonic() > self.resumes_at + _LONGEST_PAUSE

    def is_streak(self, refused_try: int) -> bool:
        """Notes a 429. A real limit refuses one try after another, and a passing fault does not.

        They count in the order of sending, since a refusal comes back sooner than a reply.
        """
        self._refused_tries.append(refused_try)
        return all(refused_try - back in self._refused_tries for back in range(_STREAK))

    def back_off(self, delay: float) -> None:
        """On meeting a real limit. Requests that were already under way count as one."""
        now = time.monotonic()
        if now >= self.resumes_at:
            self._ceiling, self.limit = int(self.limit), max(1.0, self.limit / 2)
            delay = max(delay, min(delay * 2**self.pauses, _LONGEST_PAUSE))
            self.pauses += 1
        self.resumes_at = max(self.resumes_at, now + delay)
        self._resume()

    def _resume(self) -> None:
        if (wait := self.resumes_at - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(wait, self._resume)
        else:
            self.release(0)

    def _has_room(self, places: int) -> bool:
        fits = not self._taken or self._taken + places <= self.limit
        return fits and time.monotonic() >= self.resumes_at
