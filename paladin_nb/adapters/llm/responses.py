"""OpenAI's Responses API, with nothing stored on the server."""

import re
from collections.abc import Mapping
from typing import Any

from paladin_nb.adapters.llm.client import ServedLlm
from paladin_nb.adapters.llm.errors import Reported, cut_off, ended_badly, refused
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.llm.retry import Extra
from paladin_nb.adapters.llm.schemas import is_closed, strict, tool_parameters
from paladin_nb.adapters.llm.wire import (
    Body,
    Reader,
    data_url,
    real_name,
    system_with_schema,
    well_formed,
    wire_arguments,
    wire_name,
)
from paladin_nb.core import prompts
from paladin_nb.core.llm import (
    CallDelta,
    Delta,
    LlmEvent,
    LlmRequest,
    ReasoningDelta,
    TextDelta,
    Usage,
)
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.tools import Armament

_AT_LIMIT = "max_output_tokens"
_NEVER_REASONS = re.compile(r"(ft:)?(gpt-[34]|chatgpt)")


class ResponsesLlm(ServedLlm):
    """Each request carries the whole conversation, with its encrypted reasoning."""

    _sdk, _path = "openai", "/responses"
    _extras = (
        Extra("include", r"\binclude\b|encrypted content is not supported"),
        Extra("reasoning", "reasoning"),
        Extra("text", r"text\.format|response_format"),
    )

    def _reader(self, request: LlmRequest) -> Reader:
        return ResponsesReader(request, self.endpoint)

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
        return body

    def _chosen(self, request: LlmRequest) -> Body:
        chosen = {"temperature": request.temperature, "max_output_tokens": request.max_tokens}
        return chosen | ({"reasoning": {"effort": request.reasoning}} if request.reasoning else {})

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
        return message.content or prompts.EMPTY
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


class ResponsesReader(Reader):
    """Deltas serve the display; the reply is made from the finished items."""

    def __init__(self, request: LlmRequest, endpoint: Endpoint) -> None:
        super().__init__(request, endpoint)
        self._reasoning: list[str] = []
        self._open_calls: dict[str | None, CallDelta] = {}
        self._items: list[dict[str, Any]] = []
        self._calls: list[ToolCall] = []
        self._refusal = self._unfinished = ""

    def read(self, event: Any) -> list[Delta]:
        match event.get("type", "error"):
            case "response.output_text.delta":
                self._text.append(event["delta"])
                return [TextDelta(event["delta"])]
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                return self._think(event["delta"])
            case "response.reasoning_summary_part.added" if self._reasoning:
                return self._think("\n\n")
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                return [self._open_call(event["item"])]
            case "response.function_call_arguments.delta":
                call = self._open_calls.get(event.get("item_id"))
                return [CallDelta(call.index, call.name, event["delta"])] if call else []
        self._read_outcome(event)
        return []

    def _read_outcome(self, event: Any) -> None:
        match event.get("type", "error"):
            case "response.output_item.done":
                self._keep(event["item"])
            case "response.refusal.delta":
                self._refusal += event["delta"]
            case "response.completed" | "response.incomplete":
                self._end(event["response"], event["type"] == "response.completed")
            case "response.failed":
                raise Reported(event["response"].get("error"))
            case "error":
                raise Reported(event.get("error") or event)

    def _think(self, text: str) -> list[Delta]:
        self._reasoning.append(text)
        return [ReasoningDelta(text)]

    def _open_call(self, item: dict[str, Any]) -> CallDelta:
        name = real_name(item["name"], self._request.tools)
        call = CallDelta(len(self._open_calls), name, item.get("arguments") or "")
        self._open_calls[item.get("id") or item["call_id"]] = call
        return call

    def _keep(self, item: dict[str, Any]) -> None:
        self._items.append(item)
        if item["type"] == "function_call":
            name = real_name(item["name"], self._request.tools)
            self._calls.append(ToolCall(id=item["call_id"], name=name, arguments=item["arguments"]))

    def _end(self, response: dict[str, Any], is_complete: bool) -> None:
        if not self._items:
            for item in response.get("output") or ():
                self._keep(item)
        if not is_complete or response.get("status") == "incomplete":
            self._unfinished = (response.get("incomplete_details") or {}).get("reason") or "a gap"
        parts = [p for item in self._items if item["type"] == "message" for p in item["content"]]
        self._text = [part["text"] for part in parts if "text" in part] or self._text
        self._refusal = self._refusal or "".join(part.get("refusal") or "" for part in parts)
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details") or {}
            read, written = (details.get(n) or 0 for n in ("cached_tokens", "cache_write_tokens"))
            self._usage = Usage(usage["input_tokens"], usage["output_tokens"], read, written)
        self.finished = self.ended = True

    def conclude(self) -> list[LlmEvent]:
        if self._refusal or self._unfinished == "content_filter":
            raise refused(self._endpoint, self._refusal or self._unfinished)
        if self._unfinished not in ("", _AT_LIMIT):
            raise ended_badly(self._endpoint, self._unfinished)
        if not self._unfinished and len(self._calls) < len(self._open_calls):
            raise cut_off(self._endpoint.name)
        state = {"items": self._items} if self._needs_items_back() else {}
        at_limit = self._unfinished == _AT_LIMIT
        return [self._reply(self._calls, "".join(self._reasoning), state, at_limit=at_limit)]

    def _needs_items_back(self) -> bool:
        thoughts = [item for item in self._items if item["type"] == "reasoning"]
        # Reasoning with no content is only an id, which a server that stores nothing cannot find.
        if not all(item.get("encrypted_content") or item.get("content") for item in thoughts):
            return False
        return bool(thoughts) or any(item.get("phase") for item in self._items)
