"""Gets one reply from an engine, which may take more than one request."""

import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from paladin_nb.adapters.llm.engine.engine import Engine
from paladin_nb.adapters.llm.local.scaffold import grammars, printed, reading, spelling, steps
from paladin_nb.adapters.llm.local.scaffold.grounding import invented_arguments
from paladin_nb.adapters.llm.local.scaffold.priming import slot_for
from paladin_nb.adapters.llm.local.scaffold.steps import Step
from paladin_nb.adapters.llm.local.scaffold.transcript import on_the_wire
from paladin_nb.adapters.llm.tokens import request_tokens, text_tokens
from paladin_nb.core.llm import (
    NO_USAGE,
    CallDelta,
    Delta,
    LlmRequest,
    Reply,
    Restart,
    TextDelta,
)
from paladin_nb.core.messages import Message

_RETRY_TEMPERATURE = 0.7
_MOST_TOKENS = 1024
_MOST_NATIVE_TOKENS = 2048
# What a reply is expected to take of the shared context. One that overflows it is tried again.
_USUAL_TOKENS = 400
# Penalizes a long run of words that has been written before, which is how a small model rambles.
# A digit ends a run and is never penalized, or a result that is quoted would come out altered.
_NO_RAMBLING = {
    "dry_multiplier": 0.8,
    "dry_allowed_length": 12,
    "dry_penalty_last_n": 256,
    "dry_sequence_breakers": [*"0123456789.\n"],
}
# A small model calls a tool whether it fits or not. But where none fits, the word that opens its
# refusal often has a chance of over 1 in 100, and where one does, well under. This lifts it by 100.
_IF_IN_DOUBT = {"temperature": 0.0, "logit_bias": [[grammars.DECLINING, 4.6]]}


