"""Finds what a small model wrote that has no source in the conversation."""

import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from paladin_nb.adapters.llm.schemas import tool_parameters
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import ToolCall

_NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
_WORD = re.compile(r"[^\W\d_]+")


def unsupported_numbers(answer: str, request: LlmRequest) -> list[str]:
    """The numbers in an answer that are not, even rounded, in any task, call or result."""
    texts = [each.content for each in request.messages if each.role != "assistant"]
    texts += [call.arguments for each in request.messages for call in each.calls]
    return numbers_not_in(answer, texts)


def uncomputed_numbers(answer: str, request: LlmRequest) -> list[str]:
    """Those in an answer about a table that no task's own words give, nor the table's shape.

    With no code to run, a small model tells a column's sample values as findings.
    """
    shapes = [
        each.all_facts["shape"]
        for each in request.turn[0].attachments
        if "shape" in each.all_facts and "columns" in each.all_facts
    ]
    texts = [each.own_text for each in request.messages if each.role != "assistant"]
    return numbers_not_in(answer, [request.system, *texts, *map(str, shapes)]) if shapes else []


def numbers_not_in(answer: str, texts: Sequence[str]) -> list[str]:
    found = [number for text in texts for number in _NUMBER.findall(text)]
    known = {_value(part) for number in found for part in (number, *number.split(","))}
    known |= {100 * value for value in known if value <= 1}  # A share, told as a percentage.
    ordered = sorted(known)

    def is_known(number: str) -> bool:
        step = 10.0 ** -len(number.partition(".")[2])
        place = bisect(ordered, _value(number))
        nearest = ordered[max(place - 1, 0) : place + 1]
        return any(abs(_value(number) - value) < step for value in nearest)

    # A single digit is more often a list's numbering or a figure of speech than a finding.
    numbers = dict.fromkeys(number for number in _NUMBER.findall(answer) if len(number) > 1)
    return [number for number in numbers if not is_known(number)]


def _value(number: str) -> float:
    return float(number.replace(",", ""))


def invented_arguments(calls: Sequence[ToolCall], request: LlmRequest) -> list[dict[str, Any]]:
    """For each call, the required arguments, but for choices, that have no source in the talk."""
    said = " ".join([request.system, *(each.content for each in request.messages)])
    known = _tokens(said) | _tokens(said.replace(".", ""))  # As "US" is, in "U.S."
    schemas = {tool.name: tool_parameters(tool) for tool in request.tools}

    def is_invented(schema: Mapping[str, Any], name: str, value: Any) -> bool:
        words = _tokens(str(value))
        # 0 and 1 are said in words, such as "at rest" and "a night".
        is_choice = value in (0, 1) or "enum" in str(schema.get("properties", {}).get(name))
        return (
            name in schema.get("required", ()) and bool(words) and not (is_choice or words & known)
        )

    return [
        {n: v for n, v in call.parsed_or_empty().items() if is_invented(schemas[call.name], n, v)}
        for call in calls
    ]


def _tokens(text: str) -> set[str]:
    """Its words, and its numbers whatever their scale: 6% is 0.06, and 1.5 million is 1500000."""
    numbers = re.findall(r"\d+", text) + re.findall(r"\d[\d.,]*", text)
    digits = {re.sub(r"\D", "", number).strip("0") for number in numbers}
    return (digits | set(_WORD.findall(text.lower()))) - {""}
