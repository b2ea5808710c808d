"""The one retry policy."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, replace

from paladin_nb.adapters.llm.failures import cut_off
from paladin_nb.adapters.llm.fit import shrink
from paladin_nb.adapters.llm.tokens import request_tokens
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Restart, TextDelta
from paladin_nb.core.ports import LlmPort

# Told the delay after each HTTP 429, so that a map can hold back its other rows too.
on_rate_limit: ContextVar[Callable[[float], None] | None] = ContextVar(
    "paladin_on_rate_limit", default=None
)


@dataclass(frozen=True, slots=True)
class Backoff:
    """When to try again. Times are in seconds."""

    attempts: int = 6
    first: float = 0.5
    longest: float = 30.0
    # A server that asks for a longer wait than this is as good as out of quota.
    longest_asked: float = 120.0
    # A server that cannot be reached is most often not running, so it gets only this long.
    unreachable: float = 1.0

    def delay(self, error: LlmError, failures: int) -> float:
        """Doubles with each failure. Jitter keeps concurrent runs from returning together."""
        if error.retry_after is not None:
            return error.retry_after + random.uniform(0, self.first / 2)
        first = self.first * (4 if error.status == 429 else 1)  # Rate limits last longer.
        return min(first * 2.0 ** (failures - 1), self.longest) * random.uniform(0.5, 1)

    def gives_up(self, error: LlmError, failures: int, elapsed: float) -> bool:
        return (
            failures >= self.attempts
            or (error.retry_after or 0) > self.longest_asked
            or (
                isinstance(error, ModelUnavailable) and (failures > 2 or elapsed > self.unreachable)
            )
        )


class RetryingLlm:
    """Sends a request again after a transient failure, and once more, smaller, after an overflow.

    Each new attempt is announced by a `Restart`. The run's timeout bounds the waiting.
    """

    def __init__(self, inner: LlmPort, backoff: Backoff | None = None) -> None:
        self._inner = inner
        self._backoff = backoff or Backoff()

    @property
    def model_id(self) -> str:
        return self._inner.model_id

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        notes: tuple[str, ...] = ()
        failures = 0
        while True:
            started = time.monotonic()
            text: list[str] = []
            try:
                async with aclosing(self._inner.stream(request)) as events:
                    async for event in events:
                        if isinstance(event, TextDelta):
                            text.append(event.text)
                        elif isinstance(event, Reply):
                            yield replace(event, notes=notes + event.notes) if notes else event
                            return
                        yield event
                raise cut_off(self.model_id)
            except ContextOverflow:
                if notes:
                    raise
                request, notes = shrink(request, request_tokens(request) // 2)
                if not notes:
                    raise
                restart = Restart("The request did not fit the model's context")
            except LlmError as error:
                failures += 1
                error.partial_text = error.partial_text or "".join(text)
                restart = self._after(error, failures, time.monotonic() - started)
            yield restart
            await asyncio.sleep(restart.delay)

    def _after(self, error: LlmError, failures: int, elapsed: float) -> Restart:
        """The restart that follows `error`, which is raised if there is to be none."""
        if not error.is_retryable:
            raise error
        delay = self._backoff.delay(error, failures)
        if error.status == 429 and (listener := on_rate_limit.get()):
            listener(min(delay, self._backoff.longest_asked))
        if not self._backoff.gives_up(error, failures, elapsed):
            return Restart(error.cause or str(error), delay)
        if (error.retry_after or 0) > self._backoff.longest_asked:
            error.args = (f"{error} The server asks for a wait of {error.retry_after:,.0f} s.",)
        elif failures > 1 and not isinstance(error, ModelUnavailable):
            error.args = (f"{error} It was tried {failures} times.",)
        raise error
