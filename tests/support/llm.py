"""Short ways to make a model request and read its stream."""

import asyncio
import base64
import io

from paladin_nb.core.armaments import Armament
from paladin_nb.core.llm import LlmRequest, TextDelta
from paladin_nb.core.messages import Image, Message, user_message
from paladin_nb.runtime.models import open_model

ADD = Armament(
    name="add",
    description="Adds two numbers.",
    parameters={
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
        "required": ["a", "b"],
    },
)


async def nobody(prompt):
    return None


def model(spec, url=None, ask=nobody, **variables):
    """Give `url` or a PROVIDER_BASE_URL: a provider's default address is a real service."""
    return open_model(spec, url, variables.get, ask)


def request(*turn, **options):
    messages = [user_message(each) if isinstance(each, str) else each for each in turn or ["Hi"]]
    return LlmRequest(options.pop("system", "Be brief."), tuple(messages), **options)


def said(text="", **fields):
    return Message(role="assistant", content=text, **fields)


def results(message, text="done", **fields):
    return [Message(role="tool", content=text, call_id=call.id, **fields) for call in message.calls]


async def events_of(llm, asked=None):
    return [event async for event in llm.stream(asked or request())]


async def reply_of(llm, asked=None):
    return (await events_of(llm, asked))[-1]


def text_of(events, kind=TextDelta):
    return "".join(event.text for event in events if isinstance(event, kind))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110  (the condition changes in a server's thread)
            await asyncio.sleep(0.005)


def picture(size=(8, 8), kind="png", **options):
    from PIL import Image as Pillow

    Pillow.new("RGB", size, "teal").save(saved := io.BytesIO(), format=kind, **options)
    return Image(media_type=f"image/{kind}", data=base64.b64encode(saved.getvalue()).decode())
