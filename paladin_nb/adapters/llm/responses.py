"""OpenAI's Responses API, with nothing stored on the server."""

import re
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from paladin_nb.adapters.llm import wording
from paladin_nb.adapters.llm.conversation import data_url, well_formed, wire_arguments, wire_name
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.exchange import exchange
from paladin_nb.adapters.llm.negotiation import Body, Extra, negotiate
from paladin_nb.adapters.llm.responses_reader import ResponsesReader
from paladin_nb.adapters.llm.schemas import is_closed, strict, system_with_schema, tool_parameters
from paladin_nb.core.llm import LlmEvent, LlmRequest
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.tools import Armament

_EXTRAS = (
    Extra("include", r"\binclude\b|encrypted content is not supported"),
    Extra("reasoning", "reasoning"),
    Extra("text", r"text\.format|response_format"),
)
_NEVER_REASONS = re.compile(r"(ft:)?(gpt-[34]|chatgpt)")


class ResponsesLlm:
    """An `LlmPort`. Each request carries the whole conversation, with its encrypted reasoning."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @property
    def model_id(self) -> str:
        return self.endpoint.name

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        def send(body: Body) -> AsyncGenerator[LlmEvent, None]:
            reader = ResponsesReader(request, self.endpoint)
            return exchange("openai", self.endpoint, "/responses", body, reader)

        return negotiate(self.endpoint, request, _EXTRAS, self._body, send)

    def _body(self, request: LlmRequest) -> Body:
        items = [item for message in well_formed(request) for item in self._items(message)]
        body: Body = {"model": self.endpoint.model, "input": items, "stream": True, "store": False}
        if system := system_with_schema(request):
            body["instructions"] = system
        if not _NEVER_REASONS.match(self.endpoint.model):
            body |= {"reasoning": {"summary": "auto"}, "include": ["reasoning.encrypted_content"]}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.output_schema:
            body["text"] = {"format": _format(request.output_schema)}
        if request.temperature is not None:
            body["temperature"] = request.temperature
        return body

    def _items(self, message: Message) -> list[Body]:
        if message.role == "user":
            return [{"type": "message", "role": "user", "content": _content(message)}]
        if message.role == "tool":
            output = _content(message)
            return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]
        calls = [_call(call) for call in message.calls]
        own = self.endpoint.own_state(message).get("items")
        if own and _describe(own, message):
            unsent = iter(calls)
            return [item | next(unsent) if "call_id" in item else item for item in own]
        said = {"type": "message", "role": "assistant", "content": message.content}
        return [said, *calls] if message.content else calls


def _describe(items: list[Body], message: Message) -> bool:
    """Whether the stored items still say what the message does. A stop word may have cut it."""
    parts = (part for item in items if item["type"] == "message" for part in item["content"])
    text = "".join(part.get("text", "") for part in parts)
    calls = sum("call_id" in item for item in items)
    return (text, calls) == (message.content, len(message.calls))


def _call(call: ToolCall) -> Body:
    name, arguments = wire_name(call.name), wire_arguments(call)
    return {"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments}


def _content(message: Message) -> str | list[Body]:
    if not message.images:
        return message.content or wording.EMPTY
    parts = [{"type": "input_text", "text": message.content}] if message.content else []
    return parts + [
        {"type": "input_image", "image_url": data_url(image), "detail": "auto"}
        for image in message.images
    ]


def _tool(tool: Armament) -> Body:
    return {
        "type": "function",
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": tool_parameters(tool),
        "strict": False,  # Strict mode would make every optional argument required.
    }


def _format(schema: Mapping[str, Any]) -> Body:
    closed = is_closed(schema)
    sent = strict(schema) if closed else dict(schema)
    return {"type": "json_schema", "name": "answer", "schema": sent, "strict": closed}
