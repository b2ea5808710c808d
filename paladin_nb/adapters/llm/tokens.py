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

_SHORTENED = "Shortened {what} to fit the model's context, so it saw only a part."
_FORGOTTEN = "The turn that had the text of `{name}` no longer fits the model's context."

# Gemini's long form of a name, and OpenRouter's hints on which host to take.
_SAME_PRICE = re.compile(r"^models/|:(?:nitro|floor|exacto)(?![^:])")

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

    Old turns go first, whole. Then the longest tool results and documents lose their middles. The
    system prompt and the user's own words are never cut, so the outcome may still be too long.
    """
    return shrink(request, context_tokens - min(context_tokens // 4, _MOST_FOR_REPLY))


def shrink(request: LlmRequest, tokens: int) -> Fitted:
    """As `fit`, with all of `tokens` going to the request."""
    room = tokens - preamble_tokens(request)
    sizes = [message_tokens(message) for message in request.turn]
    dropped = len(request.history) - _turns_that_fit(request.history, room - sum(sizes))
    turn, cut = _cut_turn(request.turn, sum(sizes) - room)
    if not (dropped or cut):
        return Fitted(request)
    note = f"Left out {counted(dropped, 'earlier turn')} to fit the model's context."
    named = {
        each.name for turn in (*request.history[dropped:], turn) for each in turn[0].attachments
    }
    gone = (each for turn in request.history[:dropped] for each in turn[0].attachments)
    doubts = [
        _FORGOTTEN.format(name=a.name) for a in gone if a.has_long_text and a.name not in named
    ]
    doubts += (_SHORTENED.format(what=what) for what in cut)
    return Fitted(
        replace(request, history=request.history[dropped:], turn=turn),
        notes=(note,) if dropped else (),
        doubts=tuple(dict.fromkeys(doubts)),
    )


def _turns_that_fit(history: tuple[tuple[Message, ...], ...], room: int) -> int:
    for kept, turn in enumerate(reversed(history)):
        room -= sum(map(message_tokens, turn))
        if room < 0:
            return kept
    return len(history)


def _cut_turn(turn: tuple[Message, ...], excess: int) -> tuple[tuple[Message, ...], list[str]]:
    """The turn with so many tokens less, as far as that goes, and words for what was cut."""
    if excess <= 0:
        return turn, []
    documents = {each.name: each.text for each in turn[0].attachments if each.has_long_text}
    results = {place: each.content for place, each in enumerate(turn) if each.role == "tool"}
    lengths = [*map(text_tokens, [*documents.values(), *results.values()])]
    share = max(_fair_share(lengths, sum(lengths) - excess), _LEAST_PER_RESULT)
    texts = {name: cut for name, text in documents.items() if (cut := _cut(text, share)) != text}
    messages, what = (
        [turn[0].retold(texts) if texts else turn[0], *turn[1:]],
        [f"`{n}`" for n in texts],
    )
    for place, text in results.items():
        if (cut := _cut(text, share)) != text:
            messages[place] = turn[place].model_copy(
                update={"content": cut, "facts": turn[place].raw}
            )
            what.append(f"the result of {turn[place].tool_name or 'a tool'}")
    return tuple(messages), what


def _fair_share(lengths: list[int], room: int) -> int:
    """The highest cap on each length that keeps their sum within `room`."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return share
        room -= length
    return max(lengths, default=0)


def _cut(text: str, tokens: int) -> str:
    short, keep, length = text, len(text), text_tokens(text)
    while length > tokens and keep:
        keep = keep * tokens // length
        head, tail = text[: keep - keep // 3], text[len(text) - keep // 3 :]
        short = head + prompts.CUT_TO_FIT.format(count=len(text) - keep) + tail
        length = text_tokens(short)
    return short


class PricedLlm(LlmWrapper):
    """Sets `Usage.dollars` from genai-prices' own lists, unless the model reported it."""

    def __init__(self, llm: LlmPort) -> None:
        super().__init__(llm)
        name, _, model = map(str.strip, llm.model_id.partition(":"))
        self._model = _SAME_PRICE.sub("", model)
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
