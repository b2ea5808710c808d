"""Counts tokens without a tokenizer, fits a request into a context window, and prices a reply."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import NamedTuple

from paladin_nb.adapters.llm.providers import PROVIDERS, Provider
from paladin_nb.core import prompts
from paladin_nb.core.errors import counted
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Usage
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import LlmPort, LlmWrapper

_PER_MESSAGE = 5
_PER_IMAGE = 1000
# Small models spend a token on each digit and sign, so tables cost far more than prose.
_PIECE = re.compile(r" ?[A-Za-z]{1,6}|\s{1,8}|.", re.DOTALL)
_MOST_FOR_REPLY = 4096
# Even in the tightest fit a result keeps this many tokens, which is enough for an error's name.
_LEAST_PER_RESULT = 60

_SHORTENED = "Shortened the result of {tool} to fit the model's context, so it saw only a part."

_loaded_lists: set[str] = set()


def text_tokens(text: str) -> int:
    """An estimate that errs on the high side."""
    return _PIECE.subn("", text)[1]


def message_tokens(message: Message) -> int:
    calls = sum(text_tokens(call.name + call.arguments) + _PER_MESSAGE for call in message.calls)
    return _PER_MESSAGE + text_tokens(message.content) + calls + _PER_IMAGE * len(message.images)


def preamble_tokens(request: LlmRequest) -> int:
    """The system prompt, the tools and the answer's schema."""
    texts = [request.system]
    texts += (tool.name + tool.description + json.dumps(tool.parameters) for tool in request.tools)
    if request.output_schema:
        texts.append(json.dumps(dict(request.output_schema)))
    return sum(text_tokens(text) + _PER_MESSAGE for text in texts)


def request_tokens(request: LlmRequest) -> int:
    return preamble_tokens(request) + sum(map(message_tokens, request.messages))


def estimated_usage(request: LlmRequest, reply: Message) -> Usage:
    written = message_tokens(reply) + text_tokens(reply.reasoning)
    return Usage(request_tokens(request), written, estimated=True)


class Fitted(NamedTuple):
    """A request and what it lost. Earlier turns get a note, and a part of this turn a doubt."""

    request: LlmRequest
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def remarked(self, reply: Reply) -> Reply:
        return replace(reply, notes=self.notes + reply.notes, doubts=self.doubts + reply.doubts)


def fit(request: LlmRequest, context_tokens: int) -> Fitted:
    """The request with a quarter of the context left for the reply.

    Old turns go first, whole. Then the longest tool results lose their middles. The system prompt
    and the task are never cut, so the outcome may still be too long.
    """
    return shrink(request, context_tokens - min(context_tokens // 4, _MOST_FOR_REPLY))


def shrink(request: LlmRequest, tokens: int) -> Fitted:
    """As `fit`, with all of `tokens` going to the request."""
    room = tokens - preamble_tokens(request)
    sizes = [message_tokens(message) for message in request.turn]
    dropped = len(request.history) - _turns_that_fit(request.history, room - sum(sizes))
    turn = _cut_results(request.turn, sizes, room) if sum(sizes) > room else request.turn
    cut = [new.tool_name for new, old in zip(turn, request.turn, strict=True) if new is not old]
    if not (dropped or cut):
        return Fitted(request)
    note = f"Left out {counted(dropped, 'earlier turn')} to fit the model's context."
    return Fitted(
        replace(request, history=request.history[dropped:], turn=turn),
        notes=(note,) if dropped else (),
        doubts=tuple(_SHORTENED.format(tool=name or "a tool") for name in dict.fromkeys(cut)),
    )


def _turns_that_fit(history: tuple[tuple[Message, ...], ...], room: int) -> int:
    for kept, turn in enumerate(reversed(history)):
        room -= sum(map(message_tokens, turn))
        if room < 0:
            return kept
    return len(history)


def _cut_results(turn: tuple[Message, ...], sizes: list[int], room: int) -> tuple[Message, ...]:
    lengths = [text_tokens(each.content) if each.role == "tool" else 0 for each in turn]
    share = max(_fair_share(lengths, room - sum(sizes) + sum(lengths)), _LEAST_PER_RESULT)
    return tuple(
        _cut(message, length, share) if length > share else message
        for message, length in zip(turn, lengths, strict=True)
    )


def _fair_share(lengths: list[int], room: int) -> int:
    """The highest cap on each length that keeps their sum within `room`."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return share
        room -= length
    return max(lengths, default=0)


def _cut(message: Message, length: int, tokens: int) -> Message:
    text = short = message.content
    keep = len(text)
    while length > tokens and keep:
        keep = keep * tokens // length
        head, tail = text[: keep - keep // 3], text[len(text) - keep // 3 :]
        short = head + prompts.CUT_TO_FIT.format(count=len(text) - keep) + tail
        length = text_tokens(short)
    return message.model_copy(update={"content": short, "facts": message.raw})


class PricedLlm(LlmWrapper):
    """Sets `Usage.dollars` from genai-prices' own lists, unless the model reported it."""

    def __init__(self, llm: LlmPort) -> None:
        super().__init__(llm)
        name, _, self._model = map(str.strip, llm.model_id.partition(":"))
        self._provider = PROVIDERS.get(name, Provider())

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if (listed := self._provider.price_list) and listed not in _loaded_lists:
            # The first look-up loads the price list, which would hold up the event loop.
            await asyncio.to_thread(self._dollars, Usage())
            _loaded_lists.add(listed)
        async with aclosing(self._forward(request, self._priced)) as events:
            async for event in events:
                yield event

    def _priced(self, reply: Reply) -> Reply:
        if reply.usage.dollars is not None:
            return reply
        return replace(reply, usage=replace(reply.usage, dollars=self._dollars(reply.usage)))

    def _dollars(self, usage: Usage) -> float | None:
        if self._provider.is_free:  # Ollama passes its "cloud" models on to a paid service.
            return None if self._model.endswith((":cloud", "-cloud")) else 0.0
        if not (listed := self._provider.price_list):
            return None
        import genai_prices

        try:
            counts = genai_prices.Usage(
                input_tokens=usage.prompt_tokens,
                output_tokens=usage.completion_tokens,
                cache_read_tokens=usage.cache_read_tokens,
                cache_write_tokens=usage.cache_write_tokens,
            )
            price = genai_prices.calc_price(counts, self._model, provider_id=listed)
        except (LookupError, ValueError):  # An unlisted model, or counts that do not add up.
            return None
        return float(price.total_price)
