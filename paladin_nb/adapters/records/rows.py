"""The records of a map on disk: JSON-lines files that only ever grow. docs/map.md has the format.

Each writer starts files of its own, so there is no lock and branches merge without conflict.

A map's folder is named after its agent and its prompt template. A file is named `<16 random hex
digits>.<8 hex digits for the part>.jsonl`, and `row` comes first in each line.
"""

import errno
import json
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO, Literal, NamedTuple, Protocol
from uuid import uuid4

from paladin_nb.adapters.records.folder import RecordFolder, topic_of
from paladin_nb.adapters.records.record import DamagedRecord, Record, bytes_digest
from paladin_nb.core.llm import Usage
from paladin_nb.core.messages import Frozen

# A server's tool list is the same for every row, and far longer than most replies.
EVERY_ROW = ""
# In place of a row's key, for the records of when a map with `fresh` began and ended.
FRESH = "fresh"
# Git hosts warn at 50 MB.
_MAX_FILE_BYTES = 20 * 2**20
_START = re.compile(rb'(?:\xef\xbb\xbf)?\{\s*"row":\s*"(\w*)",\s*"(record|failure)":')


def row_key(prompt: str) -> str:
    """Rows with equal prompts have one key, and so one answer."""
    return bytes_digest(prompt.replace("\r\n", "\n").encode(errors="backslashreplace"))


class Line(NamedTuple):
    """`data` is the JSON of a "record" or a "failure", and `file` the id of the file it is in."""

    kind: str
    data: bytes
    file: str = ""


class Lines(Protocol):
    """Lines by the key of their row."""

    def read(self, row: str) -> list[Line]: ...

    def append(self, row: str, line: Line) -> str:
        """Returns the id of the file. Raises `OSError`."""


class RowFiles:
    """Implements `Lines`. Only the places of the lines are kept in memory."""

    def __init__(self, folder: RecordFolder, topic: str) -> None:
        self._folder, self._root, self._topic = folder, folder.root, topic
        self._places: defaultdict[str, list[tuple[str, str, int, int]]] = defaultdict(list)
        self._reader: tuple[str, BinaryIO] | None = None
        self._writer: tuple[str, BinaryIO] | None = None
        self._name, self._parts = uuid4().hex[:16], 0

    def load(self) -> list[str]:
        """Finds the lines that are there, and returns a sentence for each damaged file."""
        names = self._folder.names(self._topic)
        ids = [f"{self._topic}/{name}" for name in names if name.endswith(".jsonl")]
        return [f"{self._root.name}/{id} {fault}" for id in ids for fault in self._load(id)]

    def _load(self, id: str) -> Iterator[str]:
        offset, damaged = 0, []
        try:
            with self._folder.open(id) as file:
                for number, line in enumerate(file, 1):
                    if line.strip() and not _is_torn(line) and not self._index(id, offset, line):
                        damaged.append(number)
                    offset += len(line)
        except OSError as error:
            yield f"cannot be read: {error.strerror}."
        if damaged:
            yield f"has lines that are not records, first line {damaged[0]}. Delete those lines."

    def _index(self, id: str, offset: int, line: bytes) -> bool:
        """Notes where a line's data is. False if it is not a line of ours."""
        start, whole = _START.match(line), line.rstrip()
        if start is None or not whole.endswith(b"}}"):
            return False
        kind = "record" if start[2] == b"record" else "failure"
        size = len(whole) - start.end() - 1
        self._places[start[1].decode()].append((id, kind, offset + start.end(), size))
        return True

    def read(self, row: str) -> list[Line]:
        lines = []
        for id, kind, offset, size in self._places.get(row, ()):
            try:
                file = self._open(id)
            except FileNotFoundError:
                continue  # Another kernel has pruned it.
            file.seek(offset)
            lines.append(Line(kind, file.read(size), id))
        return lines

    def _open(self, id: str) -> BinaryIO:
        if self._reader is None or self._reader[0] != id:
            before, self._reader = self._reader, (id, self._folder.open(id))
            if before:
                before[1].close()
        return self._reader[1]

    def append(self, row: str, line: Line) -> str:
        text = b'{"row": "%s", "%s": %s}\n' % (row.encode(), line.kind.encode(), line.data.strip())
        id, file = self._file_with_room(len(text))
        offset = file.tell()
        # Unbuffered, so the line is the system's to keep even if this process is killed next.
        if file.write(text) != len(text):
            file.truncate(file.seek(offset))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._index(id, offset, text)
        return id

    def _file_with_room(self, size: int) -> tuple[str, BinaryIO]:
        if self._writer is None or self._writer[1].tell() + size > _MAX_FILE_BYTES:
            id = f"{self._topic}/{self._name}.{self._parts:08x}.jsonl"
            (self._root / self._topic).mkdir(parents=True, exist_ok=True)
            before, self._writer = self._writer, (id, (self._root / id).open("xb", buffering=0))
            self._parts += 1
            if before:
                before[1].close()
        return self._writer

    def close(self) -> None:
        for _, file in filter(None, (self._reader, self._writer)):
            file.close()
        self._reader = self._writer = None


