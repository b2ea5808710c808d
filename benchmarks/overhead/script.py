"""What the scripted model is asked to do, and what it must then answer.

A script travels as the model's name, which every library passes on unchanged.
"""

from collections.abc import Callable
from typing import NamedTuple

SYSTEM, TASK, KEY = "You are a careful assistant.", "Count upward.", "no-key-is-needed"
_SENTENCE = "Heavier penguins tend toward longer flippers across the three sampled islands"
_WORDS = f"{_SENTENCE} and so do the young ones in a dry year.".split()
_WORDS_PER_PARAGRAPH = 3 * len(_WORDS)

Tool = Callable[[int, int], str]


class Script(NamedTuple):
    """`calls` tool calls, one a reply, and then an answer of `chunks` words.

    Each reply starts after `wait_ms`, and a streamed one has `gap_ms` between its chunks.
    """

    calls: int = 0
    chunks: int = 5
    wait_ms: int = 0
    gap_ms: int = 0

    @property
    def name(self) -> str:
        return "-".join(["script", *map(str, self)])

    @classmethod
    def named(cls, name: str) -> "Script":
        return cls(*map(int, name.split("-")[1:]))

    @property
    def pieces(self) -> list[str]:
        return [_gap(n) + _WORDS[n % len(_WORDS)] for n in range(self.chunks)]

    def check(self, answer: str) -> None:
        """The server answers only once every call's result has come back to it."""
        if answer.strip() != "".join(self.pieces):
            raise ValueError(f"{self} was answered with {answer[:200]!r}")


def _gap(position: int) -> str:
    if position == 0:
        return ""
    return " " if position % _WORDS_PER_PARAGRAPH else "\n\n"


def tools(count: int) -> list[Tool]:
    """Plain functions. The model only ever calls the first, `add_0`."""
    return [_tool(f"add_{number}") for number in range(count)]


def _tool(name: str) -> Tool:
    def add(a: int, b: int) -> str:
        """Adds two whole numbers.

        Args:
            a: The first number.
            b: The second number.
        """
        return f"sum={a + b};"

    add.__name__ = add.__qualname__ = name
    return add
