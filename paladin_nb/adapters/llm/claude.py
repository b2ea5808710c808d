"""Anthropic's Messages API, with prompt caching."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import ModuleType

from paladin_nb.adapters.extras import require_extra
from paladin_nb.adapters.llm import wording
from paladin_nb.adapters.llm.claude_reader import ClaudeReader
from paladin_nb.adapters.llm.connections import load_sdk
from paladin_nb.adapters.llm.conversation import well_formed, wire_name
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.exchange import exchange
from paladin_nb.adapters.llm.negotiation import Body, Extra, negotiate
from paladin_nb.adapters.llm.schemas import is_closed, system_with_schema, tool_parameters
from paladin_nb.core.llm import LlmEvent, LlmRequest
from paladin_nb.core.messages import Message
from paladin_nb.core.tools import Armament

_MAX_TOKENS = 32_000
_CACHE = {"type": "ephemeral"}
_EXTRAS = (
    Extra("thinking", "thinking"),
    Extra("max_tokens", "max_tokens", fallback=4096),
    Extra("output_config", "output.(config|format)|schema|structured output"),
)


async def require_sdk() -> ModuleType:
    require_extra("anthropic", "An anthropic: model")
    return await load_sdk("anthropic")


class ClaudeLlm:
    """An `LlmPort`. The API has no temperature, so one that is set is left out, with a note."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @property
    def model_id(self) -> str:
        return self.endpoint.name

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        sdk = await require_sdk()

        def send(body: Body) -> AsyncGenerator[LlmEvent, None]:
            reader = ClaudeReader(request, self.endpoint)
            return exchange("anthropic", self.endpoint, "/v1/messages", body, reader)

        def build(request: LlmRequest) -> Body:
            return self._body(request, sdk)

        async with aclosing(negotiate(self.endpoint, request, _EXTRAS, build, send)) as events:
            async for event in events:
                yield event

    def _body(self, request: LlmRequest, sdk: ModuleType) -> Body:
        body: Body = {
            "model": self.endpoint.model,
            "messages": self._messages(request),
            "max_tokens": _MAX_TOKENS,
            "thinking": {"type": "adaptive", "display": "summarized"},
            "stream": True,
        }
        if system := system_with_schema(request):
            body["system"] = [{"type": "text", "text": system, "cache_control": _CACHE}]
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        # The SDK's transform would turn a dict field into one that must be empty.
        if request.output_schema and is_closed(request.output_schema):
            schema = sdk.transform_schema(dict(request.output_schema))
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    def _messages(self, request: LlmRequest) -> list[Body]:
        wire: list[Body] = []
        for message in well_formed(request):
            role = "assistant" if message.role == "assistant" else "user"
            if not wire or wire[-1]["role"] != role:
                wire.append({"role": role, "content": []})
            wire[-1]["content"] += self._blocks(message)
        # A cache write costs extra, and a lone question, such as a map's row, is never read again.
        if request.tools or len(wire) > 1:
            wire[-1]["content"][-1]["cache_control"] = _CACHE
        return wire

    def _blocks(self, message: Message) -> list[Body]:
        if message.role == "user":
            return _content(message)
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": message.call_id}
            return [{**result, "content": _content(message), "is_error": message.failed}]
        calls = [
            {
                "type": "tool_use",
                "id": c.id,
                "name": wire_name(c.name),
                "input": c.parsed_or_empty(),
            }
            for c in message.calls
        ]
        return _in_order(self.endpoint.own_state(message).get("blocks", []), message, calls)


def _in_order(own: list[Body], message: Message, calls: list[Body]) -> list[Body]:
    """The blocks as the model wrote them, since thinking is valid only in its own place."""
    text = "".join(block["text"] for block in own if block["type"] == "text")
    slots = sum(block["type"] == "tool_use" for block in own)
    if (text, slots) != (message.content, len(calls)):
        return _text(message.content) + calls
    unsent = iter(calls)
    blocks = [next(unsent) if block["type"] == "tool_use" else dict(block) for block in own]
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _text(text: str) -> list[Body]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _content(message: Message) -> list[Body]:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": i.media_type, "data": i.data}}
        for i in message.images
    ]
    return [*images, *_text(message.content)] or _text(wording.EMPTY)


def _tool(tool: Armament) -> Body:
    name = wire_name(tool.name)
    return {"name": name, "description": tool.description, "input_schema": tool_parameters(tool)}
