"""Hands out a map's rows, runs each of them, and decides when the map stops."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import islice

from paladin_nb.adapters.records.recorder import CellRecords, Recorder, replacing
from paladin_nb.adapters.records.replies import cannot_ask
from paladin_nb.adapters.records.rows import Failure, Lines, RowStore
from paladin_nb.adapters.secrets import mask
from paladin_nb.core import errors
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import all_or_none
from paladin_nb.core.events import Event, Notice, Progress, Recorded, Replied, RunEnded, Sink
from paladin_nb.core.messages import Message
from paladin_nb.core.outcomes import why_unfinished
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.core.scopes import Rows
from paladin_nb.runtime.mapping.columns import AnswerColumns
from paladin_nb.runtime.mapping.progress import MapProgress, Outcome, Row, cause_of
from paladin_nb.runtime.task import MAX_TASK_CHARACTERS
from paladin_nb.runtime.wiring import Wiring

# These would hit every row.
_STOPS_THE_MAP = (errors.ModelUnavailable, errors.ConfigurationError, errors.RunHalted)
# If a server refuses this many rows from the top for one reason, and takes none, it will take none.
_HOPELESS_AFTER = 20


class Dispatch:
    """Hands out the rows and takes their outcomes, in this process or for Dask.

    Once the budget is spent no row starts, but those under way end: they are paid for.
    """

    def __init__(self, progress: MapProgress, rows: Iterator[Row]) -> None:
        self.progress, self._rows = progress, rows
        self._spent: errors.BudgetExceeded | None = None
        # Why a server refused each of the first rows, if it has.
        self._first: dict[str, str | None] = {}
        progress.mark()

    def take(self, count: int) -> list[Row]:
        rows = [] if self._spent else [*islice(self._rows, count)]
        for row in rows[: _HOPELESS_AFTER - len(self._first)]:
            self._first[row.key] = None
        return rows

    def add(self, row: Row, outcome: Outcome) -> None:
        """Raises `ModelUnavailable` if the map is hopeless."""
        progress = self.progress
        progress.add(row, outcome)
        if outcome.error and outcome.status and row.key in self._first:
            self._first[row.key] = cause = cause_of(outcome.error)
            alike = [*self._first.values()].count(cause)
            if alike == _HOPELESS_AFTER and progress.failed == progress.done < progress.total:
                progress.is_hopeless = True
                raise errors.ModelUnavailable(f"The first {alike} rows all failed: {outcome.error}")

    def stop(self, row: Row, error: errors.PaladinError) -> None:
        """Raises the error, now or from `finish`."""
        if isinstance(error, errors.BudgetExceeded):
            self._spent = self._spent or error
            return
        if isinstance(error, errors.ReplayMiss):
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
                except errors.PaladinError as error:
                    self.stop(rows[0], error)
                await asyncio.sleep(0)  # A row that is replayed never waits otherwise.

        await all_or_none(serve() for _ in range(at_once))
        self.finish()


@dataclass(frozen=True)
class RowRecords:
    """A map's records. `recorder` gives the mode, and `used` gathers the ids that the map needs.

    A map with `fresh` replays only what it has itself recorded `since` it first began.
    """

    lines: Lines
    recorder: Recorder
    used: set[str]
    since: datetime | None = None

    def has(self, key: str) -> bool:
        return any(line.kind == "record" for line in self.lines.read(key))

    def open(self, store: RowStore, *, fresh: bool) -> Recorder:
        log = replace(self.recorder.log, used=self.used, cell=CellRecords())
        return replace(self.recorder, store=store, log=log, fresh=fresh)


@dataclass(frozen=True)
class RowRunner:
    """Runs a row, and keeps no trace of it. `remark` is given its notices and waits."""

    wiring: Wiring
    agent: Agent
    columns: AnswerColumns
    records: RowRecords | None
    remark: Sink
    names: Rows = field(default_factory=Rows)

    async def run(self, row: Row) -> Outcome:
        """Raises only what `_STOPS_THE_MAP`."""
        if fault := row.fault or _unfit(row.prompt):
            return Outcome(error=fault)
        if self.records is None:
            return await self._attempt(row, None, Outcome())
        outcome, is_answered = await self._recorded(row, self.records, fresh=False)
        if outcome.error and outcome.replayed and is_answered and not self.records.recorder.strict:
            # The recorded replies are what it failed on, so only new ones can mend it.
            try:
                return (await self._recorded(row, self.records, fresh=True))[0]
            except errors.ModelUnavailable as error:
                if not cannot_ask(error):
                    raise
        return outcome

    async def _recorded(
        self, row: Row, records: RowRecords, *, fresh: bool
    ) -> tuple[Outcome, bool]:
        """The outcome, and whether every request got an answer.

        A row that failed before fails as it did then, if the model cannot be asked now.
        """
        outcome, store = Outcome(replayed=True), RowStore(records.lines, row.key, records.since)
        recorder = records.open(store, fresh=fresh)
        unanswered = recorder.log.cell.unanswered
        try:
            with replacing() if fresh or records.since else nullcontext() as replacement:
                await self._attempt(row, recorder, outcome)
        except (errors.ReplayMiss, errors.ModelUnavailable) as error:
            if not cannot_ask(error) or (found := store.failure(unanswered)) is None:
                raise
            outcome.error, outcome.usage = found[0].error, found[0].usage
            records.used.add(found[1])
            return outcome, False
        if outcome.error and unanswered:
            outcome.replayed = False
            requests = tuple(sorted(unanswered))
            failure = Failure(unanswered=requests, error=outcome.error, usage=outcome.usage)
            records.used.update(filter(None, [store.save_failure(failure)]))
        elif replacement:
            replacement.carry_out()
        return outcome, not unanswered

    async def _attempt(self, row: Row, recorder: Recorder | None, outcome: Outcome) -> Outcome:
        service = self.wiring.service(recorder, remembers=False)
        task = Message(role="user", content=row.prompt, doubts=row.doubts).attach(row.images)
        sink = partial(self._note, outcome)
        try:
            running = service.run(self.agent, task, sink=sink)
            with self.names.branch(row.position):
                result = await (recorder.record_run(running) if recorder else running)
        except (*_STOPS_THE_MAP, AssertionError):  # A test's failure must reach the test.
            raise
        except (errors.PaladinError, errors.ArsenalError) as error:
            outcome.error = mask(str(error)) or type(error).__name__
            if isinstance(error, errors.LlmError) and not isinstance(error, errors.ContextOverflow):
                outcome.status = error.status
        except Exception as error:  # From the user's own code, such as a validator of the type.
            outcome.error = mask(f"{type(error).__name__}: {error}")
        else:
            self._read(result, outcome)
            outcome.doubts = () if outcome.error else tuple(map(mask, result.doubts))
        return outcome

    def _note(self, outcome: Outcome, event: Event) -> None:
        match event:
            case Replied(reply=reply):
                outcome.count(reply)
            case Recorded() if self.records:
                self.records.used.add(event.id)  # A run that a tool starts has files of its own.
            case RunEnded(result=ended):
                outcome.usage = ended.usage  # The row's own run is the last to end.
            case Notice() | Progress():
                self.remark(event)

    def _read(self, result: PaladinResult, outcome: Outcome) -> None:
        name, reason = self.agent.name, result.stop_reason
        if why := why_unfinished(name, self.agent, result):
            outcome.error = mask(why)
        elif self.columns.annotation is None and not result.output.strip():
            outcome.error = mask(" ".join([f"{name}'s answer was empty.", *result.doubts]))
        elif self.columns.annotation is None:
            outcome.cells = self.columns.cells(result.output)
        elif reason == StopReason.COMPLETED and (
            isinstance(self.agent, Paladin) or self.columns.fits(result.value)
        ):
            outcome.cells = self.columns.cells(result.value)
        else:
            outcome.error = f"{name} ended with no answer of the output type."


def _unfit(prompt: str) -> str | None:
    if len(prompt) > MAX_TASK_CHARACTERS:
        return f"The prompt has {len(prompt):,} characters; the limit is {MAX_TASK_CHARACTERS:,}."
    return None if prompt.strip() else "The prompt is blank, because the row's cells are empty."
