"""Fits a request into a context window."""

from dataclasses import replace

from paladin_nb.adapters.llm import wording
from paladin_nb.adapters.llm.tokens import message_tokens, preamble_tokens, text_tokens
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Message

_MOST_FOR_REPLY = 4096
# Even in the tightest fit a result keeps this many tokens, which is enough for an error's name.
_LEAST_PER_RESULT = 60


def fit(request: LlmRequest, context_tokens: int) -> tuple[LlmRequest, tuple[str, ...]]:
    """The request with a quarter of the context left for the reply, and notes on what was lost.

    Old turns go first, whole. Then the longest tool results lose their middles. The system prompt
    and the task are never cut, so the outcome may still be too long.
    """
    return shrink(request, context_tokens - min(context_tokens // 4, _MOST_FOR_REPLY))


def shrink(request: LlmRequest, tokens: int) -> tuple[LlmRequest, tuple[str, ...]]:
    """As `fit`, with all of `tokens` going to the request."""
    room = tokens - preamble_tokens(request)
    sizes = [message_tokens(message) for message in request.turn]
    dropped = len(request.history) - _turns_that_fit(request.history, room - sum(sizes))
    turn = _cut_results(request.turn, sizes, room) if sum(sizes) > room else request.turn
    cut = sum(new is not old for new, old in zip(turn, request.turn, strict=True))
    notes = []
    if dropped:
        notes.append(f"Left out {_count(dropped, 'earlier turn')} to fit the model's context.")
    if cut:
        notes.append(f"Shortened {_count(cut, 'tool result')} to fit the model's context.")
    if not notes:
        return request, ()
    return replace(request, history=request.history[dropped:], turn=turn), tuple(notes)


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
        short = head + wording.CUT.format(count=len(text) - keep) + tail
        length = text_tokens(short)
    return message.model_copy(update={"content": short, "facts": message.raw})


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
