"""Anthropic's Messages API, with prompt caching."""

import json
from dataclasses import dataclass, field
from typing import Any

from paladin_nb.adapters.llm.client import ServedLlm
from paladin_nb.adapters.llm.errors import Reported, ended_badly, overflow, refused
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.llm.retry import Extra
from paladin_nb.adapters.llm.schemas import is_closed, tool_parameters
from paladin_nb.adapters.llm.wire import (
    Body,
    Reader,
    real_name,
    system_with_schema,
    well_formed,
    wire_name,
)
from paladin_nb.core import prompts
from paladin_nb.core.llm import (
    NO_TEMPERATURE,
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

_MAX_TOKENS = 32_000
_CACHE = {"type": "ephemeral"}
_WHOLE = ("end_turn", "tool_use", "stop_sequence")
_THOUGHTS = ("thinking", "redacted_thinking")
_THINKING = {"thinking": {"type": "adaptive", "display": "summarized"}}
_TAKES_NONE = r"temperature\W++(is )?(deprecated|not supported|may only be set|extra inputs)"


class ClaudeLlm(ServedLlm):
    """A model either thinks or takes a temperature, and the newest take none at all."""

    _sdk, _path = "anthropic", "/v1/messages"
    _extras = (
        Extra("temperature", _TAKES_NONE, lambda value: _THINKING, NO_TEMPERATURE),
        Extra("thinking", "thinking"),
        Extra("max_tokens", "max_tokens", lambda value: {"max_tokens": 4096}),
        Extra("output_config", "output.(config|format)|schema|structured output"),
    )

    def _reader(self, request: LlmRequest) -> Reader:
        return ClaudeReader(request, self.endpoint)

    def _body(self, request: LlmRequest) -> Body:
        body: Body = {
            "model": self.endpoint.model,
            "messages": self._messages(request),
            "max_tokens": _MAX_TOKENS,
            "stream": True,
        }
        body |= _THINKING if request.temperature is None else {"temperature": request.temperature}
        if system := system_with_schema(request):
            body["system"] = [{"type": "text", "text": system, "cache_control": _CACHE}]
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        # The SDK's transform would turn a dict field into one that must be empty.
        if request.output_schema and is_closed(request.output_schema):
            from anthropic import transform_schema

            schema = transform_schema(dict(request.output_schema))
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    def _chosen(self, request: LlmRequest) -> Body:
        chosen: Body = {"max_tokens": request.max_tokens} if request.max_tokens else {}
        if request.reasoning == "none":
            chosen["thinking"] = {"type": "disabled"}
        elif request.reasoning:
            chosen["output_config"] = {"effort": request.reasoning}
        return chosen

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
    return [*images, *_text(message.content)] or _text(prompts.EMPTY)


def _tool(tool: Armament) -> Body:
    name = wire_name(tool.name)
    return {"name": name, "description": tool.description, "input_schema": tool_parameters(tool)}


@dataclass(slots=True)
class _Block:
    kind: str
    start: dict[str, Any]
    pieces: list[str] = field(default_factory=list)
    signature: str = ""
    call: CallDelta | None = None

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def kept(self) -> dict[str, Any]:
        """What goes back to the model. A call is only a place, to be filled from the message."""
        if self.kind == "thinking":
            return {"type": "thinking", "thinking": self.text, "signature": self.signature}
        if self.kind == "text":
            return {"type": "text", "text": self.text}
        return {"type": "tool_use"} if self.call else self.start


class ClaudeReader(Reader):
    def __init__(self, request: LlmRequest, endpoint: Endpoint) -> None:
        super().__init__(request, endpoint)
        self._blocks: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}
        self._stop = ""
        self._stop_details: Body = {}

    def read(self, event: Any) -> list[Delta]:
        match event.get("type", "error"):
            case "content_block_delta":
                return self._extend(self._blocks[event["index"]], event["delta"])
            case "content_block_start":
                return self._open(event["index"], event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                self._stop = event["delta"].get("stop_reason") or self._stop
                self._stop_details = event["delta"].get("stop_details") or {}
                self.finished = bool(self._stop)
            case "message_stop":
                self.ended = True
            case "error":
                raise Reported(event.get("error") or event)
        return []

    def _open(self, index: int, start: dict[str, Any]) -> list[Delta]:
        block = self._blocks[index] = _Block(start["type"], start)
        if block.kind != "tool_use":
            return self._extend(block, start)
        number = sum(1 for each in self._blocks.values() if each.call)
        block.call = CallDelta(number, real_name(start["name"], self._request.tools), "")
        return [block.call]

    def _extend(self, block: _Block, delta: dict[str, Any]) -> list[Delta]:
        block.signature += delta.get("signature") or ""
        if not (piece := delta.get("text") or delta.get("thinking") or delta.get("partial_json")):
            return []
        block.pieces.append(piece)
        if block.call:
            return [CallDelta(block.call.index, block.call.name, piece)]
        if block.kind != "text":
            return [ReasoningDelta(piece)]
        self._text.append(piece)
        return [TextDelta(piece)]

    def _count(self, usage: dict[str, Any] | None) -> None:
        self._counts |= {key: n for key, n in (usage or {}).items() if isinstance(n, int)}
        read = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        if prompt := self._counts.get("input_tokens", 0) + read + written:
            self._usage = Usage(prompt, self._counts.get("output_tokens", 0), read, written)

    def conclude(self) -> list[LlmEvent]:
        if self._stop == "refusal":
            raise refused(self._endpoint, self._stop_details.get("explanation") or "refusal")
        if self._stop == "model_context_window_exceeded":
            raise overflow(self._endpoint)
        if self._stop not in (*_WHOLE, "max_tokens"):
            raise ended_badly(self._endpoint, self._stop)
        blocks = self._blocks.values()
        reasoning = "\n\n".join(block.text for block in blocks if block.kind == "thinking")
        has_thought = any(block.kind in _THOUGHTS for block in blocks)
        state = {"blocks": [block.kept() for block in blocks]} if has_thought else {}
        return [self._reply(self._calls(), reasoning, state, at_limit=self._stop == "max_tokens")]

    def _calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                id=block.start.get("id") or "",
                name=block.call.name,
                arguments=block.text or json.dumps(block.start.get("input") or {}),
            )
            for block in self._blocks.values()
            if block.call
        ]
