"""What can be found wrong with a program and its result, without asking a model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.programs import Program
from paladin_nb.adapters.llm.local.analysis.results import Result, agree, is_number
from paladin_nb.adapters.llm.local.analysis.tables import words_of

_SUPERLATIVE = re.compile(r"\b(most|least|best|worst|first|last|\w{3,20}est)\b")
_AGGREGATE = re.compile(r"(avg|sum|count|count_star|median|min|max)\(")
_SEVERAL = re.compile(r"\b(each|every|by|per|top|list|rank|compare|are|were|two|three|\d{1,2})\b")


@dataclass
class Attempt:
    """A program and what came of it. `rows` and `ties` are those of the queries that check it."""

    program: Program
    result: Result
    rows: dict[str, int] = field(default_factory=dict)
    ties: Result | None = None

    @property
    def finds_nothing(self) -> bool:
        """Whether it ran, and no row had what it needs. A count of none is an answer."""
        is_zero = self.result.cells in ([0], [None])
        return self.result.is_empty or (is_zero and bool(self.program.absent))


def asks_for_one(question: str) -> bool:
    text = " ".join(words_of(question))
    is_pointed = re.search(r"\b(how (many|much))\b", text) or _SUPERLATIVE.search(text)
    return bool(is_pointed) and not _SEVERAL.search(text)


def faults(attempt: Attempt, scene: Scene) -> Iterator[str]:
    """Each is told to the model once, and is a doubt if it stays. None holds a table's values."""
    program, result = attempt.program, attempt.result
    yield from slips(program, scene)
    yield from join_faults(attempt, scene)
    if error := program.fault or result.error:
        yield f"The {program.language} program failed: {error.splitlines()[0]}"
    elif result.is_empty:
        yield "The result is empty."
    elif result.length > 1 and asks_for_one(scene.question) and not attempt.ties:
        yield f"The result has {result.length:,} rows, where one was asked for."
    elif result.length > 1 and len(result.header) == 1 and _AGGREGATE.match(str(result.header[0])):
        yield "The result does not say which row is which."


def join_faults(attempt: Attempt, scene: Scene) -> Iterator[str]:
    program = attempt.program
    sizes = {each.name: each.rows for each in scene.tables if each.name in program.names}
    joined = attempt.rows.get("joined")
    if len(sizes) > 1 and all(sizes.values()) and joined not in (None, *sizes.values()):
        had = " and ".join(f"{name} has {rows:,}" for name, rows in sizes.items())
        yield f"The join loses or repeats rows: it gives {joined:,}, and {had}."


def slips(program: Program, scene: Scene) -> Iterator[str]:
    """The faults that show before it runs."""
    for column, text in program.absent:
        yield f"No row has {column.name} = {text!r}."
    said = {word for text in (*program.texts, *program.names) for word in words_of(text)}
    for link in scene.links() if not program.fault else ():
        if link.is_exact and said.isdisjoint(link.words) and scene.has_values:
            yield f"The program leaves out that {link.column.name} is {link.value!r}."
    for year in scene.years() if scene.has_values and not program.fault else ():
        # "After 2013" is also ">= 2014".
        if not any(str(each) in program.text for each in (year - 1, year, year + 1)):
            yield f"The program leaves out the year {year}."


def confirms(one: Result, other: Result, question: str) -> bool:
    """One program may list every candidate in order, where the other gives the first.

    It may also add a number, unless the question asks for one thing and another.
    """
    if one.length == 1 and asks_for_one(question) and not agree(one, other):
        other = other.top()
    is_partial = len({sum(map(is_number, each.cells)) for each in (one, other)}) > 1
    return agree(one, other) and not (is_partial and "and" in words_of(question))
