"""Bounds a map's requests, and backs off for all of them when a server answers 429."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from paladin_nb.adapters.llm.retry import on_rate_limit
from paladin_nb.core.clock import clock_stopped
from paladin_nb.core.errors import LlmError, ModelUnavailable
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Restart
from paladin_nb.core.ports import LlmPort

# With the waits doubling, this many outlast a limit that is counted by the minute.
MAX_ATTEMPTS = 8
LONGEST_PAUSE = 30.0
_GROWTH_PER_ROUND = 0.05


class Throttle:
    """Admits at most `limit` requests at once, first come, first served.

    A 429 pauses everyone and halves the limit. Each reply then wins a little of it back.
    """

    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self.limit = float(concurrency)
        self.resumes_at = 0.0
        # The pauses since the last reply, and the requests that met them.
        self.pauses = 0
        self.refused: set[object] = set()
        self._active = 0
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()

    async def acquire(self, places: int = 1) -> None:
        """Waits with the row's clock stopped."""
        if not self._waiting and self._has_room(places):
            self._active += places
            return
        ticket = asyncio.get_running_loop().create_future()
        self._waiting.append((ticket, places))
        try:
            with clock_stopped():
                await ticket
        except asyncio.CancelledError:
            self.release(0 if ticket.cancelled() else places)
            raise

    def release(self, places: int = 1) -> None:
        self._active -= places
        while self._waiting:
            ticket, wanted = self._waiting[0]
            if not ticket.cancelled():
                if not self._has_room(wanted):
                    return
                self._active += wanted
                ticket.set_result(None)
            self._waiting.popleft()

    def succeeded(self) -> None:
        self.pauses = 0
        self.refused.clear()
        self.limit = min(self.concurrency, self.limit + max(1 / self.limit, _GROWTH_PER_ROUND))

    def back_off(self, delay: float) -> None:
        """The 429s of requests that were already under way count as one."""
        now = time.monotonic()
        if now >= self.resumes_at:
            self.limit = max(1.0, self.limit / 2)
            delay = max(delay, min(delay * 2**self.pauses, LONGEST_PAUSE))
            self.pauses += 1
        self.resumes_at = max(self.resumes_at, now + delay)
        self._resume()

    def _resume(self) -> None:
        if (wait := self.resumes_at - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(wait, self._resume)
        else:
            self.release(0)

    def _has_room(self, places: int) -> bool:
        fits = not self._active or self._active + places <= self.limit
        return fits and time.monotonic() >= self.resumes_at


class ThrottledLlm:
    """An `LlmPort` wrapper. After a 429 the request queues again, instead of retrying by itself."""

    def __init__(self, llm: LlmPort, throttle: Throttle) -> None:
        self.model_id = llm.model_id
        self._llm, self._throttle = llm, throttle

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            delays: list[float] = []
            await self._throttle.acquire()
            on_rate_limit.set(delays.append)
            try:
                async with aclosing(self._llm.stream(request)) as events:
                    async for event in events:
                        if isinstance(event, Restart) and delays:
                            self._back_off(event, delays[0], attempt)
                            break
                        if isinstance(event, Reply):
                            self._throttle.succeeded()
                        yield event
                    else:
                        return
            except LlmError as error:
                if delays and (error.retry_after or 0) > delays[0]:
                    # The server asks for a longer wait than any retry makes.
                    raise ModelUnavailable(str(error), status=429) from None
                raise
            finally:
                on_rate_limit.set(None)
                self._throttle.release()
            yield Restart(event.reason if isinstance(event, Restart) else "")

    def _back_off(self, restart: Restart, delay: float, attempt: int) -> None:
        """Raises if this request, or every request, has been refused for too long."""
        throttle = self._throttle
        throttle.refused.add(self)
        if throttle.pauses >= MAX_ATTEMPTS and len(throttle.refused) > 1:
            raise ModelUnavailable(
                f"{restart.reason}. No request has got through for a while. Run the map later.",
                status=429,
            )
        if attempt == MAX_ATTEMPTS:
            raise LlmError(f"{restart.reason}. It was tried {attempt} times.", status=429)
        throttle.back_off(delay)
