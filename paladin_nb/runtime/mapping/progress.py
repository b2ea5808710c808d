"""What came of each row, how far the map has got, and what it came to."""

from __future__ import annotations

import re
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.core.events import Event, Notice, Progress
from paladin_nb.core.llm import NO_USAGE, Reply, Usage
from paladin_nb.core.messages import Attachment

SHOWN_ROWS = 5
_MOST_NOTICES = 5
_RATE_SECONDS = 30
_STATUS = re.compile(r"\(HTTP \d{3}")
_NUMBER = re.compile(r"(?<!HTTP )\b\d[\d,.]*")


class Row(NamedTuple):
    """The first row with a prompt. `key` stands for that and its images. `excerpt` is for a view.

    A row with a `fault` fails with it, and is not asked.
    """

    position: int
    key: str
    prompt: str
    excerpt: str = ""
    images: tuple[Attachment, ...] = ()
    doubts: tuple[str, ...] = ()
    fault: str = ""


@dataclass(slots=True, eq=False)
class Outcome:
    """What came of a row: an `error`, or else `cells`, one for each answer column, and `doubts`.

    `spent` is the part of `usage` that was not replayed. `status` is a server's, if it refused
    the row for a reason that may hold for every row.
    """

    cells: tuple[Any, ...] = ()
    error: str | None = None
    doubts: tuple[str, ...] = ()
    usage: Usage = NO_USAGE
    spent: Usage = NO_USAGE
    replayed: bool = False
    status: int | None = None
    models: tuple[str, ...] = ()
    recorded_at: datetime | None = None

    def count(self, reply: Reply) -> None:
        """Notes who answered, and when the oldest reply was recorded."""
        if reply.model and reply.model not in self.models:
            self.models += (reply.model,)
        if reply.recording:
            time = reply.recording.recorded_at
            self.recorded_at = min(time, self.recorded_at or time)
        if not reply.is_replayed:
            self.spent += reply.usage
            self.replayed = False


