"""How far a map has got. The I/O loop writes it, and a view reads it from its own thread."""

import time
from collections import Counter, deque
from collections.abc import Sequence

from paladin_nb.core.events import Event, Notice, Progress
from paladin_nb.core.llm import NO_USAGE
from paladin_nb.runtime.mapping.outcome import Outcome, Row
from paladin_nb.runtime.mapping.summary import Summary, summarise
from paladin_nb.runtime.mapping.throttle import Throttle

SHOWN_ROWS = 5
_MOST_NOTICES = 5
_RATE_SECONDS = 30


class Tally:
    """Counts are of rows, so one outcome may add several. `done` includes failed and replayed.

    `keys` has each row's key in order. `left_out` is the number of rows that a limit leaves.
    """

    def __init__(
        self, agent: str, names: Sequence[str], total: int, left_out: int, throttle: Throttle
    ) -> None:
        self.agent, self.names, self.total, self.left_out = agent, names, total, left_out
        self.throttle = throttle
        self.keys: list[str] = []
        self.copies: Counter[str] = Counter()
        self.outcomes: dict[str, Outcome] = {}
        self.done = self.failed = self.replayed = 0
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
        if outcome := self.outcomes.get(key):
            self._count(outcome, 1)
        return self.copies[key] == 1

    def add(self, row: Row, outcome: Outcome) -> None:
        self.outcomes[row.key] = outcome
        self._count(outcome, self.copies[row.key])
        self.latest.append((row.position, row.excerpt, outcome))
        if not outcome.replayed:
            self.spent += outcome.spent
            if not self._marks or time.monotonic() - self._marks[-1][0] >= 1:
                self.mark()

    def mark(self) -> None:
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
        return summarise(self)

    def _count(self, outcome: Outcome, rows: int) -> None:
        self.done += rows
        self.failed += rows * (outcome.error is not None)
        self.replayed += rows * outcome.replayed
