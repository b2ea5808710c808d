"""Sends images to a model that can see, and tells one that cannot."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from itertools import takewhile

from paladin_nb.adapters.llm import wording
from paladin_nb.adapters.llm.diagnosis import ImagesRefused
from paladin_nb.adapters.llm.scaling import sendable
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply
from paladin_nb.core.messages import Image, Message
from paladin_nb.core.ports import LlmPort
from paladin_nb.core.tools import PYTHON_TOOL


class VisionLlm:
    """Scales images down. No list says which models can see, so a refusal is how it learns.

    The user is told of that refusal, and of each image that the model misses, except the plots
    that a blind model drew itself: those are for the user.
    """

    def __init__(self, inner: LlmPort, *, sees: bool = True) -> None:
        self._inner = inner
        self._sees = sees

    @property
    def model_id(self) -> str:
        return self._inner.model_id

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if any(message.images for message in request.messages):
            return self._with_images(request)
        return self._inner.stream(request)

    async def _with_images(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        is_news = False
        while True:
            if self._sees:
                sent, lost = await asyncio.to_thread(
                    _rewrite, request, sendable, wording.UNREADABLE_IMAGE
                )
                note = "An image could not be read, so the model was not shown it."
            else:
                sent, lost = _rewrite(request, lambda image: None, wording.UNSEEN_IMAGE)
                lost = [message for message in lost if message.tool_name != PYTHON_TOOL]
                note = "This model cannot see images, so it was not shown one."
            try:
                async with aclosing(self._inner.stream(sent)) as events:
                    async for event in events:
                        if isinstance(event, Reply) and (lost or is_news):
                            event = replace(event, notes=(*event.notes, note))
                        yield event
                return
            except ImagesRefused:
                if not any(message.images for message in sent.messages):
                    raise
                self._sees, is_news = False, True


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
