"""The figures as Markdown tables, each beside its target."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from benchmarks.overhead.contenders import FLOOR, OURS, PEERS

_COLUMNS = (FLOOR, OURS, *PEERS)
_LEVEL = 1.2  # No worse, within the noise of a fifth.
# Each figure of `timing`, and the most that ours may be as a share of the best peer's.
_TIMES = {
    "short_loop": ("Step of a 20-step loop, ms of CPU", _LEVEL),
    "long_loop": ("Step of a 200-step loop, ms of CPU", _LEVEL),
    "many_tools": ("Step with 100 tools, ms of CPU", _LEVEL),
    "chunk": ("Streamed chunk, µs of CPU", _LEVEL),
    "paced_chunk": ("The same, with 1 ms between chunks", _LEVEL),
    "concurrent": ("200 runs at once with 200 ms replies, s", 1),
    "defined": ("Import and define an agent, s", 1 / 3),
    "answered": ("The same, and its first answer", None),
}


class Figure(NamedTuple):
    """`most` is its target, if it has one. `beside` holds what was measured along with it."""

    name: str
    value: float
    most: float | None = None
    beside: tuple[float, ...] = ()

    @property
    def is_missed(self) -> bool:
        return self.most is not None and self.value > self.most

    def cells(self) -> list[str]:
        target = "" if self.most is None else f"{self.most:.2g}{', **missed**' * self.is_missed}"
        return [self.name, *map(_number, (*self.beside, self.value)), target]


def ratios(times: Mapping[str, Mapping[str, float]]) -> list[Figure]:
    """`times` holds each contender's figures."""
    return [
        Figure(
            name,
            times[OURS][key] / min(times[peer][key] for peer in PEERS),
            most,
            tuple(times[each][key] for each in _COLUMNS),
        )
        for key, (name, most) in _TIMES.items()
    ]


def table(figures: list[Figure]) -> str:
    middle = [*_COLUMNS, "Ours over the best peer's"] if figures[0].beside else ["Result"]
    head = ["Measure", *middle, "Target"]
    return "\n".join(map(_row, [head, ["---"] * len(head), *map(Figure.cells, figures)]))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
