"""Whether an answer in Markdown holds the expected values, and what to call one that does not.

Only the first paragraph is read, so the numbers in an account of the method earn nothing. An
answer with more entries than max(3, the number of expected values) is listing candidates, and is
not right. An entry is a table's row, a list's item, or one of a bold run of items with commas.
"""

import re
from typing import Any

import paladin_nb as pal

FEW = 3
TOLERANCE = 0.005
CANNOT_TELL = "tables cannot tell"
GAVE_UP = "could not answer"
DIGITS = r"(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|\.\d+)"
NUMBER = re.compile(rf"(?<![\w.])-?[$€£]?{DIGITS}(?:e[-+]?\d+)?")
ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")


def first_paragraph(output: str) -> str:
    return re.split(r"\n\s*\n", output.strip())[0]


def says(output: str, phrase: str) -> bool:
    return phrase in first_paragraph(output).lower()


def declines(output: str) -> bool:
    return says(output, CANNOT_TELL) or says(output, GAVE_UP)


def has_values(output: str, values: list[Any]) -> bool:
    """Whether the answer gives each value. An inner list stands for any one of its own."""
    answer = first_paragraph(output)
    choices = [value if isinstance(value, list) else [value] for value in values]
    if declines(output) or entry_count(answer, choices) > max(FEW, len(values)):
        return False
    text = ESCAPE.sub(r"\1", answer).replace("\N{MINUS SIGN}", "-")
    return all(any(holds(text, value) for value in choice) for choice in choices)


def entry_count(answer: str, choices: list[list[Any]]) -> int:
    rows = len(re.findall(r"(?m)^\|", answer)) - 2  # Less the header and its rule.
    items = len(re.findall(r"(?m)^(?:[-*]|\d+\.) ", answer))
    commas = sum(bold.count(", ") for bold in re.findall(r"\*\*(.+?)\*\*", answer))
    expected_commas = sum(str(choice[0]).count(", ") for choice in choices)
    return max(rows, items, 1 + commas - expected_commas)


def holds(text: str, value: str | float) -> bool:
    """Text is found by containment, a whole number exactly, and any other number nearly."""
    if isinstance(value, str):
        if not NUMBER.fullmatch(value):
            return value.casefold() in text.casefold()
        value = as_number(value)
    numbers = [as_number(each) for each in NUMBER.findall(text)]
    if float(value).is_integer():
        return value in numbers
    forms = [value, value * 100] if abs(value) < 1 else [value]
    return any(abs(each - form) <= TOLERANCE * abs(form) for each in numbers for form in forms)


def as_number(text: str) -> float:
    return float(re.sub(r"[,$€£]", "", text))


def verdict_on(result: pal.PaladinResult, *, is_right: bool) -> str:
    """A wrong answer is "warned" if the user had some sign of it, and "silent" if not."""
    if is_right:
        return "right"
    is_warned = result.doubts or declines(result.output) or not result.stop_reason.is_successful()
    return "warned" if is_warned else "silent"
