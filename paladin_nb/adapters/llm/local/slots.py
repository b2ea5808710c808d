"""Admits requests to an engine whose slots share one context."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from paladin_nb.core.clock import clock_stopped


class Slots:
    """First come, first served: at most `count` holders, with at most `tokens` between them."""

    def __init__(self, count: int, tokens: int = 0) -> None:
        self._count, self._tokens = count, tokens
        self._held: dict[asyncio.Future[None], int] = {}
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()

    @asynccontextmanager
    async def hold(self, tokens: int = 0) -> AsyncIterator[None]:
        """Waits with the run's clock stopped. One that needs all the tokens or more runs alone."""
        ticket = asyncio.get_running_loop().create_future()
        self._waiting.append((ticket, min(tokens, self._tokens)))
        try:
            self._admit()
            with clock_stopped():
                await ticket
            yield
        finally:
            self._held.pop(ticket, None)
            self._admit()

    def _admit(self) -> None:
        while self._waiting:
            ticket, tokens = self._waiting[0]
            if not ticket.cancelled():
                free = self._tokens - sum(self._held.values())
                if len(self._held) == self._count or tokens > free:
                    return
                self._held[ticket] = tokens
                ticket.set_result(None)
            self._waiting.popleft()
