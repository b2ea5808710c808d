"""Finds the record of a request, and decides when a new one is written."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from paladin_nb.adapters.records.folder import RecordStore
from paladin_nb.adapters.records.matching import Matcher
from paladin_nb.adapters.records.moved import cannot_move, folders_in, moved_content
from paladin_nb.adapters.records.record import DamagedRecord, Kind, Record, digest
from paladin_nb.adapters.secrets import mask, mask_known, masked
from paladin_nb.core.context import Run, current, entering, notify
from paladin_nb.core.errors import ReplayMiss
from paladin_nb.core.events import Recorded
from paladin_nb.core.messages import Message
from paladin_nb.core.results import PaladinResult

_FAILURES = ("failure", "fault")
_OLD_STAYS = "This run did not finish, so it was not recorded. The earlier recording stays."


class _Entry(NamedTuple):
    """A record, and where it is or is to be."""

    recorder: Recorder
    topic: str
    record: Record


@dataclass
class CellRecords:
    """What one execution of a cell, one script or one row of a map has done with records."""

    # How often each request has been made.
    occurrences: Counter[str] = field(default_factory=Counter)
    # The names of the records that have been replayed or made.
    taken: set[str] = field(default_factory=set)
    # A failure is part of a recording only if the program went on after it.
    failures: list[_Entry] = field(default_factory=list)
    # A digest of each request that has got no answer, by which a map knows a row that failed.
    unanswered: set[str] = field(default_factory=set)

    def note_asked(self, wanted: Iterable[Record]) -> None:
        self.unanswered.update(map(_request, wanted))

    def note_answered(self, wanted: Iterable[Record]) -> None:
        self.unanswered.difference_update(map(_request, wanted))

    def count(self, key: str) -> int:
        self.occurrences[key] += 1
        return self.occurrences[key]

    def went_on(self) -> None:
        failures, self.failures = self.failures, []
        for recorder, topic, record in failures:
            with suppress(OSError):  # The request then counts as one that is missing.
                recorder.write(topic, record)


@dataclass
class RecordLog:
    """What a kernel remembers of records from run to run."""

    matcher: Matcher = field(default_factory=Matcher)
    cell: CellRecords = field(default_factory=CellRecords)
    used: set[str] = field(default_factory=set)
    # For each map's topic, the keys of the rows that were used.
    rows: dict[str, set[str]] = field(default_factory=dict)
    announced: set[Path] = field(default_factory=set)
    # By a task's key: the form in which it was recorded, if that lacks files that it went on to
    # write; and why it was asked again.
    tasks: dict[str, Message] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)


@dataclass
class Replacement:
    """The records of a run with `fresh`, which wait for its end, and those that they replace."""

    new: list[_Entry] = field(default_factory=list)
    old: list[_Entry] = field(default_factory=list)
    # The outermost run, which is told how it went.
    run: Run | None = None

    def carry_out(self) -> None:
        """A run's first record is written last, so none that is found leads nowhere."""
        written: list[_Entry] = []
        for entry in reversed(self.new):
            try:
                entry.recorder.write(entry.topic, entry.record)
                written.append(entry)
            except OSError as error:
                with entering(run=self.run):
                    entry.recorder.warn_unwritten("This was", error)
                break
        for recorder, topic, record in self.old if len(written) == len(self.new) else written:
            recorder.delete(topic, record)


_replacement: ContextVar[Replacement | None] = ContextVar("paladin_replacement", default=None)


@contextmanager
def replacing() -> Iterator[Replacement]:
    """Holds back what is recorded in the block, in the runs that its tools start too."""
    token = _replacement.set(replacement := Replacement())
    try:
        yield replacement
    finally:
        _replacement.reset(token)


