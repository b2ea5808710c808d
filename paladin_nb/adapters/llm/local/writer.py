"""Sends the requests of one reply to an engine, and keeps its reading of the examples on disk.

Reading them takes a CPU a minute, and loading the outcome a moment. Only the built-in prompt is
ever stored, so none of the user's text reaches the cache.
"""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from paladin_nb.adapters.llm.engine.engine import Engine
from paladin_nb.adapters.llm.local import prompts
from paladin_nb.adapters.llm.tokens import fit, text_tokens
from paladin_nb.adapters.llm.wire import laid_over
from paladin_nb.core.context import clock_stopped, report_progress
from paladin_nb.core.errors import ContextOverflow, LlmError
from paladin_nb.core.llm import NO_REASONING, NO_USAGE, Delta, LlmRequest, Reply, Restart, TextDelta
from paladin_nb.core.messages import Message

Line = tuple[str, str]

_RETRY_TEMPERATURE = 0.7
_MOST_TOKENS = 1024
# What a reply is expected to take of the shared context.
_USUAL_TOKENS = 400
_CONTROL_TOKEN = re.compile(r"<\|(?=\w+\|>)")
# With this, SmolLM3's template leaves out today's date, which would spoil the saved reading.
_NO_PREAMBLE = "/system_override"
_CUT_OFF = "The model's reply was cut off by its token limit. Raise max_tokens."


class Writer:
    """Collects what a `reply` needs besides its message: usage, notes and doubts."""

    def __init__(self, engine: Engine, request: LlmRequest, emit: Callable[[Delta], None]) -> None:
        self._engine, self._temperature, self.emit = engine, request.temperature, emit
        self._chosen = {"max_tokens": request.max_tokens} if request.max_tokens else {}
        self._chosen |= request.options
        self.template = engine.template
        wants_thought = request.reasoning not in (None, "none") and len(request.turn) == 1
        self.notes: list[str] = [NO_REASONING] if wants_thought else []
        self.doubts: list[str] = []
        self._usage = NO_USAGE
        # Whether the latest text ended by itself, and not at its limit.
        self.is_whole = True

    def reply(self, message: Message) -> Reply:
        notes, doubts = (tuple(dict.fromkeys(each)) for each in (self.notes, self.doubts))
        reply = Reply(message, self._usage, self._engine.weights.name, "stop", notes, None, doubts)
        return reply if self.is_whole else replace(reply, finish="length")

    def fit(self, request: LlmRequest) -> LlmRequest:
        """As much of the request as the context takes. What it loses is remarked on."""
        fitted = fit(request, self._engine.context)
        self.notes += fitted.notes
        self.doubts += fitted.doubts
        return fitted.request

    def say(self, text: str) -> Message:
        """An answer that the model did not write."""
        self.is_whole = True
        self.emit(TextDelta(text))
        return Message(role="assistant", content=text)

    async def write(
        self,
        lines: Sequence[Line],
        grammar: str = "",
        *,
        tries: int = 0,
        show: Callable[[str], None] = lambda text: None,
        options: Mapping[str, Any] | None = None,
    ) -> str:
        """With no temperature set: the likeliest text, or after failed `tries` a seeded sample."""
        body: dict[str, Any] = {"max_tokens": _MOST_TOKENS, "temperature": self._temperature}
        if self._temperature is None:
            body |= {"temperature": _RETRY_TEMPERATURE if tries else 0.0, "seed": tries}
        body |= {"grammar": grammar} if grammar else {}
        body |= _conversation(lines, self._engine) | dict(options or {})
        body = laid_over(body, self._chosen)
        tokens = sum(text_tokens(text) for _, text in lines) + _USUAL_TOKENS
        async with self._slot(lines) as slot:
            try:
                return await self._send(body | slot, tokens, show)
            except ContextOverflow as error:
                if error.status == 400:  # Too long by itself, and refused before it began.
                    raise
            self.emit(Restart("The requests under way did not fit the context together"))
            return await self._send(body | slot, self._engine.context, show)

    @asynccontextmanager
    async def _slot(self, lines: Sequence[Line]) -> AsyncIterator[dict[str, int]]:
        """Requests that start with the examples take turns in the slot that has read them."""
        if lines[0] != prompts.EXAMPLES[0]:
            yield {}
            return
        async with self._engine.examples_slot.hold():
            with clock_stopped():
                await prime(self._engine)
            yield {"id_slot": 0}

    async def _send(self, body: dict[str, Any], tokens: int, show: Callable[[str], None]) -> str:
        events = self._engine.chat().stream(LlmRequest("", (), options=body))
        async with self._engine.hold(tokens), aclosing(events):
            # The server may give any other request the slot that holds the examples.
            self._engine.is_primed &= "id_slot" in body
            has_begun = False  # The end of an empty think block comes as a blank line.
            async for event in events:
                if isinstance(event, TextDelta) and (has_begun or event.text.strip()):
                    show(event.text if has_begun else event.text.lstrip())
                    has_begun = True
        assert isinstance(event, Reply)
        self._usage += replace(event.usage, dollars=0.0)
        self.is_whole = event.finish == "stop"
        # Our own limits mark a reply that ran on, which is tried again. The user's may cut any.
        if not self.is_whole and "max_tokens" in self._chosen:
            raise LlmError(_CUT_OFF, partial_text=event.message.content)
        return event.message.content.lstrip()


def _conversation(lines: Iterable[Line], engine: Engine) -> dict[str, Any]:
    """Roles alternate, and text that looks like one of the template's control tokens stays text."""
    messages = [
        {"role": role, "content": _CONTROL_TOKEN.sub("< |", "\n".join(text for _, text in same))}
        for role, same in groupby((line for line in lines if line[1]), key=lambda line: line[0])
    ]
    if messages[0]["content"] == prompts.EXAMPLES[0][1] and _NO_PREAMBLE in engine.template:
        messages[0]["content"] += _NO_PREAMBLE
    return {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}


async def prime(engine: Engine) -> None:
    """Leaves the examples in the first slot, unless they are still there."""
    if engine.is_primed:
        return
    body = _conversation([*prompts.EXAMPLES, ("user", "?")], engine)
    weights = engine.weights
    # In whole seconds, which is all that a container image keeps.
    written = await asyncio.to_thread(lambda: int(Path(weights.path).stat().st_mtime))
    name = hashlib.sha256(repr((body, written)).encode()).hexdigest()[:16] + ".prefix"
    async with engine.hold(engine.context):
        restored = await engine.call("/slots/0?action=restore", {"filename": name})
        if "error" in restored:
            await _read(engine, body)
            draft = f"{os.getpid()}.prefix-partial"
            saved = await engine.call("/slots/0?action=save", {"filename": draft})
            await asyncio.to_thread(_keep, Path(weights.folder, draft), name, "error" not in saved)
    engine.is_primed = True


async def _read(engine: Engine, body: dict[str, Any]) -> None:
    request = LlmRequest("", (), options=body | {"max_tokens": 1, "id_slot": 0})
    report_progress(f"Teaching {engine.weights.name} by example, which happens once")
    try:
        async with aclosing(engine.chat().stream(request)) as events:
            async for _ in events:
                pass
    finally:
        report_progress("")


def _keep(draft: Path, name: str, is_whole: bool) -> None:
    with suppress(OSError):  # With a full or read-only cache, the examples are read each time.
        if is_whole:
            draft.replace(draft.with_name(name))
        for file in draft.parent.glob("*.prefix*"):
            if file.name != name:
                file.unlink()
