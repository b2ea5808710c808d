"""Requests to any server that speaks Chat Completions."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from paladin_nb.adapters.llm.chat_reader import ChatReader
from paladin_nb.adapters.llm.client import ServedLlm
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.llm.retry import Extra
from paladin_nb.adapters.llm.schemas import tool_parameters
from paladin_nb.adapters.llm.wire import (
    Body,
    Reader,
    data_url,
    system_with_schema,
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


class ChatCompletionsLlm(ServedLlm):
    """Builds the `_body` of a request. client.py sends it, and chat_reader.py reads the reply."""

    _sdk, _path = "openai", "/chat/completions"
    _extras = (
        # OpenAI's reasoning models take only the new name, and many servers ignore it.
        Extra("max_tokens", r"use \W?max_completion", lambda n: {"max_completion_tokens": n}),
        Extra("stream_options", "stream_options|include_usage"),
        Extra("response_format", "response.format|schema|grammar"),
    )

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if request.tools and request.output_schema:
            return self._ask_then_constrain(request)
        return super().stream(request)

    def _reader(self, request: LlmRequest) -> Reader:
        return ChatReader(request, self.endpoint)

    def _body(self, request: LlmRequest) -> Body:
        """Holds no option that the request leaves unset, since some model rejects each of them."""
        system = system_with_schema(request)
        opening = [{"role": "system", "content": system}] if system else []
        body: Body = {
            "model": self.endpoint.model,
            "messages": [*opening, *_messages(well_formed(request), self.endpoint)],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        elif request.output_schema:  # Beside tools, most servers would let the model call none.
            body["response_format"] = _response_format(request, self.endpoint)
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.max_tokens:
            body["max_tokens"] = request.max_tokens
        return body

    def _chosen(self, request: LlmRequest) -> Body:
        match self.endpoint.provider, request.reasoning:
            case "deepseek", "none":
                return {"thinking": {"type": "disabled"}}
            case "openrouter", str(effort):
                return {"reasoning": {"effort": effort}}
        return {"reasoning_effort": request.reasoning}

    async def _ask_then_constrain(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        """Schema mode shuts out tool calls, so it starts once the model has answered in prose."""
        prose: Reply | None = None
        async with aclosing(super().stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply) and _is_prose(event):
                    prose = event
                else:
                    yield event
        if prose is None:
            return
        yield Restart("The answer was not in the form asked for")
        async with aclosing(super().stream(replace(request, tools=()))) as events:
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


def _response_format(request: LlmRequest, endpoint: Endpoint) -> Body:
    if endpoint.provider == "deepseek":  # Its JSON mode takes no schema.
        return {"type": "json_object"}
    schema = dict(request.output_schema or {})
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def _tool(tool: Armament) -> Body:
    function = {
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": tool_parameters(tool),
    }
    return {"type": "function", "function": function}


def _messages(messages: list[Message], endpoint: Endpoint) -> list[Body]:
    wire: list[Body] = []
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


def _user(text: str, images: tuple[Image, ...]) -> Body:
    if not images:
        return {"role": "user", "content": text}
    parts: list[Body] = [{"type": "text", "text": text}] if text else []
    parts += ({"type": "image_url", "image_url": {"url": data_url(image)}} for image in images)
    return {"role": "user", "content": parts}


def _assistant(message: Message, endpoint: Endpoint) -> Body:
    wire: Body = {"role": "assistant", "content": message.content}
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


def _restore(wire: Body, message: Message, state: Body) -> None:
    if state.get("details"):
        wire["reasoning_details"] = state["details"]
    elif state.get("field") in ("reasoning", "reasoning_content"):
        wire[state["field"]] = message.reasoning
    for call, extra in zip(wire.get("tool_calls", ()), state.get("extras", ()), strict=False):
        if extra:
            call["extra_content"] = extra
