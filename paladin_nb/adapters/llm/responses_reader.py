"""Reads the events of a Responses stream."""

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
from paladin_nb.core.messages import Message, ToolCall

_AT_LIMIT = "max_output_tokens"


class ResponsesReader:
    """A `Reader`. Deltas serve the display; the reply is made from the finished items."""

    def __init__(self, request: LlmRequest, endpoint: Endpoint) -> None:
        self.finished = self.ended = False
        self._request, self._endpoint = request, endpoint
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._open_calls: dict[str | None, CallDelta] = {}
        self._items: list[dict[str, Any]] = []
        self._calls: list[ToolCall] = []
        self._refusal = self._unfinished = ""
        self._usage: Usage | None = None

    @property
    def text(self) -> str:
        return "".join(self._text)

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
            read, written = (
                details.get("cached_tokens") or 0,
                details.get("cache_write_tokens") or 0,
            )
            self._usage = Usage(usage["input_tokens"], usage["output_tokens"], read, written)
        self.finished = self.ended = True

    def conclude(self) -> list[LlmEvent]:
        if self._refusal or self._unfinished == "content_filter":
            raise failures.refused(self._endpoint, self._refusal or self._unfinished)
        if self._unfinished not in ("", _AT_LIMIT):
            raise failures.ended_badly(self._endpoint, self._unfinished)
        if not self._unfinished and len(self._calls) < len(self._open_calls):
            raise failures.cut_off(self._endpoint.name)
        message = Message(
            role="assistant",
            content=self.text,
            calls=with_unique_ids(self._calls),
            reasoning="".join(self._reasoning),
            opaque=self._endpoint.state(items=self._items) if self._needs_items_back() else None,
        )
        usage = self._usage or estimated_usage(self._request, message)
        return [
            Reply(message, usage, self._endpoint.name, "length" if self._unfinished else "stop")
        ]

    def _needs_items_back(self) -> bool:
        thoughts = [item for item in self._items if item["type"] == "reasoning"]
        # Reasoning with no content is only an id, which a server that stores nothing cannot find.
        if not all(item.get("encrypted_content") or item.get("content") for item in thoughts):
            return False
        return bool(thoughts) or any(item.get("phase") for item in self._items)
