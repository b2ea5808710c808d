"""Reads a Chat Completions stream, with the calls that a small model writes as its text.

It also tells the `<think>…</think>` that opens a reply from the answer that follows it.

DeepSeek's `reasoning_content`, Gemini's `thought_signature` (in `extra_content`) and OpenRouter's
`reasoning_details` are in no SDK's types, and are unconfirmed against those services.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from paladin_nb.adapters.llm.errors import Reported, cut_off, ended_badly, overflow, refused
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.llm.schemas import tool_parameters
from paladin_nb.adapters.llm.wire import Body, Reader, real_name
from paladin_nb.core.llm import (
    IGNORED_TEMPERATURE,
    CallDelta,
    Delta,
    LlmEvent,
    LlmRequest,
    ReasoningDelta,
    Reply,
    TextDelta,
    Usage,
)
from paladin_nb.core.messages import ToolCall
from paladin_nb.core.tools import Armament

_WHOLE = ("stop", "tool_", "function_call", "end", "eos", "complete")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_AT_LIMIT = ("length", "model_length", *_LIMITS)
_FILTERED = ("content_filter", "safety", "recitation", "prohibited_content", "guardrail", "refusal")
_BROKEN = ("error", "abort", "insufficient_system_resource", "malformed_function_call")
# By this many characters it is settled whether a reply opens like a call.
_OPENING = 200
_STILL_THINKING = "The model never closed its <think> tag, so it gave no answer, only reasoning."
_MAY_BE_CUT = "The reply may have been cut short: {why}."

_WRAPPERS = ("<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>", "```json", "```")
_WRAPPER = re.compile(rf"(?:{'|'.join(map(re.escape, _WRAPPERS))}|\s)*")
_KEYS = ("name", "arguments", "parameters", "type", "function", "id")
_OPENINGS = tuple(f'{bracket}{{"{key}"' for bracket in ("", "[") for key in _KEYS)
_OPEN, _CLOSE = "<think>", "</think>"


@dataclass(slots=True)
class _Call:
    number: int
    id: str
    index: int | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None


class ChatReader(Reader):
    """Allows for the ways in which compatible servers differ."""

    def __init__(self, request: LlmRequest, endpoint: Endpoint) -> None:
        super().__init__(request, endpoint)
        self._reasoning: list[str] = []
        self._reasoning_field = self._refusal = self._finish = self._opening = ""
        self._details: list[dict[str, Any]] = []
        self._calls: list[_Call] = []
        self._tags = ThinkTags()
        # Text that may be a written call is held back, so that it is not shown as an answer.
        self._holding = bool(request.tools)

    def read(self, event: Any) -> list[Delta]:
        if error := _error_in(event):
            raise Reported(error)
        if usage := event.get("usage"):
            self._usage = _usage(usage, self._endpoint)
        if not (choices := event.get("choices")):
            return []
        delta = choices[0].get("delta") or {}
        content = delta.get("content")
        deltas = self._read_reasoning(delta) if len(delta) > bool(content) else []
        if content:
            deltas += self._read_content(*self._tags.split(_plain(content)))
        if calls := delta.get("tool_calls"):
            deltas += [self._read_call(part) for part in calls]
        if finish := choices[0].get("finish_reason"):
            self._finish, self.finished = finish.lower(), True
        return deltas

    def _read_content(self, thought: str, text: str) -> list[Delta]:
        said = self._read_text(text) if text else []
        if not thought:
            return said
        self._reasoning.append(thought)
        return [ReasoningDelta(thought), *said]

    def _read_text(self, text: str) -> list[Delta]:
        self._text.append(text)
        if not self._holding:
            return [TextDelta(text)]
        if len(self._opening) < _OPENING:
            self._opening += text
            self._holding = may_become_call(self._opening)
        return [] if self._holding else [TextDelta(self._opening)]

    def _read_reasoning(self, delta: dict[str, Any]) -> list[Delta]:
        self._refusal += delta.get("refusal") or ""
        for detail in delta.get("reasoning_details") or ():
            _merge_detail(self._details, detail)
        for name in ("reasoning_content", "reasoning"):
            if (text := delta.get(name)) and isinstance(text, str):
                self._reasoning_field = name
                self._reasoning.append(text)
                return [ReasoningDelta(text)]
        return []

    def _read_call(self, part: dict[str, Any]) -> CallDelta:
        function = part.get("function") or {}
        name, arguments = str(function.get("name") or ""), function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._call_for(str(part.get("id") or ""), part.get("index"), name, arguments)
        if name != call.name:
            call.name += name
        call.arguments.append(arguments)
        call.extra = part.get("extra_content") or call.extra
        return CallDelta(call.number, real_name(call.name, self._request.tools), arguments)

    def _call_for(self, call_id: str, index: int | None, name: str, arguments: str) -> _Call:
        """The call that a fragment continues, or a new one."""
        for call in reversed(self._calls):
            other_index = None not in (index, call.index) and index != call.index
            if other_index or (call_id and call.id and call_id != call.id):
                continue
            if name and call.name and _starts_anew(call, name, arguments):
                break
            call.id = call.id or call_id
            return call
        self._calls.append(_Call(len(self._calls), call_id, index))
        return self._calls[-1]

    def done(self) -> None:
        self.ended = self.finished = True  # Some gateways give no finish reason.

    def conclude(self) -> list[LlmEvent]:
        if self._refusal or self._finish.startswith(_FILTERED):
            raise refused(self._endpoint, self._refusal or self._finish)
        if any(word in self._finish for word in _BROKEN):
            raise ended_badly(self._endpoint, self._finish)
        if "context" in self._finish:
            raise overflow(self._endpoint)
        held = self._read_content(*self._tags.rest())
        used_all = not self._finish and self._usage and self._usage.completion_tokens >= self._limit
        tools, at_limit = self._request.tools, bool(self._finish in _AT_LIMIT or used_all)
        calls = [
            ToolCall(
                id=each.id, name=real_name(each.name, tools), arguments="".join(each.arguments)
            )
            for each in self._calls
        ]
        if self._holding and not (calls or at_limit) and (calls := written_calls(self.text, tools)):
            self._text = []
        if not (self._finish or at_limit or self._looks_whole(calls)):
            raise cut_off(self._endpoint.name)
        reply = self._reply(calls, "".join(self._reasoning), self._state(), at_limit=at_limit)
        if self._ignored_temperature():
            reply = replace(reply, notes=(IGNORED_TEMPERATURE,))
        if not (calls or at_limit) and (doubt := self._doubt(reply)):
            reply = replace(reply, doubts=(doubt,))
        return [*held, *([TextDelta(self.text)] if self._holding and self.text else []), reply]

    @property
    def _limit(self) -> float:
        given = [self._request.max_tokens, *map(self._request.options.get, _LIMITS)]
        return min((n for n in given if isinstance(n, int) and n > 0), default=math.inf)

    def _doubt(self, reply: Reply) -> str:
        if self._tags.is_open:
            return _STILL_THINKING
        if self._finish and not self._finish.startswith(_WHOLE):
            return _MAY_BE_CUT.format(why=f"the server ended it with {self._finish[:40]!r}")
        # The count is then our estimate, which errs on the high side.
        if not self._finish and reply.usage.completion_tokens >= self._limit:
            return _MAY_BE_CUT.format(why="it is about as long as max_tokens allows")
        return ""

    def _looks_whole(self, calls: list[ToolCall]) -> bool:
        """For a reply with no finish reason. A call that has only a name may have been cut."""
        if not calls:
            return bool(_json_values(self.text) if self._holding else self.text.strip())
        bare = {t.name for t in self._request.tools if not tool_parameters(t)["properties"]}
        return all(_json_values(c.arguments) if c.arguments else c.name in bare for c in calls)

    def _ignored_temperature(self) -> bool:
        is_set = self._request.temperature is not None and len(self._request.turn) == 1
        return is_set and self._endpoint.provider == "deepseek" and bool(self._reasoning)

    def _state(self) -> Body:
        extras = [call.extra for call in self._calls]
        state: Body = {"field": self._reasoning_field, "details": self._details}
        state["extras"] = extras if any(extras) else []
        return {key: value for key, value in state.items() if value}


def _error_in(event: Body) -> Any:
    """Gateways put an error in any of these places, and may still end with `[DONE]`."""
    choice = (event.get("choices") or [{}])[0]
    if not choice and (event.get("object") == "error" or isinstance(event.get("message"), str)):
        return event.get("error") or event
    return event.get("error") or choice.get("error") or (event.get("x_groq") or {}).get("error")


def _plain(content: Any) -> str:
    """Some servers send a list of typed parts."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _starts_anew(call: _Call, name: str, arguments: str) -> bool:
    """Whether a named fragment is another call. Some servers repeat the name in each fragment."""
    if name != call.name:
        return any(call.arguments)
    # Only where one object may end and another begin, since parsing takes all the fragments.
    written = (fragment.rstrip() for fragment in reversed(call.arguments))
    if not (arguments.lstrip().startswith("{") and next(filter(None, written), "").endswith("}")):
        return False
    try:
        json.loads("".join(call.arguments))
    except ValueError:
        return False
    return True


