"""The records of one row of a map, and the note that it failed."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from paladin_nb.adapters.records.record import DamagedRecord, Record, digest
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.records.row_files import Line, Lines
from paladin_nb.adapters.records.shelf import topic_of
from paladin_nb.core.llm import Usage
from paladin_nb.core.messages import Frozen

# A server's tool list is the same for every row, and far longer than most replies.
_EVERY_ROW = ""


def row_key(prompt: str) -> str:
    """Rows with equal prompts have one key, and so one answer."""
    text = prompt.replace("\r\n", "\n").encode(errors="backslashreplace")
    return hashlib.sha256(text).hexdigest()[:16]


class Failure(Frozen):
    """How a row ended when the requests in `unanswered` got no reply."""

    format: Literal[1] = 1
    unanswered: tuple[str, ...]
    error: str
    usage: Usage


class RowShelf:
    """Implements `Shelf` for one row. No other row's reply is ever found, or replaced."""

    def __init__(self, lines: Lines, row: str) -> None:
        self._lines, self._row = lines, row

    def find(self, topic: str, key: str = "") -> tuple[list[Record], list[str]]:
        records, faults = self._records(self._row)
        if not key:
            return [record for record in records if _may_be_in(topic, record)], faults
        found = [record for record in records if record.key == key]
        return found or self._tool_lists(key), [] if found else faults

    def save(self, topic: str, record: Record, replaces: Sequence[Record] = ()) -> Record:
        row = self._row
        if record.kind == "tools":
            row, earlier = _EVERY_ROW, self._tool_lists(record.key)
            newest = max(earlier, key=lambda each: each.recorded_at, default=None)
            if newest and newest.content == record.content:
                return newest
        return record.stored_as(self._lines.append(row, Line("record", record.encode(indent=None))))

    def topics(self) -> list[str]:
        return []

    def _records(self, row: str) -> tuple[list[Record], list[str]]:
        records, faults = [], []
        for line in self._lines.read(row):
            try:
                if line.kind == "record":
                    records.append(Record.decode(line.data).stored_as(line.file))
            except DamagedRecord as damage:
                faults.append(f"The line for row {row} in {line.file} {damage}.")
        return records, faults

    def failures(self) -> list[tuple[Failure, str]]:
        """Each with the id of its file. One that cannot be read only means that the row is run."""
        found = []
        for line in self._lines.read(self._row):
            if line.kind == "failure":
                with suppress(ValueError, RecursionError):
                    found.append((Failure.model_validate(json.loads(line.data)), line.file))
        return found

    def save_failure(self, failure: Failure) -> str:
        """Returns the id of the file. A row that fails again in the same way adds no line."""
        same = next((file for each, file in self.failures() if each == failure), None)
        if same is not None:
            return same
        data = json.dumps(failure.model_dump(mode="json"), ensure_ascii=False)
        return self._lines.append(self._row, Line("failure", data.encode(errors="replace")))

    def _tool_lists(self, key: str) -> list[Record]:
        return [record for record in self._records(_EVERY_ROW)[0] if record.key == key]


@dataclass(frozen=True)
class RowRecorder(Recorder):
    """Also keeps track of the requests that have no reply."""

    shelf: RowShelf
    _open: dict[int, Record] = field(default_factory=dict)

    @property
    def unanswered(self) -> tuple[str, ...]:
        asked = (each for each in self._open.values() if each.kind != "tools")
        return tuple(sorted(digest([each.key, each.named and each.model]) for each in asked))

    def replay(self, topic: str, wanted: Record) -> Record | None:
        self._open[id(wanted)] = wanted
        if record := super().replay(topic, wanted):
            del self._open[id(wanted)]
        return record

    def save(self, topic: str, wanted: Record, content: object) -> Record | None:
        self._open.pop(id(wanted), None)
        return super().save(topic, wanted, content)

    def replay_failure(self) -> Failure | None:
        """How the row ended before, when one of the same requests got no reply."""
        for failure, file in reversed(self.shelf.failures()):
            if {*failure.unanswered} & {*self.unanswered}:
                self.log.used.add(file)
                return failure
        return None

    def save_failure(self, error: str, usage: Usage) -> None:
        failure = Failure(unanswered=self.unanswered, error=error, usage=usage)
        with suppress(OSError):  # The row then counts as one that is missing.
            self.log.used.add(self.shelf.save_failure(failure))


def _may_be_in(topic: str, record: Record) -> bool:
    """Tells a team's members apart. A later step needs no such check: it names the one before."""
    agent = record.match.get("agent")
    if "task" not in record.match or not isinstance(agent, dict):
        return True
    return topic_of(str(agent.get("name")), record.match["task"]) == topic
