"""What the three wire formats share: names, conversations, options and the reply."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from uuid import uuid4

from pydantic_core import from_json

from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.llm.tokens import estimated_usage
from paladin_nb.core import prompts
from paladin_nb.core.llm import Delta, LlmEvent, LlmRequest, Reply, Usage
from paladin_nb.core.messages import Image, Message, ToolCall
from paladin_nb.core.tools import Armament

Body = dict[str, Any]

_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_RENAMED = re.compile(r"-[0-9a-f]{10}$")
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_ID_LENGTH = 9  # Mistral's servers take no other length.
# Providers refuse these in a request that has no tools, as an agent's planner has none.
_FOR_TOOLS = ("tool_choice", "parallel_tool_calls")


def wire_name(name: str) -> str:
    """A legal name, the same in every request. Lookalikes of a changed name change as well."""
    if _LEGAL_NAME.fullmatch(name) and not _RENAMED.search(name):
        return name
    stem = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)[:53]
    return f"{stem}-{_digest(name)[:10]}"


def real_name(name: str, tools: Sequence[Armament]) -> str:
    """The reverse of `wire_name`. A name that the model made up stays as it is."""
    if not _RENAMED.search(name):
        return name
    return next((tool.name for tool in tools if wire_name(tool.name) == name), name)


def wire_arguments(call: ToolCall) -> str:
    """The arguments as the model wrote them, unless a provider would refuse them."""
    try:
        is_object = isinstance(from_json(call.arguments, allow_inf_nan=False), dict)
    except (ValueError, TypeError):
        is_object = False
    return call.arguments if is_object else "{}"


def _with_unique_ids(calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
    """The calls of one reply, with a new id for each that is missing or repeated."""
    unique: dict[str, ToolCall] = {}
    for call in calls:
        if not call.id or call.id in unique:
            call = call.model_copy(update={"id": uuid4().hex[:_ID_LENGTH]})
        unique[call.id] = call
    return tuple(unique.values())


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def well_formed(request: LlmRequest) -> list[Message]:
    """The messages, mended where a turn ended early or came from another provider.

    Each call has a legal id of its own and is followed by one result, no assistant message is
    empty, and each earlier turn ends with an answer.
    """
    messages: list[Message] = []
    ids: set[str] = set()
    for turn in request.history:
        messages += _paired(turn, ids)
        if messages and messages[-1].role != "assistant":
            messages.append(Message(role="assistant", content=prompts.NO_ANSWER))
    return messages + _paired(request.turn, ids)


def _paired(turn: Sequence[Message], ids: set[str]) -> list[Message]:
    """A turn, made well formed. `ids` are those used so far, and grow."""
    messages: list[Message] = []
    for position, message in enumerate(turn):
        if message.calls:
            messages += _round(message, _results_after(turn, position), ids)
        elif message.role != "tool":
            blank = not (message.images or message.content.strip())
            messages.append(Message(role=message.role, content=prompts.EMPTY) if blank else message)
    return messages


def _results_after(turn: Sequence[Message], position: int) -> dict[str, Message]:
    results = {}
    while (position := position + 1) < len(turn) and turn[position].role == "tool":
        results[turn[position].call_id] = turn[position]
    return results


def _round(asking: Message, results: dict[str, Message], ids: set[str]) -> list[Message]:
    calls, answers, renamed = [], [], False
    for call in asking.calls:
        answer = results.get(call.id) or Message(
            role="tool", content=prompts.NO_CALL_RESULT, call_id=call.id, failed=True
        )
        if call.id in ids or not _LEGAL_ID.fullmatch(call.id):
            call = call.model_copy(update={"id": _digest(f"{len(ids)} {call.id}")[:_ID_LENGTH]})
            answer, renamed = answer.model_copy(update={"call_id": call.id}), True
        ids.add(call.id)
        calls.append(call)
        answers.append(answer)
    return [asking.model_copy(update={"calls": tuple(calls)}) if renamed else asking, *answers]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def laid_over(body: Body, options: Mapping[str, Any]) -> Body:
    """Objects of one type are merged key by key, and None takes a key away."""
    merged = dict(body)
    for key, value in options.items():
        below = merged.pop(key, None)
        if isinstance(value, dict) and isinstance(below, dict):
            is_same_type = value.get("type") in (None, below.get("type"))
            merged[key] = laid_over(below, value) if is_same_type else value
        elif value is not None:
            merged[key] = value
    return merged


def free_options(request: LlmRequest) -> Body:
    """Those of the agent's `options` that apply to this request."""
    return {k: v for k, v in request.options.items() if request.tools or k not in _FOR_TOOLS}


def system_with_schema(request: LlmRequest) -> str:
    """The system prompt, followed by the answer's schema if there is one."""
    if not request.output_schema:
        return request.system
    schema = json.dumps(dict(request.output_schema), ensure_ascii=False, separators=(",", ":"))
    return f"{request.system}\n\n{prompts.SCHEMA.format(schema=schema)}".lstrip()


class Reader(ABC):
    """Gathers the events of one wire format into a reply."""

    finished = False  # The server has said that the reply is over.
    ended = False  # No more events will come.
    is_failing = False  # The server has named the next event an error.

    def __init__(self, request: LlmRequest, endpoint: Endpoint) -> None:
        self._request, self._endpoint = request, endpoint
        self._text: list[str] = []
        self._usage: Usage | None = None

    @property
    def text(self) -> str:
        return "".join(self._text)

    @abstractmethod
    def read(self, event: Any) -> list[Delta]: ...

    def done(self) -> None:
        """The server has sent `[DONE]`."""
        self.ended = True

    @abstractmethod
    def conclude(self) -> list[LlmEvent]:
        """Any deltas that were held back, and then the reply."""

    def _reply(
        self, calls: Iterable[ToolCall], reasoning: str, state: Body, *, at_limit: bool
    ) -> Reply:
        """`state` is what the model needs back. Usage that the server left out is estimated."""
        message = Message(
            role="assistant",
            content=self.text,
            calls=_with_unique_ids(calls),
            reasoning=reasoning,
            opaque=self._endpoint.state(**state) if state else None,
        )
        usage = self._usage or estimated_usage(self._request, message)
        return Reply(message, usage, self._endpoint.name, "length" if at_limit else "stop")
