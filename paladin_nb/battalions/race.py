"""Keeps a race that can be replayed from asking a model."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from paladin_nb.core.context import clock_stopped, current, entering

# A loser that was stopped in slow code when it was recorded is stopped there again.
_CATCH_UP_SECONDS = 1.0


class LiveGate:
    """Those who lost were cut short, so they have no record. A member that needs a live call
    waits here until every other that is running does too, and so none can win by its records.
    """

    def __init__(self, members: int, concurrency: int) -> None:
        self._left, self._concurrency = members, concurrency
        self._waiting: set[str] = set()
        self._open = asyncio.Event()
        self._all_wait = asyncio.Event()
        self._outer = current().before_live
        self._is_won = self.is_over = False

    @contextmanager
    def member(self, name: str) -> Iterator[None]:
        """For a member's run. One that wins must leave the block by raising."""
        with entering(before_live=partial(self._wait, name)):
            yield
        self._left -= 1
        self._waiting.discard(name)
        self._open_if_all_wait()

    async def catch_up(self, winner: str) -> None:
        """If it won by its records, lets the others replay what they had done by then."""
        self._is_won = True
        if self._outer and not self._open.is_set():
            self._waiting.add(winner)
            self._open_if_all_wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_wait.wait(), _CATCH_UP_SECONDS)
        self.is_over = True

    async def _wait(self, name: str) -> None:
        self._waiting.add(name)
        self._open_if_all_wait()
        with clock_stopped():
            await self._open.wait()
        if self._outer:
            await self._outer()

    def _open_if_all_wait(self) -> None:
        if len(self._waiting) >= min(self._left, self._concurrency):
            (self._all_wait if self._is_won else self._open).set()
