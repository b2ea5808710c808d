"""Keeps a race that can be replayed from asking a model."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from paladin_nb.core.context import clock_stopped, current, entering


class LiveGate:
    """Those who lost were cut short, so they have no record. A member that needs a live call
    waits here until every other that is running does too, and so none can win by its records.
    """

    def __init__(self, members: int, concurrency: int) -> None:
        self._left, self._concurrency = members, concurrency
        self._waiting: set[str] = set()
        self._open = asyncio.Event()
        self._outer = current().before_live

    @contextmanager
    def member(self, name: str) -> Iterator[None]:
        """For a member's run. One that wins must leave the block by raising."""
        with entering(before_live=partial(self._wait, name)):
            yield
        self._left -= 1
        self._waiting.discard(name)
        self._open_if_all_wait()

    async def _wait(self, name: str) -> None:
        self._waiting.add(name)
        self._open_if_all_wait()
        with clock_stopped():
            await self._open.wait()
        if self._outer:
            await self._outer()

    def _open_if_all_wait(self) -> None:
        if len(self._waiting) >= min(self._left, self._concurrency):
            self._open.set()
