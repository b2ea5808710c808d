"""BFCL: a request with some functions on offer, scored on the calls of the first reply."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import jsonschema_rs

import paladin_nb as pal
from benchmarks.answers.cases import Case
from paladin_nb.adapters.llm.local import LocalLlm
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, TextDelta
from paladin_nb.core.messages import Message, ToolCall

JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class Offer:
    """An arsenal of a case's functions, with their own schemas. They do nothing."""

    def __init__(self, functions: list[Case]) -> None:
        self.tools = {
            each["name"]: pal.Armament(**each | {"parameters": as_json_schema(each["parameters"])})
            for each in functions
        }

    async def list_armaments(self) -> list[pal.Armament]:
        return list(self.tools.values())

    def validate_call(self, call: pal.ArmamentCall) -> None:
        tool = self.tools.get(call.tool_name)
        if not tool or not jsonschema_rs.is_valid(tool.parameters, call.arguments):
            raise pal.InvalidArguments("The call breaks its schema.")

    async def invoke(self, call: pal.ArmamentCall) -> pal.ArmamentResult:
        return pal.ArmamentResult.succeeded(call.call_id, "done")

    def is_broken(self, call: ToolCall) -> bool:
        try:
            self.validate_call(pal.ArmamentCall(tool_name=call.name, arguments=call.parsed()))
        except pal.InvalidArguments:
            return True
        return False


class NotingLlm(LocalLlm):
    """Keeps the calls as the model wrote them, before the loop could turn any away.

    A reply in words has no calls, so the rest of it is not waited for.
    """

    calls: tuple[ToolCall, ...] = ()

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        async with aclosing(super().stream(request)) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    yield Reply(Message(role="assistant", content=event.text))
                    return
                if isinstance(event, Reply):
                    self.calls += event.message.calls
                yield event


def as_json_schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    converted = {key: as_json_schema(value) for key, value in schema.items()}
    if isinstance(kind := schema.get("type"), str):
        converted["type"] = JSON_TYPES.get(kind, kind)
    return {key: value for key, value in converted.items() if (key, value) != ("type", "any")}


def ask_for_calls(case: Case, model: str) -> Case:
    offer, llm = Offer(case["function"]), NotingLlm(model.partition(":")[2])
    agent = pal.Paladin(name="caller", system_prompt="Help the user.", max_loops=1)
    task = "\n".join(message["content"] for message in case["question"][0])
    asyncio.run(pal.PaladinExecutionService(llm, offer).execute(agent, task))
    given, expected = [{c.name: c.parsed_or_empty()} for c in llm.calls], case["ground_truth"]
    right, broken = pair_up(given, expected), sum(map(offer.is_broken, llm.calls))
    return {"right": right, "given": given, "expected": expected, "broken": broken}


def pair_up(given: list[Case], expected: list[Case]) -> bool:
    """Whether each call matches one of the expected ones, in any order, with none left over."""
    if not given or not expected:
        return given == expected
    ((name, arguments),) = given[0].items()
    return any(
        name in wanted
        and is_accepted(arguments, wanted[name])
        and pair_up(given[1:], expected[:index] + expected[index + 1 :])
        for index, wanted in enumerate(expected)
    )


def is_accepted(value: Any, wanted: Any) -> bool:
    """Like BFCL's own checker, this disregards the case, spacing and punctuation of text."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value.keys() <= wanted.keys() and all(
            any(is_accepted(value.get(name, ""), option) for option in options)
            for name, options in wanted.items()
        )
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(is_accepted, value, wanted))
    if isinstance(value, str) and isinstance(wanted, str):
        value, wanted = (re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (value, wanted))
    return value == wanted
