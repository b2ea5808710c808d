"""The records of a map on disk: JSON-lines files that only ever grow. docs/map.md has the format.

Each writer starts files of its own, so there is no lock and branches merge without conflict.
"""

import errno
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Protocol
from uuid import uuid4

from paladin_nb.adapters.records.folder import topic_of
from paladin_nb.adapters.records.record import DamagedRecord, Record, digest
from paladin_nb.adapters.records.replay import Recorder
from paladin_nb.core.llm import Usage
from paladin_nb.core.messages import Frozen

# A server's tool list is the same for every row, and far longer than most replies.
_EVERY_ROW = ""
# Git hosts warn at 50 MB.
_MAX_FILE_BYTES = 20 * 2**20
_FILE = re.compile(r"[0-9a-f]{16}\.[0-9a-f]{8}\.jsonl")
_START = re.compile(rb'(?:\xef\xbb\xbf)?\{\s*"row":\s*"([0-9a-f]*)",\s*"(record|failure)":')


def row_key(prompt: str) -> str:
    """Rows with equal prompts have one key, and so one answer."""
    text = prompt.replace("\r\n", "\n").encode(errors="backslashreplace")
    return hashlib.sha256(text).hexdigest()[:16]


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

    def __init__(self, root: Path, topic: str) -> None:
        self._root, self._topic = root, topic
        self._places: defaultdict[str, list[tuple[str, str, int, int]]] = defaultdict(list)
        self._reader: tuple[str, BinaryIO] | None = None
        self._writer: tuple[str, BinaryIO] | None = None
        self._name, self._parts = uuid4().hex[:16], 0

    def load(self) -> list[str]:
        """Finds the lines that are there, and returns a sentence for each damaged file."""
        paths = sorted((self._root / self._topic).glob("*.jsonl"))
        ids = [f"{self._topic}/{p.name}" for p in paths if _FILE.fullmatch(p.name) and p.is_file()]
        return [f"{self._root.name}/{id} {fault}" for id in ids for fault in self._load(id)]

    def _load(self, id: str) -> Iterator[str]:
        offset, damaged = 0, []
        try:
            with (self._root / id).open("rb") as file:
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
            before, self._reader = self._reader, (id, (self._root / id).open("rb"))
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


class RowStore:
    """Implements `RecordStore` for one row. No other row's reply is ever found, or replaced."""

    def __init__(self, lines: Lines, row: str) -> None:
        self.lines, self.row = lines, row

    def find(self, topic: str, key: str = "") -> tuple[list[Record], list[str]]:
        records, faults = self._records(self.row)
        if not key:
            return [record for record in records if _may_be_in(topic, record)], faults
        found = [record for record in records if record.key == key]
        return (found, []) if found else (self._tool_lists(key), faults)

    def save(self, topic: str, record: Record, replaces: Sequence[Record]) -> Record:
        row = self.row
        if record.kind == "tools":
            row, earlier = _EVERY_ROW, self._tool_lists(record.key)
            newest = max(earlier, key=lambda each: each.recorded_at, default=None)
            if newest and newest.content == record.content:
                return newest
        return record.stored_as(self.lines.append(row, Line("record", record.encode(indent=None))))

    def topics(self) -> list[str]:
        return []

    def _records(self, row: str) -> tuple[list[Record], list[str]]:
        records, faults = [], []
        for line in self.lines.read(row):
            try:
                if line.kind == "record":
                    records.append(Record.decode(line.data).stored_as(line.file))
            except DamagedRecord as damage:
                faults.append(f"The line for row {row} in {line.file} {damage}.")
        return records, faults

    def _tool_lists(self, key: str) -> list[Record]:
        return [record for record in self._records(_EVERY_ROW)[0] if record.key == key]


def _may_be_in(topic: str, record: Record) -> bool:
    """Tells a team's members apart. A later step needs no such check: it names the one before."""
    agent = record.match.get("agent")
    if "task" not in record.match or not isinstance(agent, dict):
        return True
    return topic_of(str(agent.get("name")), record.match["task"]) == topic


class Failure(Frozen):
    """How a row ended when the requests in `unanswered` got no reply."""

    format: Literal[1] = 1
    unanswered: tuple[str, ...]
    error: str
    usage: Usage


@dataclass(frozen=True)
class RowRecorder(Recorder):
    """The recorder of one row. It also records a failure, by the requests that got no reply."""

    store: RowStore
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
        for failure, file in reversed(self._failures()):
            if {*failure.unanswered} & {*self.unanswered}:
                self.log.used.add(file)
                return failure
        return None

    def save_failure(self, error: str, usage: Usage) -> None:
        """A row that fails again in the same way adds no line."""
        failure = Failure(unanswered=self.unanswered, error=error, usage=usage)
        data = json.dumps(failure.model_dump(mode="json"), ensure_ascii=False)
        with suppress(OSError):  # The row then counts as one that is missing.
            file = next((file for each, file in self._failures() if each == failure), None)
            if file is None:
                line = Line("failure", data.encode(errors="replace"))
                file = self.store.lines.append(self.store.row, line)
            self.log.used.add(file)

    def _failures(self) -> list[tuple[Failure, str]]:
        """Each with the id of its file. One that cannot be read only means that the row is run."""
        found = []
        for line in self.store.lines.read(self.store.row):
            if line.kind == "failure":
                with suppress(ValueError, RecursionError):
                    found.append((Failure.model_validate(json.loads(line.data)), line.file))
        return found
