"""Requests to any server that speaks Chat Completions."""

import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from paladin_nb.adapters.llm.chat_reader import ChatReader
from paladin_nb.adapters.llm.client import exchange
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.llm.retry import Body, Extra, negotiate
from paladin_nb.adapters.llm.wire import (
    data_url,
    system_with_schema,
    tool_parameters,
    well_formed,
    wire_arguments,
    wire_name,
)
from paladin_nb.core import prompts
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Restart
from paladin_nb.core.messages import Image, Message
from paladin_nb.core.tools import Armament

# Gemini refuses an unsigned call in the current turn, unless it carries this in its place.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_EXTRAS = (
    Extra("stream_options", "stream_options|include_usage"),
    Extra("response_format", "response.format|schema|grammar"),
)


class ChatCompletionsLlm:
    """An `LlmPort` that is cheap to make: connections belong to the event loop, not to it.

    `extra_body` is laid over each request's body. See `Endpoint` for the other options.
    Transient failures are left to `RetryingLlm`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key: str | None = None,
        provider: str = "compatible",
        extra_body: Mapping[str, Any] | None = None,
        key_variable: str | None = None,
        stall: float | None = None,
    ) -> None:
        self.endpoint = Endpoint(provider, model, base_url, api_key, key_variable, stall)
        self._extra_body = dict(extra_body or {})

    @property
    def model_id(self) -> str:
        return self.endpoint.name

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if request.tools and request.output_schema:
            return self._ask_then_constrain(request)
        return self._ask(request)

    def _ask(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        def send(body: Body) -> AsyncGenerator[LlmEvent, None]:
            reader = ChatReader(request, self.endpoint)
            return exchange("openai", self.endpoint, "/chat/completions", body, reader)

        extras = [extra for extra in _EXTRAS if extra.key not in self._extra_body]
        return negotiate(self.endpoint, request, extras, self._body, send)

    def _body(self, request: LlmRequest) -> Body:
        return chat_body(request, self.endpoint) | self._extra_body

    async def _ask_then_constrain(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        """Schema mode shuts out tool calls, so it starts once the model has answered in prose."""
        prose: Reply | None = None
        async with aclosing(self._ask(request)) as events:
            async for event in events:
                if isinstance(event, Reply) and _is_prose(event):
                    prose = event
                else:
                    yield event
        if prose is None:
            return
        yield Restart("The answer was not in the form asked for")
        async with aclosing(self._ask(replace(request, tools=()))) as events:
            async for event in events:
                if isinstance(event, Reply):
                    event = replace(event, usage=prose.usage + event.usage)
                yield event


def _is_prose(reply: Reply) -> bool:
    if reply.message.calls or reply.finish == "length":
        return False
    try:
        json.loads(reply.message.content.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        return True
    return False


def chat_body(request: LlmRequest, endpoint: Endpoint) -> dict[str, Any]:
    """Holds no option that the request leaves unset, since some model rejects each of them."""
    system = system_with_schema(request)
    opening = [{"role": "system", "content": system}] if system else []
    body: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [*opening, *_messages(well_formed(request), endpoint)],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    elif request.output_schema:  # Beside tools, most servers would let the model call none.
        body["response_format"] = _response_format(request, endpoint)
    if request.temperature is not None:
        body["temperature"] = request.temperature
    return body


def _response_format(request: LlmRequest, endpoint: Endpoint) -> dict[str, Any]:
    if endpoint.provider == "deepseek":  # Its JSON mode takes no schema.
        return {"type": "json_object"}
    schema = dict(request.output_schema or {})
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def _tool(tool: Armament) -> dict[str, Any]:
    function = {
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": tool_parameters(tool),
    }
    return {"type": "function", "function": function}


def _messages(messages: list[Message], endpoint: Endpoint) -> list[dict[str, Any]]:
    wire: list[dict[str, Any]] = []
    images: list[Image] = []
    for position, message in enumerate(messages, start=1):
        if message.role == "assistant":
            wire.append(_assistant(message, endpoint))
        elif message.role == "user":
            wire.append(_user(message.content, message.images))
        else:
            content = message.content or prompts.EMPTY
            wire.append({"role": "tool", "tool_call_id": message.call_id, "content": content})
            images += message.images
            # A result can hold only text, and nothing may come between the results of a round.
            if images and (position == len(messages) or messages[position].role != "tool"):
                wire.append(_user(prompts.TOOL_IMAGES, tuple(images)))
                images = []
    return wire


def _user(text: str, images: tuple[Image, ...]) -> dict[str, Any]:
    if not images:
        return {"role": "user", "content": text}
    parts: list[dict[str, Any]] = [{"type": "text", "text": text}] if text else []
    parts += ({"type": "image_url", "image_url": {"url": data_url(image)}} for image in images)
    return {"role": "user", "content": parts}


def _assistant(message: Message, endpoint: Endpoint) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": "assistant", "content": message.content}
    if message.calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": wire_name(call.name), "arguments": wire_arguments(call)},
            }
            for call in message.calls
        ]
    if message.opaque:
        _restore(wire, message, endpoint.own_state(message))
    if endpoint.provider == "deepseek":
        wire.setdefault("reasoning_content", "")
    if endpoint.provider == "gemini" and message.calls:
        wire["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
    return wire


def _restore(wire: dict[str, Any], message: Message, state: dict[str, Any]) -> None:
    if state.get("details"):
        wire["reasoning_details"] = state["details"]
    elif state.get("field") in ("reasoning", "reasoning_content"):
        wire[state["field"]] = message.reasoning
    for call, extra in zip(wire.get("tool_calls", ()), state.get("extras", ()), strict=False):
        if extra:
            call["extra_content"] = extra