@dataclass(frozen=True)
class Recorder:
    """Finds and saves records. `strict` forbids a live call, and `fresh` a replay.

    `home` is the notebook's folder.
    """

    store: RecordStore
    folder: Path
    log: RecordLog
    home: str = ""
    strict: bool = False
    fresh: bool = False

    async def record_run(self, run: Awaitable[PaladinResult]) -> PaladinResult:
        """Awaits a run that this is the recorder of."""
        if not self.fresh or _replacement.get():
            return await self._follow(run)
        has_finished = False
        with replacing() as replacement:
            try:
                result = await self._follow(run)
                has_finished = result.stop_reason.is_successful()
                return result
            finally:
                if has_finished or not replacement.old:
                    replacement.carry_out()
                else:
                    with entering(run=replacement.run):
                        notify(_OLD_STAYS, warning=True)

    async def _follow(self, run: Awaitable[PaladinResult]) -> PaladinResult:
        # A tool that started this run may hold the thread that the rest of a race needs.
        with entering(before_live=partial(asyncio.sleep, 0)):
            result = await run
        if result.stop_reason.is_successful():
            self.log.cell.went_on()
        return result

    def find(self, topic: str, wanted: Record) -> dict[Kind, Record]:
        """The best match of each kind. Unusable records are named, and left in place."""
        records, faults = self.store.find(topic, wanted.key)
        fitting = [record for record in records if self._fits(record, wanted)]
        if (replacement := _replacement.get()) and (run := current().run):
            replacement.run = replacement.run or run.root
            if self.fresh:
                replacement.old += (_Entry(self, topic, r) for r in fitting if _is_own(r, wanted))
                return {}
        if faults and self.strict and not fitting:
            raise ReplayMiss(faults[0])
        for fault in faults:
            if self.log.cell.count(fault) == 1:
                notify(fault, warning=True)
        fitting.sort(key=lambda record: (_is_own(record, wanted), record.recorded_at))
        return {record.kind: record for record in fitting}

    def others(self, topic: str) -> list[Record]:
        """The topic's records that this cell has not come to."""
        return [] if self.fresh else self.store.find(topic, skip=self.log.cell.taken)[0]

    def alike(self, others: list[Record], wanted: Record) -> Record | None:
        """A reply to just what the model would be shown now, recorded in another run."""
        sample = wanted.match.get("occurrence")
        same = (r for r in others if r.seen == wanted.seen and r.match.get("occurrence") == sample)
        return max(
            (record for record in same if record.kind == "reply" and self._fits(record, wanted)),
            key=lambda r: (_is_own(r, wanted), r.number == wanted.number, r.recorded_at),
            default=None,
        )

    def use(self, record: Record) -> Any:
        """Notes that the record is replayed, and gives its content."""
        self.log.used.add(record.id)
        self._take(record)
        return moved_content(record, self.home)

    def save(self, topic: str, wanted: Record, kind: Kind, content: Any) -> Record | None:
        """Stores `content` as the answer to `wanted`, or warns and returns None if it cannot."""
        if (record := self._record(wanted, kind, content)) is None:
            return None
        entry = _Entry(self, topic, record.stored_as(self.store.id_of(topic, record)))
        if kind in _FAILURES:
            self.log.cell.failures.append(entry)
        elif replacement := _replacement.get():
            replacement.new.append(entry)
        else:
            try:
                entry = entry._replace(record=self.write(topic, record))
            except OSError as error:
                self.warn_unwritten("This was", error)
                return None
        self._take(entry.record)
        return entry.record

    def write(self, topic: str, record: Record) -> Record:
        saved = self.store.save(topic, record)
        self.log.used.add(saved.id)
        return saved

    def delete(self, topic: str, record: Record) -> None:
        """With the records that follow it. One that cannot be deleted loses to a newer one."""
        doomed = [record]
        others = self.store.find(topic, skip=self.log.cell.taken)[0]
        for each in doomed:
            doomed += [other for other in others if other.match.get("after") == each.digest]
        with suppress(OSError):
            for each in doomed:
                if self.store.delete(each.id):
                    self.log.used.discard(each.id)

    def announce(self) -> None:
        """Says once where records go. Called before a live call, while there is time to read it."""
        if self.folder not in self.log.announced:
            self.log.announced.add(self.folder)
            here = Path.cwd()
            shown = self.folder.relative_to(here) if here in self.folder.parents else self.folder
            notify(
                f"Recording in {shown}. Records hold prompts, model replies and tool output, "
                "so look before you share them. `%paladin replay off` stops this."
            )

    def warn_unwritten(self, what: str, error: OSError) -> None:
        notify(
            f"{what} not recorded: {self.folder.name} cannot be written ({error.strerror}). "
            "Choose another folder with `%paladin records DIR`.",
            warning=True,
        )

    def _record(self, wanted: Record, kind: Kind, content: Any) -> Record | None:
        """Read back from its JSON, so that none is written that cannot be read."""
        safe = masked(content, mask_known if kind == "reply" else mask)
        if kind == "reply" and safe["message"].get("calls") != content["message"].get("calls"):
            why = "its call holds a secret, and would not be the same call without it"
        else:
            try:
                record = wanted.but(kind=kind, content=safe, **folders_in(safe, self.home))
                return Record.decode(record.encode(indent=self.store.indent))
            except DamagedRecord as damage:
                why = f"its record {damage.cause}"
            except (ValueError, RecursionError) as error:
                why = f"it cannot be written as JSON ({error})"
        tool = wanted.match.get("tool")
        what = f"The result of {tool}" if tool else f"A {'tool list' if kind == 'tools' else kind}"
        again = "The tool will be called" if tool else "The model will be asked"
        notify(f"{what} was not recorded, because {why}. {again} again next time.", warning=True)
        return None

    def _take(self, record: Record) -> None:
        self.log.cell.taken.add(record.name)
        if (run := current().run) and record.id:
            run.emit(Recorded(run.id, record.id))

    def _fits(self, record: Record, wanted: Record) -> bool:
        """A model or an address that the notebook does not name matches any."""
        return (
            record.format == wanted.format
            and (not wanted.named or record.model == wanted.model)
            and wanted.address in ("", record.address)
            and not cannot_move(record, self.home)
        )


def _request(wanted: Record) -> str:
    return digest([wanted.key, wanted.named and wanted.model])


def _is_own(record: Record, wanted: Record) -> bool:
    """Whether it was recorded with the model named as it is now, and not just one that fits."""
    return (record.named, record.address) == (wanted.named, wanted.address)
