"""Reads the events of an Anthropic Messages stream."""

import json
from dataclasses import dataclass, field
from typing import Any

from paladin_nb.adapters.llm import failures
from paladin_nb.adapters.llm.conversation import real_name, with_unique_ids
from paladin_nb.adapters.llm.diagnosis import Reported
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.tokens import estimated_usage
from paladin_nb.core.llm import (
    CallDelta,
    Delta,
    LlmEvent,
    LlmRequest,
    ReasoningDelta,
    Reply,
    TextDelta,
    Usage,
)
from paladin_nb.core.messages import Message, ProviderState, ToolCall

_WHOLE = ("end_turn", "tool_use", "stop_sequence")
_THOUGHTS = ("thinking", "redacted_thinking")
_NO_TEMPERATURE = "Anthropic's API has no temperature, so that option was left out."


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


class ClaudeReader:
    """A `Reader`."""

    def __init__(self, request: LlmRequest, endpoint: Endpoint) -> None:
        self.finished = self.ended = False
        self._request, self._endpoint = request, endpoint
        self._blocks: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}
        self._stop = self._explanation = ""

    @property
    def text(self) -> str:
        return self._joined("text", "")

    def _joined(self, kind: str, separator: str) -> str:
        return separator.join(each.text for each in self._blocks.values() if each.kind == kind)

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
                self._explanation = (event["delta"].get("stop_details") or {}).get(
                    "explanation", ""
                )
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
        return [TextDelta(piece) if block.kind == "text" else ReasoningDelta(piece)]

    def _count(self, usage: dict[str, Any] | None) -> None:
        self._counts |= {key: n for key, n in (usage or {}).items() if isinstance(n, int)}

    def conclude(self) -> list[LlmEvent]:
        if self._stop == "refusal":
            raise failures.refused(self._endpoint, self._explanation or "refusal")
        if self._stop == "model_context_window_exceeded":
            raise failures.overflow(self._endpoint)
        if self._stop not in (*_WHOLE, "max_tokens"):
            raise failures.ended_badly(self._endpoint, self._stop)
        message = Message(
            role="assistant",
            content=self.text,
            calls=with_unique_ids(self._calls()),
            reasoning=self._joined("thinking", "\n\n"),
            opaque=self._state(),
        )
        usage = self._usage() or estimated_usage(self._request, message)
        is_first = len(self._request.turn) == 1
        notes = (_NO_TEMPERATURE,) if self._request.temperature is not None and is_first else ()
        whole = self._stop in _WHOLE
        return [Reply(message, usage, self._endpoint.name, "stop" if whole else "length", notes)]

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

    def _state(self) -> ProviderState | None:
        if not any(block.kind in _THOUGHTS for block in self._blocks.values()):
            return None
        return self._endpoint.state(blocks=[block.kept() for block in self._blocks.values()])

    def _usage(self) -> Usage | None:
        read = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        prompt = self._counts.get("input_tokens", 0) + read + written
        return (
            Usage(prompt, self._counts.get("output_tokens", 0), read, written) if prompt else None
        )
