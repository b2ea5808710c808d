"""Every reason to send a request again: a failure that may pass, a refused image or option."""

import asyncio
import random
import re
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from paladin_nb.adapters.images import sendable
from paladin_nb.adapters.llm.errors import ImagesRefused, Rejected, cut_off
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.llm.tokens import Fitted, request_tokens, shrink
from paladin_nb.adapters.llm.wire import Body, free_options, laid_over
from paladin_nb.core import prompts
from paladin_nb.core.context import clock_stopped
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Restart, TextDelta
from paladin_nb.core.messages import Image, Message
from paladin_nb.core.ports import LlmPort, LlmWrapper
from paladin_nb.core.tools import PYTHON_TOOL

ATTEMPTS = 6
# With the pauses doubling, this many outlast a limit that is counted by the minute.
SHARED_ATTEMPTS = 8
# A request that is refused this often, while others get through, is being crowded out.
_CROWDED_OUT = 4
# It fails at this many, which one row in two million meets if 3 tries in 10 are refused at random.
_MOST_REFUSALS = 12
# In seconds. A server that asks for more than `_LONGEST_ASKED` is as good as out of quota.
FIRST_DELAY, _LONGEST_DELAY, _LONGEST_ASKED = 0.5, 30.0, 120.0
# A server that cannot be reached is most often not running, so it is given up on sooner.
_UNREACHABLE_ATTEMPTS, _UNREACHABLE_SECONDS = 3, 1.0
# Signed reasoning is bound to an account and to the messages before it. A record made by someone
# else, or a conversation with a turn dropped, breaks that.
_STALE = re.compile(r"signature|encrypted|thinking`? block|different conversation|\brs_\w")
# Every image is sent in a common format, so these words are about the model and not one image.
_IS_BLIND = re.compile("support|modal|vision|variant", re.IGNORECASE)
_UNREADABLE = "The image is damaged, or is not a PNG, JPEG, WebP, GIF, BMP or TIFF."