def _merge_detail(details: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Joins the fragments of one of OpenRouter's reasoning blocks."""
    last = details[-1] if details else {}
    same = details and all(last.get(key) == part.get(key) for key in ("type", "index"))
    if not same or "data" in part:
        details.append(dict(part))
        return
    for key, value in part.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value


def _usage(usage: dict[str, Any], endpoint: Endpoint) -> Usage | None:
    prompt, written = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    if not prompt:
        return None
    details = usage.get("prompt_tokens_details") or {}
    cost = usage.get("cost") if endpoint.provider == "openrouter" else None
    return Usage(
        prompt,
        # Gemini counts thinking only in the total.
        max(written, int(usage.get("total_tokens") or 0) - prompt),
        int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
        int(details.get("cache_write_tokens") or 0),
        float(cost) if isinstance(cost, int | float) else None,
    )


def may_become_call(start: str) -> bool:
    """Whether a reply that starts like this could turn out to be a call."""
    rest = "".join(start[_skip(start, 0) :].split())
    if rest.startswith(_OPENINGS) or "json".startswith(rest):
        return True
    return any(opening.startswith(rest) for opening in _OPENINGS + _WRAPPERS)


def written_calls(text: str, tools: Sequence[Armament]) -> list[ToolCall]:
    """The calls, if the text holds nothing else and each is to one of `tools`."""
    calls = [_as_call(value, tools) for value in _json_values(text)]
    return [call for call in calls if call] if all(calls) else []


def _skip(text: str, position: int) -> int:
    wrapper = _WRAPPER.match(text, position)
    return wrapper.end() if wrapper else position


def _json_values(text: str) -> list[Any]:
    values: list[Any] = []
    position = 0
    while (position := _skip(text, position)) < len(text):
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, position)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
    return values