class MapProgress:
    """How far a map has got. The I/O loop writes it, and a view reads it from its own thread.

    Counts are of rows, so one outcome may add several. `done` includes failed and replayed.
    `keys` has each row's key in order. `left_out` is the number of rows that a limit leaves.
    A map that `is_hopeless` ends with an error that gives the one cause of its failures.
    """

    def __init__(
        self, agent: str, names: Sequence[str], total: int, left_out: int, limiter: Limiter
    ) -> None:
        self.agent, self.names, self.total, self.left_out = agent, names, total, left_out
        self.limiter = limiter
        self.keys: list[str] = []
        self.copies: Counter[str] = Counter()
        self.outcomes: dict[str, Outcome] = {}
        self.done = self.failed = self.doubted = self.replayed = 0
        self.doubts_column, self.is_hopeless = "", False
        self.spent = NO_USAGE
        self.excerpts: list[str] = []
        self.latest: deque[tuple[int, str, Outcome]] = deque(maxlen=SHOWN_ROWS)
        self.notices: list[Notice] = []
        self.wait: Progress | None = None
        self.records: set[str] = set()
        self.began = time.monotonic()
        # The time and the count of rows that were not replayed, about once a second.
        self._marks: deque[tuple[float, int]] = deque(maxlen=_RATE_SECONDS)

    def expect(self, key: str) -> bool:
        """Adds a row. True if it is the first with this key."""
        self.keys.append(key)
        self.copies[key] += 1
        return self.copies[key] == 1

    def add(self, row: Row, outcome: Outcome) -> None:
        self.outcomes[row.key] = outcome
        copies = self.copies[row.key]
        self.done += copies
        self.failed += copies * (outcome.error is not None)
        self.doubted += copies * bool(outcome.doubts)
        self.replayed += copies * outcome.replayed
        self.latest.append((row.position, row.excerpt, outcome))
        if not outcome.replayed:
            self.spent += outcome.spent
            if not self._marks or time.monotonic() - self._marks[-1][0] >= 1:
                self.mark()

    def mark(self) -> None:
        """Notes a point from which the rate is measured."""
        self._marks.append((time.monotonic(), self.done - self.replayed))

    def remark(self, event: Event) -> None:
        """Takes a row's notice or wait. Every row may have the same to say, so few are kept."""
        if isinstance(event, Progress):
            self.wait = event if event.label else None
            if not event.label and self.done == self.replayed:
                self._marks.clear()  # A download before the first row says nothing of the rate.
                self.mark()
        elif isinstance(event, Notice):
            alike = [each.text for each in self.notices if each.warning == event.warning]
            if event.text not in alike and len(alike) < _MOST_NOTICES:
                self.notices.append(event)

    @property
    def rate(self) -> float:
        """Rows a second of late, leaving out replayed ones. 0 until there is one."""
        since, before = next(iter(self._marks.copy()), (self.began, 0))
        return (self.done - self.replayed - before) / max(time.monotonic() - since, 0.001)

    def in_order(self) -> list[Outcome | None]:
        """Each row's outcome, or None if it has none."""
        known = [*map(self.outcomes.get, self.keys)]
        return known + [None] * (self.total - len(known))

    def summary(self) -> Summary:
        """It is made from the outcomes alone, so a replay gives the same one."""
        rows = self.in_order()
        # A sum of prices depends on its order, so this is not the order in which the rows ended.
        distinct = dict.fromkeys(filter(None, rows))
        answered = [each.usage for each in rows if each and each.error is None]
        times = [each.recorded_at for each in distinct if each.recorded_at]
        shown = enumerate(zip(self.excerpts, rows, strict=False))
        return Summary(
            answered=len(answered),
            causes=_causes([each.error] if each and each.error else [] for each in rows),
            doubts=_causes(each.doubts if each else () for each in rows),
            not_run=rows.count(None),
            first_rows=[(position, excerpt, each) for position, (excerpt, each) in shown if each],
            usage=sum((each.usage for each in distinct), NO_USAGE),
            rest=_estimate(answered, self.left_out),
            models=sorted({model for each in distinct for model in each.models}),
            recorded=(min(times), max(times)) if times else None,
        )


@dataclass(frozen=True)
class Summary:
    """`usage` counts equal prompts once. `rest` is an estimate for the rows that a limit left.

    Each row of a repeated prompt still shows its tokens, so the `tokens` column may add up to more
    than `usage`.
    """

    answered: int
    causes: list[Cause]
    doubts: list[Cause]
    not_run: int
    first_rows: list[tuple[int, str, Outcome]]
    usage: Usage
    rest: Usage | None
    models: list[str]
    recorded: tuple[datetime, datetime] | None

    @property
    def failed(self) -> int:
        return sum(len(cause.rows) for cause in self.causes)


@dataclass
class Cause:
    """`message` is the error or the doubt of the first of the `rows`, which are positions."""

    message: str
    rows: list[int] = field(default_factory=list)


def cause_of(error: str) -> str:
    """An error without a server's own words and any numbers, which differ from row to row."""
    status, end = _STATUS.search(error), error.rfind(")") + 1
    parts = (error[: status.end()], error[end:]) if status and status.end() < end else (error,)
    return "".join(_NUMBER.sub("", part) for part in parts)


def _causes(rows: Iterable[Sequence[str]]) -> list[Cause]:
    """Groups the rows by their messages, with the most common first."""
    causes: dict[str, Cause] = {}
    for position, messages in enumerate(rows):
        for cause, message in {cause_of(each): each for each in messages}.items():
            causes.setdefault(cause, Cause(message)).rows.append(position)
    return sorted(causes.values(), key=lambda cause: -len(cause.rows))


def _estimate(usages: Sequence[Usage], rows: int) -> Usage | None:
    """What so many more rows would take, going by these."""
    if not (usages and rows):
        return None
    total, factor = sum(usages, NO_USAGE), rows / len(usages)
    return Usage(
        round(total.prompt_tokens * factor),
        round(total.completion_tokens * factor),
        dollars=total.dollars and total.dollars * factor,
    )