def lines_for(file: BinaryIO, rows: Container[str]) -> bytes:
    """What these rows need of a file."""
    starts = ((line, _START.match(line)) for line in file)
    keys = ((line, start[1].decode()) for line, start in starts if start)
    return b"".join(line for line, key in keys if key in rows or key in (EVERY_ROW, FRESH))


def _is_torn(line: bytes) -> bool:
    """A kill may leave a file's last line unfinished, which costs that row alone."""
    try:
        if not line.endswith(b"\n"):
            json.loads(line)
    except (ValueError, RecursionError):
        return True
    return False


class CarriedLines:
    """Implements `Lines` where there is no disk. `added` is for whoever has one."""

    def __init__(self, known: dict[str, list[Line]]) -> None:
        self._known = known
        self.added: list[tuple[str, Line]] = []

    def read(self, row: str) -> list[Line]:
        return self._known.get(row, [])

    def append(self, row: str, line: Line) -> str:
        self._known[row] = [*self.read(row), line]
        self.added.append((row, line))
        return ""


class Failure(Frozen):
    """How a row ended when the requests in `unanswered` got no reply."""

    format: Literal[1, 2] = 2
    unanswered: tuple[str, ...]
    error: str
    usage: Usage


class RowStore:
    """Implements `RecordStore` for one row. No other row's reply is ever found, or replaced.

    With `since`, it has only the records from that time on.
    """

    indent: int | None = None

    def __init__(self, lines: Lines, row: str, since: datetime | None = None) -> None:
        self._lines, self._row, self._since = lines, row, since
        self._read: dict[str, tuple[list[Record], list[str]]] = {}

    def find(
        self, topic: str, key: str = "", skip: Container[str] = ()
    ) -> tuple[list[Record], list[str]]:
        records, faults = self._records(self._row)
        if not key:
            return [r for r in records if r.name not in skip and _may_be_in(topic, r)], faults
        found = [record for record in records if record.key == key]
        return found or self._tool_lists(key), faults

    def id_of(self, topic: str, record: Record) -> str:
        return ""

    def save(self, topic: str, record: Record) -> Record:
        row = EVERY_ROW if record.kind == "tools" else self._row
        self._read.pop(row, None)
        if row == EVERY_ROW:
            earlier = self._tool_lists(record.key)
            newest = max(earlier, key=lambda each: each.recorded_at, default=None)
            if newest and newest.content == record.content:
                return newest
            del self._read[row]
        return record.stored_as(self._lines.append(row, Line("record", record.encode(indent=None))))

    def delete(self, id: str) -> bool:
        """A line stays, and loses to a newer one."""
        return False

    def topics(self) -> list[str]:
        return []

    def failure(self, unanswered: set[str]) -> tuple[Failure, str] | None:
        """How the row ended when one of these requests got no reply, and the id of that file."""
        same = (pair for pair in self._failures()[::-1] if unanswered & {*pair[0].unanswered})
        return next(same, None)

    def save_failure(self, failure: Failure) -> str:
        """Gives the id of the file. A row that fails again in the same way adds no line."""
        if known := [file for each, file in self._failures() if each == failure]:
            return known[0]
        data = json.dumps(failure.model_dump(mode="json"), ensure_ascii=False)
        with suppress(OSError):  # The row then counts as one that is missing.
            return self._lines.append(self._row, Line("failure", data.encode(errors="replace")))
        return ""

    def _failures(self) -> list[tuple[Failure, str]]:
        """Each with the id of its file. One that cannot be read only means that the row is run."""
        found = []
        for line in self._lines.read(self._row):
            if line.kind == "failure":
                with suppress(ValueError, RecursionError):
                    found.append((Failure.model_validate(json.loads(line.data)), line.file))
        return found

    def _records(self, row: str) -> tuple[list[Record], list[str]]:
        if row not in self._read:
            records, faults = self._read[row] = [], []
            for line in self._lines.read(row):
                try:
                    if line.kind == "record":
                        records.append(Record.decode(line.data).stored_as(line.file))
                except DamagedRecord as damage:
                    faults.append(f"The line for row {row} in {line.file} {damage}.")
            if self._since:
                records[:] = [each for each in records if each.recorded_at >= self._since]
        return self._read[row]

    def _tool_lists(self, key: str) -> list[Record]:
        return [record for record in self._records(EVERY_ROW)[0] if record.key == key]


def _may_be_in(topic: str, record: Record) -> bool:
    """Tells a team's members apart. A later step needs no such check: it names the one before."""
    agent = record.match.get("agent")
    if "task" not in record.match or not isinstance(agent, dict):
        return True
    return topic_of(str(agent.get("name")), record.match["task"]) == topic
