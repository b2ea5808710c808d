"""The one retry policy."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext
from dataclasses import replace

from paladin_nb.adapters.llm.failures import cut_off
from paladin_nb.adapters.llm.fit import shrink
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.tokens import request_tokens
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Restart, TextDelta
from paladin_nb.core.ports import LlmPort

ATTEMPTS = 6
# With the pauses doubling, this many outlast a limit that is counted by the minute.
SHARED_ATTEMPTS = 8
# In seconds. A server that asks for more than `_LONGEST_ASKED` is as good as out of quota.
FIRST_DELAY, _LONGEST_DELAY, _LONGEST_ASKED = 0.5, 30.0, 120.0
# A server that cannot be reached is most often not running, so it is given up on sooner.
_UNREACHABLE_ATTEMPTS, _UNREACHABLE_SECONDS = 3, 1.0


class RetryingLlm:
    """Sends a request again after a transient failure, and once more, smaller, after an overflow.

    Each new attempt is announced by a `Restart`. The run's timeout bounds the waiting. The rows of
    a map share a `limiter`: each attempt waits its turn there, and a 429 pauses all of them.
    """

    def __init__(self, llm: LlmPort, limiter: Limiter | None = None) -> None:
        self.model_id, self._llm, self._limiter = llm.model_id, llm, limiter

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        notes: tuple[str, ...] = ()
        failures = refusals = 0
        while True:
            async with self._limiter.hold() if self._limiter else nullcontext():
                started = time.monotonic()
                try:
                    async with aclosing(self._attempt(request, notes)) as events:
                        async for event in events:
                            yield event
                    return
                except ContextOverflow:
                    if notes:
                        raise
                    request, notes = shrink(request, request_tokens(request) // 2)
                    if not notes:
                        raise
                    restart = Restart("The request did not fit the model's context")
                except LlmError as error:
                    if not error.is_retryable:
                        raise
                    if self._limiter and error.status == 429:
                        restart = self._pause_all(self._limiter, error, refusals := refusals + 1)
                    else:
                        failures += 1
                        restart = _wait_alone(error, failures, time.monotonic() - started)
            yield restart
            await asyncio.sleep(restart.delay)

    async def _attempt(
        self, request: LlmRequest, notes: tuple[str, ...]
    ) -> AsyncGenerator[LlmEvent, None]:
        text: list[str] = []
        try:
            async with aclosing(self._llm.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        if self._limiter:
                            self._limiter.succeeded()
                        yield replace(event, notes=notes + event.notes)
                        return
                    if isinstance(event, TextDelta):
                        text.append(event.text)
                    yield event
            raise cut_off(self.model_id)
        except LlmError as error:
            error.partial_text = error.partial_text or "".join(text)
            raise

    def _pause_all(self, limiter: Limiter, error: LlmError, refusals: int) -> Restart:
        """Raises if this request, or every request, has been refused for too long."""
        cause = error.cause or str(error)
        limiter.refused.add(self)
        if too_long := _asks_too_long(error):
            raise ModelUnavailable(too_long, status=429) from None
        if limiter.pauses >= SHARED_ATTEMPTS and len(limiter.refused) > 1:
            fix = "No request has got through for a while. Run the map later."
            raise ModelUnavailable.because(cause, fix, status=429) from None
        if refusals == SHARED_ATTEMPTS:
            raise LlmError.because(cause, f"It was tried {refusals} times.", status=429) from None
        limiter.back_off(_delay(error, 1))
        return Restart(cause)


def _wait_alone(error: LlmError, failures: int, elapsed: float) -> Restart:
    """The restart that follows `error`, which is raised if there is to be none."""
    if too_long := _asks_too_long(error):
        error.args = (too_long,)
        raise error
    if isinstance(error, ModelUnavailable):
        if failures >= _UNREACHABLE_ATTEMPTS or elapsed > _UNREACHABLE_SECONDS:
            raise error
    elif failures >= ATTEMPTS:
        error.args = (f"{error} It was tried {failures} times.",)
        raise error
    return Restart(error.cause or str(error), _delay(error, failures))


def _asks_too_long(error: LlmError) -> str:
    """The message to give up with, if the server asks for a longer wait than any retry makes."""
    asked = error.retry_after or 0
    return f"{error} The server asks for a wait of {asked:,.0f} s." * (asked > _LONGEST_ASKED)


def _delay(error: LlmError, failures: int) -> float:
    """Doubles with each failure. Jitter keeps concurrent runs from returning together."""
    if error.retry_after is not None:
        return error.retry_after + random.uniform(0, FIRST_DELAY / 2)
    first = FIRST_DELAY * (4 if error.status == 429 else 1)  # Rate limits last longer.
    return min(first * 2.0 ** (failures - 1), _LONGEST_DELAY) * random.uniform(0.5, 1)