class RetryingLlm(LlmWrapper):
    """Sends a request again after a transient failure, and once more, smaller, after an overflow.

    Each new attempt is announced by a `Restart`. The run's timeout bounds the waiting. The rows of
    a map share a `limiter`: each attempt waits its turn there, and a real limit pauses them all.
    """

    def __init__(self, llm: LlmPort, limiter: Limiter | None = None) -> None:
        super().__init__(llm)
        self._limiter = limiter

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        sent = Fitted(request)
        failures = 0
        refusals = self._limiter and _Refusals(self._limiter)
        while True:
            async with self._limiter.hold() if self._limiter else nullcontext():
                started, is_limited = time.monotonic(), False
                number = next(self._limiter.tries) if self._limiter else 0
                try:
                    async with aclosing(self._attempt(sent)) as events:
                        async for event in events:
                            yield event
                    return
                except ContextOverflow:
                    if sent.request is not request:
                        raise
                    sent = shrink(request, request_tokens(request) // 2)
                    if sent.request is request:
                        raise
                    restart = Restart("The request did not fit the model's context")
                except LlmError as error:
                    if not error.is_retryable:
                        raise
                    if refusals and error.status == 429:
                        restart, is_limited = refusals.add(error, number), True
                    else:
                        failures += 1
                        restart = _wait_alone(error, failures, time.monotonic() - started)
            yield restart
            with clock_stopped() if is_limited else nullcontext():
                await asyncio.sleep(restart.delay)

    async def _attempt(self, sent: Fitted) -> AsyncGenerator[LlmEvent, None]:
        text: list[str] = []
        try:
            async with aclosing(self._llm.stream(sent.request)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        if self._limiter:
                            self._limiter.succeeded()
                        yield sent.remarked(event)
                        return
                    if isinstance(event, TextDelta):
                        text.append(event.text)
                    yield event
            raise cut_off(self.model_id)
        except LlmError as error:
            error.partial_text = error.partial_text or "".join(text)
            raise


class _Refusals:
    """The 429s of one request in a map. It waits alone, unless they show that the limit is real."""

    def __init__(self, limiter: Limiter) -> None:
        self._limiter = limiter
        # How many replies the map had had at each.
        self._replies: list[int] = []

    def add(self, error: LlmError, number: int) -> Restart:
        """Raises if this request, or every request, has been refused for too long."""
        limiter, cause = self._limiter, error.cause or str(error)
        is_stalled = limiter.replies in self._replies
        self._replies.append(limiter.replies)
        limiter.refused.add(self)
        if too_long := _asks_too_long(error):
            raise ModelUnavailable(too_long, status=429) from None
        if limiter.pauses >= SHARED_ATTEMPTS and len(limiter.refused) > 1:
            fix = "No request has got through for a while. Run the map later."
            raise ModelUnavailable.because(cause, fix, status=429) from None
        if (count := len(self._replies)) >= (SHARED_ATTEMPTS if is_stalled else _MOST_REFUSALS):
            raise LlmError.because(cause, f"It was tried {count} times.", status=429) from None
        # A server that names a wait is taken at its word, though not time after time.
        is_told = error.retry_after is not None and limiter.is_rested
        if limiter.is_streak(number) or is_stalled or is_told or count >= _CROWDED_OUT:
            limiter.back_off(_delay(error, 1))
            return Restart(cause)
        return Restart(cause, _delay(error, 1))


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


class VisionLlm(LlmWrapper):
    """Scales images down. No list says which models can see, so a refusal is how it learns.

    Each image that the model misses is a doubt, except the plots that a blind model drew itself:
    those are for the user, who gets only a note of the refusal. If it `insists`, as for a map's
    row, a task whose image would be missed raises.
    """

    def __init__(self, llm: LlmPort, *, sees: bool = True, insists: bool = False) -> None:
        super().__init__(llm)
        self._sees, self._insists = sees, insists

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if any(message.images for message in request.messages):
            return self._with_images(request)
        return self._llm.stream(request)

    async def _with_images(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        is_news, is_needed = False, self._insists and bool(request.turn[0].images)
        while True:
            if self._sees:
                sent, lost = await asyncio.to_thread(
                    _rewrite, request, sendable, prompts.UNREADABLE_IMAGE
                )
                note = "An image could not be read, so the model was not shown it."
            else:
                sent, lost = _rewrite(request, lambda image: None, prompts.UNSEEN_IMAGE)
                lost = [message for message in lost if message.tool_name != PYTHON_TOOL]
                note = "This model cannot see images, so it was not shown one."
            if is_needed and len(sent.turn[0].images) < len(request.turn[0].images):
                raise LlmError(_UNREADABLE) if self._sees else self._blindness()
            try:
                async with aclosing(self._llm.stream(sent)) as events:
                    async for event in events:
                        if isinstance(event, Reply) and lost:
                            event = replace(event, doubts=(*event.doubts, note))
                        elif isinstance(event, Reply) and is_news:
                            event = replace(event, notes=(*event.notes, note))
                        yield event
                return
            except ImagesRefused as error:
                if is_needed and _IS_BLIND.search(str(error)):
                    raise ModelUnavailable(str(error), status=error.status) from None
                if is_needed or not any(message.images for message in sent.messages):
                    raise
                self._sees, is_news = False, True

    def _blindness(self) -> ModelUnavailable:
        return ModelUnavailable(
            f"{self.model_id} cannot see the images in these rows. Name a model that can, "
            "or to send only a file's name, write its field as {column!s}."
        )


def _rewrite(
    request: LlmRequest, convert: Callable[[Image], Image | None], stand_in: str
) -> tuple[LlmRequest, list[Message]]:
    """The request with its images converted, and the messages since a reply that lost one."""

    def rewritten(message: Message) -> Message:
        if not message.images:
            return message
        images = tuple(filter(None, map(convert, message.images)))
        lost = len(images) < len(message.images)
        content = f"{message.content}\n{stand_in}".lstrip("\n") if lost else message.content
        return message.model_copy(update={"images": images, "content": content})

    history = tuple(tuple(map(rewritten, turn)) for turn in request.history)
    turn = tuple(map(rewritten, request.turn))
    pairs = zip(reversed(request.turn), reversed(turn), strict=True)
    new = takewhile(lambda pair: pair[0].role != "assistant", pairs)
    lost = [after for before, after in new if len(after.images) < len(before.images)]
    return replace(request, history=history, turn=turn), lost


class Extra(NamedTuple):
    """A key of the body, the words that show it was rejected, and what then replaces its value.

    One that the user chose has a `note`, unless it is still sent under another name.
    """

    key: str
    complaint: str
    instead: Callable[[Any], Body] = lambda value: {}
    note: str = ""


Withdrawn = list[tuple[Extra, Any]]

# Remembered so that each model is asked for what it rejects only once in a process.
_rejected: dict[tuple[str, ...], Withdrawn] = {}


async def negotiate(
    endpoint: Endpoint,
    request: LlmRequest,
    extras: Sequence[Extra],
    build: Callable[[LlmRequest], Body],
    chosen: Body,
    send: Callable[[Body], AsyncGenerator[LlmEvent, None]],
) -> AsyncGenerator[LlmEvent, None]:
    """Sends the request, and again with less each time a rejection names one of the `extras`.

    `chosen` and the request's options are laid over what `build` makes, and never withdrawn.
    """

    def whole(ours: Body) -> Body:
        return laid_over(laid_over(ours, chosen), free_options(request))

    # What it rejects may be so only beside these options.
    model = (endpoint.base_url, endpoint.query, endpoint.model, repr(free_options(request)))
    withdrawn = list(_rejected.get(model, ()))
    known = len(withdrawn)
    while True:
        ours, notes = _without(build(request), withdrawn)
        started = False
        try:
            async with aclosing(send(whole(ours))) as events:
                async for event in events:
                    if not started and len(withdrawn) > known:
                        _rejected[model] = withdrawn
                    started = True
                    if notes and isinstance(event, Reply) and len(request.turn) == 1:
                        event = replace(event, notes=(*event.notes, *notes))
                    yield event
            return
        except Rejected as error:
            if started:
                raise
            if _STALE.search(error.complaint) and (plainer := _with_less_reasoning(request)):
                request = plainer
            elif named := _named(extras, ours, whole, error.complaint):
                withdrawn.append(named)
            else:
                raise error.over_option(request) from None


def _named(
    extras: Sequence[Extra], ours: Body, whole: Callable[[Body], Body], complaint: str
) -> tuple[Extra, Any] | None:
    """The first extra that the complaint names, and without which the request would differ."""
    for extra in extras:
        if extra.key in ours and re.search(extra.complaint, complaint):
            named = extra, ours[extra.key]
            if whole(_without(ours, [named])[0]) != whole(ours):
                return named
    return None


def _without(body: Body, withdrawn: Withdrawn) -> tuple[Body, list[str]]:
    """The body, and the notes on what it lost."""
    notes = []
    for extra, value in withdrawn:
        if body.get(extra.key) == value:
            body = laid_over(body, {extra.key: None} | extra.instead(value))
            notes.append(extra.note)
    return body, [*filter(None, notes)]


def _with_less_reasoning(request: LlmRequest) -> LlmRequest | None:
    """Without the reasoning of earlier turns or, if they have none, of this one."""
    if any(message.opaque for turn in request.history for message in turn):
        return replace(request, history=tuple(map(_plain, request.history)))
    if any(message.opaque for message in request.turn):
        return replace(request, turn=_plain(request.turn))
    return None


def _plain(turn: tuple[Message, ...]) -> tuple[Message, ...]:
    return tuple(message.model_copy(update={"opaque": None}) for message in turn)
