"""Withdraws the parts of a request that are our own idea, when a model rejects them."""

import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NamedTuple

from paladin_nb.adapters.llm.diagnosis import Rejected
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.core.llm import LlmEvent, LlmRequest
from paladin_nb.core.messages import Message

Body = dict[str, Any]

# Signed reasoning is bound to an account and to the messages before it. A record made by someone
# else, or a conversation with a turn dropped, breaks that.
_STALE = re.compile(r"signature|encrypted|thinking`? block|different conversation|\brs_\w")


class Extra(NamedTuple):
    """A key of the body, the words that show it was rejected, and its value then, if it has one."""

    key: str
    complaint: str
    fallback: Any = None


# Remembered so that each model is asked for what it rejects only once in a process.
_rejected: dict[tuple[str, str], list[tuple[Extra, Any]]] = {}


async def negotiate(
    endpoint: Endpoint,
    request: LlmRequest,
    extras: Sequence[Extra],
    build: Callable[[LlmRequest], Body],
    send: Callable[[Body], AsyncGenerator[LlmEvent, None]],
) -> AsyncGenerator[LlmEvent, None]:
    """Sends the request, and again with less each time a rejection names something we added."""
    model = (endpoint.base_url, endpoint.model)
    withdrawn = list(_rejected.get(model, ()))
    known = len(withdrawn)
    while True:
        body = _without(build(request), withdrawn)
        started = False
        try:
            async with aclosing(send(body)) as events:
                async for event in events:
                    if not started and len(withdrawn) > known:
                        _rejected[model] = withdrawn
                    started = True
                    yield event
            return
        except Rejected as error:
            if started:
                raise
            if _STALE.search(error.complaint) and (plainer := _with_less_reasoning(request)):
                request = plainer
            elif extra := _named(extras, body, error.complaint):
                withdrawn.append((extra, body[extra.key]))
            else:
                raise


def _named(extras: Sequence[Extra], body: Body, complaint: str) -> Extra | None:
    sent = (extra for extra in extras if body.get(extra.key, extra.fallback) != extra.fallback)
    return next((extra for extra in sent if re.search(extra.complaint, complaint)), None)


def _without(body: Body, withdrawn: list[tuple[Extra, Any]]) -> Body:
    for extra, value in withdrawn:
        if body.get(extra.key) == value:
            del body[extra.key]
            if extra.fallback is not None:
                body[extra.key] = extra.fallback
    return body


def _with_less_reasoning(request: LlmRequest) -> LlmRequest | None:
    """Without the reasoning of earlier turns or, if they have none, of this one."""
    if any(message.opaque for turn in request.history for message in turn):
        return replace(request, history=tuple(map(_plain, request.history)))
    if any(message.opaque for message in request.turn):
        return replace(request, turn=_plain(request.turn))
    return None


def _plain(turn: tuple[Message, ...]) -> tuple[Message, ...]:
    return tuple(message.model_copy(update={"opaque": None}) for message in turn)
