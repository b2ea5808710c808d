"""Hands out the rows that are left, takes in their outcomes, and decides when the map stops."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice

from paladin_nb.core.context import all_or_none
from paladin_nb.core.errors import BudgetExceeded, ModelUnavailable, PaladinError, ReplayMiss
from paladin_nb.runtime.mapping.outcome import Outcome, Row
from paladin_nb.runtime.mapping.summary import cause_of
from paladin_nb.runtime.mapping.tally import Tally

# If a server refuses this many rows from the top for one reason, and takes none, it will take none.
HOPELESS_AFTER = 20


class Dispatch:
    """Once the budget is spent no row starts, but those under way end: they are paid for."""

    def __init__(self, tally: Tally, rows: Iterator[Row]) -> None:
        self.tally, self._rows = tally, rows
        self._spent: BudgetExceeded | None = None
        self._first: dict[str, str | None] = {}
        tally.mark()

    def take(self, count: int) -> list[Row]:
        rows = [] if self._spent else [*islice(self._rows, count)]
        for row in rows[: HOPELESS_AFTER - len(self._first)]:
            self._first[row.key] = None
        return rows

    def add(self, row: Row, outcome: Outcome) -> None:
        """Raises `ModelUnavailable` if the map is hopeless."""
        tally = self.tally
        tally.add(row, outcome)
        if outcome.error and outcome.status and row.key in self._first:
            self._first[row.key] = cause = cause_of(outcome.error)
            alike = [*self._first.values()].count(cause)
            if alike == HOPELESS_AFTER and tally.failed == tally.done < tally.total:
                raise ModelUnavailable(f"The first {alike} rows all failed: {outcome.error}")

    def stop(self, row: Row, error: PaladinError) -> None:
        """Raises the error, now or from `finish`."""
        if isinstance(error, BudgetExceeded):
            self._spent = self._spent or error
            return
        if isinstance(error, ReplayMiss):
            error.args = (f"Row {row.position}: {error}",)
        raise error

    def finish(self) -> None:
        if self._spent:
            raise self._spent

    async def each(self, run: Callable[[Row], Awaitable[Outcome]], at_once: int) -> None:
        """Runs the rows in this process."""

        async def serve() -> None:
            while rows := self.take(1):
                try:
                    self.add(rows[0], await run(rows[0]))
                except PaladinError as error:
                    self.stop(rows[0], error)
                await asyncio.sleep(0)  # A row that is replayed never waits otherwise.

        await all_or_none(serve() for _ in range(at_once))
        self.finish()
