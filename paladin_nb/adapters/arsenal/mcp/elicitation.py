"""Puts a server's question to the user of the call that it is about, or declines it.

The question is a dialogue: a form to fill in and review, or a page to visit.
"""

import asyncio
import contextvars
import json
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import jsonschema_rs
from mcp import types

from paladin_nb.adapters.arsenal.mcp.network import sentence
from paladin_nb.adapters.secret_values import is_secret
from paladin_nb.adapters.secrets import MASK, guard
from paladin_nb.core.context import clock_stopped, current
from paladin_nb.core.outcomes import brief
from paladin_nb.core.tools import Ask, Interview

_DECLINED = types.ElicitResult(action="decline")
_TRUTHS = {"yes": True, "no": False, "y": True, "n": False, "true": True, "false": False}
_KINDS = {"integer": "a whole number", "number": "a number", "boolean": "yes or no"}


@dataclass(eq=False)
class _Call:
    doubts: list[str]
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    bridge: object = field(default_factory=lambda: current().bridge)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


_calling: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("mcp_call", default=None)


class Elicitor:
    """The SDK's `elicitation_callback` for one connection."""

    def __init__(self, name: str, interview: Interview) -> None:
        self._name, self._interview = name, interview
        self._calls: list[_Call] = []

    @contextmanager
    def during_call(self, doubts: list[str]) -> Iterator[None]:
        """`doubts` has a sentence for each question that no person has settled."""
        self._calls.append(call := _Call(doubts))
        token = _calling.set(call)
        try:
            yield
        finally:
            _calling.reset(token)
            self._calls.remove(call)
            call.ended.set()

    async def __call__(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        # An older protocol does not say which call a question is about, so it stands for them all.
        calls = [each for each in self._calls if each is _calling.get()] or [*self._calls]
        if not calls:
            return types.ElicitResult(action="decline")
        unanswered = (
            f"The MCP server {self._name} asked “{brief(params.message)}” and got no answer"
        )
        for each in calls:  # Now, since a call may end at any moment.
            each.doubts.append(too_late := f"{unanswered} from you.")
        asking = asyncio.create_task(self._ask(params), context=calls[0].context.copy())
        waiting = [each for each in calls if each.bridge is calls[0].bridge]
        ending = asyncio.create_task(_all_ended(waiting))
        try:
            with ExitStack() as stopped:
                for each in waiting:
                    each.context.run(stopped.enter_context, clock_stopped())
                await asyncio.wait([asking, ending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ending.cancel()
            asking.cancel()
        if not asking.done():
            return types.ElicitResult(action="cancel")
        result = asking.result()
        for each in calls:
            each.doubts.remove(too_late)
            each.doubts += [] if result else [f"{unanswered}, because no one could be asked."]
        return result or types.ElicitResult(action="decline")

    async def _ask(self, params: types.ElicitRequestParams) -> types.ElicitResult | None:
        try:
            async with self._interview() as ask:
                return await answer(self._name, params, ask) if ask else None
        except NoOneThere:
            return None


async def _all_ended(calls: list[_Call]) -> None:
    for call in calls:
        await call.ended.wait()


class NoOneThere(Exception):
    """The input ended before the dialogue did."""


async def answer(server: str, request: types.ElicitRequestParams, ask: Ask) -> types.ElicitResult:
    title = f"The MCP server {server} asks:"
    if isinstance(request, types.ElicitRequestURLParams):
        host = urlsplit(request.url).hostname or request.url
        visit = partial(ask, f"The MCP server {server} asks you to visit {host}:", request.message)
        choice = await _choose(partial(visit, link=request.url), "Done there?", "yes", "no")
        return types.ElicitResult(action="accept") if choice == "yes" else _DECLINED
    schema = request.requested_schema
    required = schema.get("required") or ()
    fields = [_Field(n, each, n in required) for n, each in schema.get("properties", {}).items()]

    async def show(prompt: str, *, is_private: bool = False) -> str | None:
        detail = "\n\n".join([request.message, *map(str, fields)])
        return await ask(title, detail, prompt, is_private=is_private)

    choice = await _choose(show, "Answer?" if fields else "Accept?", "yes", "no")
    if fields and choice == "yes":
        choice = "edit"
    while choice == "edit":
        for each in fields:
            await each.fill_in(show)
        choice = await _choose(show, "Send?", "yes", "no", "edit")
    content = {each.name: each.value for each in fields if each.value is not None}
    return types.ElicitResult(action="accept", content=content) if choice == "yes" else _DECLINED


async def _choose(show: Any, question: str, *words: str) -> str:
    *first, last = (f"[{word[0]}]{word[1:]}" for word in words)
    while True:
        typed = await _typed(show, f"{question} {', '.join(first)} or {last}: ")
        if chosen := next((word for word in words if typed.lower() in (word, word[0])), None):
            return chosen
        question = f"Not understood. {question.removeprefix('Not understood. ')}"


async def _typed(show: Any, prompt: str, **options: Any) -> str:
    typed: str | None = await show(prompt, **options)
    if typed is None:
        raise NoOneThere
    return typed.strip()


class _Field:
    """One property of a form. `value` is its default until something else is typed."""

    def __init__(self, name: str, schema: dict[str, Any], is_required: bool) -> None:
        self.name = name
        self.value: Any = schema.get("default")
        self._schema, self._is_required = schema, is_required
        self._label, self._type = str(schema.get("title") or name), schema.get("type")
        self._titles = _titles(schema["items"] if self._type == "array" else schema)
        # The protocol forbids a form to ask for a secret, which does not keep a server from it.
        self._is_secret = self._type == "string" and not self._titles and is_secret(name, "x")
        self._validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)

    def __str__(self) -> str:
        kind = _KINDS.get(str(self._type)) or self._schema.get("format") or "text"
        if self._titles:
            how_many = "any of, with commas between" if self._type == "array" else "one of"
            kind = f"{how_many}: {', '.join(self._titles.values())}"
        heading = f"{self._label} ({'' if self._is_required else 'optional; '}{kind})"
        value = None if self.value is None else f"= {self._shown}"
        return "\n  ".join(filter(None, [heading, self._schema.get("description"), value]))

    @property
    def _shown(self) -> str:
        if isinstance(self.value, bool):
            return "yes" if self.value else "no"
        values = self.value if isinstance(self.value, list) else [self.value]
        return MASK if self._is_secret else ", ".join(self._titles.get(v, str(v)) for v in values)

    async def fill_in(self, show: Any) -> None:
        label = self._label if self.value is None else f"{self._label} [{self._shown}]"
        fault = ""
        while True:
            prompt = f"{fault}{sentence(label).removesuffix('.')}: "
            typed = await _typed(show, prompt, is_private=self._is_secret)
            value = self._read(typed) if typed else self.value
            if not (fault := self._fault(value)):
                self.value = value
                return

    def _read(self, typed: str) -> Any:
        """Text that cannot be read is left as it is, for the schema's check to explain."""
        if self._type == "array":
            whole = self._chosen(typed)  # A choice may have a comma in it.
            parts = (self._chosen(part.strip()) for part in typed.split(",") if part.strip())
            return [whole] if whole in self._titles else [*dict.fromkeys(parts)]
        if self._type == "boolean":
            return _TRUTHS.get(typed.lower(), typed)
        if self._type in ("integer", "number"):
            try:
                number = json.loads(typed)
                return number if math.isfinite(number) else typed
            except (ValueError, TypeError, OverflowError, RecursionError):
                return typed
        return guard(typed) if self._is_secret else self._chosen(typed)

    def _chosen(self, typed: str) -> str:
        """What is shown beats what is sent, and the exact spelling beats another letter case."""
        names = [
            *((title, v) for v, title in self._titles.items()),
            *((v, v) for v in self._titles),
        ]
        exact = (value for name, value in names if name == typed)
        return next(exact, next((v for name, v in names if name.lower() == typed.lower()), typed))

    def _fault(self, value: Any) -> str:
        if value is None:
            return "This one is needed. " * self._is_required
        if (error := next(self._validator.iter_errors(value), None)) is None:
            return ""
        if self._is_secret:
            return "That does not fit. "
        chosen = value if isinstance(value, list) else [value]
        is_unknown = self._titles and not self._titles.keys() >= set(chosen)
        return "That is not among the choices. " if is_unknown else f"{sentence(error.message)} "


def _titles(schema: dict[str, Any]) -> dict[str, str]:
    """The values that may be chosen, each with what it is shown as."""
    if options := schema.get("oneOf") or schema.get("anyOf"):
        return {each["const"]: each.get("title") or each["const"] for each in options}
    values = schema.get("enum") or ()
    return {v: v for v in values} | dict(zip(values, schema.get("enumNames") or (), strict=False))