class Answering:
    """Iterate over `deltas`; after that, `reply` is whole, with the usage of every request."""

    def __init__(self, engine: Engine, request: LlmRequest) -> None:
        self._engine, self._request = engine, request
        self.reply = Reply(Message(role="assistant"), NO_USAGE)
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self._spellings = spelling.corrections(request.turn, steps.tables_in(request))

    def deltas(self) -> AsyncGenerator[Delta, None]:
        if self._engine.calls_tools and self._request.tools:
            return self._native()
        self._request = printed.checked(self._request)
        step = steps.first_step(self._request)
        if step.kind == "json" and (answer := printed.answer(self._request)):
            return self._known(Message(role="assistant", content=answer))
        failed = spelling.last_attempt(self._request.turn)
        if step.kind == "code" and (code := self._corrected(failed)) != failed:
            return self._known(reading.running(code))
        return self._guided(step)

    async def _known(self, message: Message) -> AsyncGenerator[Delta, None]:
        """A reply that follows from what the model has written already."""
        self.reply = Reply(message, NO_USAGE, model=self._engine.weights.name)
        if message.content:
            yield TextDelta(message.content)

    def _corrected(self, code: str) -> str:
        for name, column in self._spellings.items():
            if (corrected := spelling.corrected(code, name, column)) != code:
                self.notes.append(f"Took {name!r} to mean the column {column!r}.")
                code = corrected
        return code

    async def _native(self) -> AsyncGenerator[Delta, None]:
        """The server's own tool calling, which has no place for a schema beside the tools."""
        request = self._request
        tries = sum(message.failed for message in request.turn)
        options = self._sampling(tries) | {"max_tokens": _MOST_NATIVE_TOKENS}
        async with aclosing(self._ask(request, options, request_tokens(request))) as deltas:
            async for delta in deltas:
                yield delta
        if request.output_schema and not self.reply.message.calls and not self._fits_schema():
            yield Restart("Putting the answer in the form that was asked for.")
            async with aclosing(self._guided(steps.answer_step(request))) as deltas:
                async for delta in deltas:
                    yield delta

    def _fits_schema(self) -> bool:
        import jsonschema_rs

        try:
            value = json.loads(self.reply.message.content)
        except ValueError:
            return False
        return jsonschema_rs.is_valid(dict(self._request.output_schema or {}), value)

    async def _guided(self, first: Step) -> AsyncGenerator[Delta, None]:
        step: Step | None = first
        may_restart = True
        while step:
            async with aclosing(self._take(step)) as deltas:
                async for delta in deltas:
                    yield delta
            if self.reply.finish == "stop":
                step = self._conclude(step) or await self._second_thoughts(step)
            elif may_restart and step.grammar:
                yield Restart("The reply ran on without end.")
                step, may_restart = replace(step, tries=step.tries + 1), False
            else:
                return
        if first.kind == "calls":
            for index, call in enumerate(self.reply.message.calls):
                if call.name != "python":
                    yield CallDelta(index, call.name, call.arguments)

    async def _take(
        self, step: Step, sampling: Mapping[str, Any] | None = None
    ) -> AsyncGenerator[Delta, None]:
        messages = on_the_wire(step.lines)
        options = {"messages": messages, "max_tokens": _MOST_TOKENS}
        options |= sampling or self._sampling(step.tries)
        options |= {"grammar": step.grammar} if step.grammar else {}
        options |= _NO_RAMBLING if step.kind == "words" else {}
        tokens = sum(text_tokens(message["content"]) for message in messages)
        code = reading.CodeStream()
        async with (
            slot_for(step, self._engine) as slot,
            aclosing(self._ask(LlmRequest("", ()), options | slot, tokens)) as deltas,
        ):
            async for delta in deltas:
                if step.kind == "code" and isinstance(delta, TextDelta):
                    for part in code.read(delta.text):
                        yield part
                elif step.kind != "calls":
                    yield delta
        for part in code.close():
            yield part

    def _conclude(self, step: Step) -> Step | None:
        """Reads the calls out of the reply, or gives the step that must follow."""
        text, request = self.reply.message.content, self._request
        if step.kind == "code":
            self.reply = replace(self.reply, message=reading.code_or_words(self._corrected(text)))
        elif step.kind == "words":
            message = self.reply.message.model_copy(update={"content": text.rstrip()})
            self.reply = replace(self.reply, message=message)
        elif step.kind == "calls":
            if reading.chose_python(text):
                return steps.code_step(request)
            if not (calls := reading.new_calls(text, request.turn)):
                return steps.answer_step(request)
            self.reply = replace(self.reply, message=Message(role="assistant", calls=calls))
        return None

    async def _second_thoughts(self, step: Step) -> Step | None:
        """Drops first calls whose arguments are made up, if the model had any doubt of calling."""
        request, message = self._request, self.reply.message
        if step.kind != "calls" or len(request.turn) > 1:
            return None
        if not (invented := invented_arguments(message.calls, request)):
            return None
        async for _ in self._take(replace(step, grammar=grammars.call_or_not()), _IF_IN_DOUBT):
            pass
        if self.reply.message.content != grammars.DECLINING:
            self.reply = replace(self.reply, message=message, finish="stop")
            return None
        self.doubts.append(f"No tool was called, since the task gives no {', '.join(invented)}.")
        return steps.answer_step(request)

    async def _ask(
        self, request: LlmRequest, options: dict[str, Any], tokens: int
    ) -> AsyncGenerator[Delta, None]:
        events = self._engine.chat(options).stream(request)
        async with self._engine.hold(tokens + _USUAL_TOKENS), aclosing(events):
            # The server may give any other request the slot that holds the examples.
            self._engine.is_primed &= "id_slot" in options
            async for event in events:
                if isinstance(event, Reply):
                    usage = self.reply.usage + replace(event.usage, dollars=0.0)
                    self.reply = replace(event, usage=usage, model=self._engine.weights.name)
                else:
                    yield event

    def _sampling(self, tries: int) -> dict[str, Any]:
        """Unless a temperature is set: the likeliest reply, then a seeded sample on each retry."""
        if self._request.temperature is not None:
            return {"temperature": self._request.temperature}
        return {"temperature": _RETRY_TEMPERATURE if tries else 0.0, "seed": tries}