def _as_call(value: Any, tools: Sequence[Armament]) -> ToolCall | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not set(value) <= set(_KEYS):
        return None
    name = real_name(str(value.get("name")), tools)
    arguments = value.get("arguments", value.get("parameters"))
    if arguments is None or all(tool.name != name for tool in tools):
        return None
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id="", name=name, arguments=text)


class ThinkTags:
    """Holds back only what may yet turn out to be a tag. Tags later in the answer are its own."""

    def __init__(self) -> None:
        self._place: Literal["start", "thought", "gap", "answer"] = "start"
        self._held = ""

    @property
    def is_open(self) -> bool:
        return self._place == "thought"

    def split(self, piece: str) -> tuple[str, str]:
        """The reasoning and the answer that one more piece makes known."""
        text, thought, self._held = self._held + piece, "", ""
        if self._place == "start":
            if (start := text.lstrip()).startswith(_OPEN):
                text, self._place = start.removeprefix(_OPEN), "thought"
            elif _OPEN.startswith(start):
                text, self._held = "", text
            else:
                self._place = "answer"
        if self._place == "thought":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._place = "gap"
            elif _CLOSE.startswith(tail := thought[max(thought.rfind("<"), 0) :]):
                thought, self._held = thought.removesuffix(tail), tail
        if self._place == "gap" and (text := text.lstrip()):
            self._place = "answer"
        return thought, text

    def rest(self) -> tuple[str, str]:
        """As `split`, for what was held back when the reply ended."""
        return (self._held, "") if self.is_open else ("", self._held)
