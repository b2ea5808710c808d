"""The records of a map on disk: JSON-lines files that only ever grow. docs/map.md has the format.

Each writer starts files of its own, so there is no lock and branches merge without conflict.
"""

import errno
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol
from uuid import uuid4

# Git hosts warn at 50 MB.
MAX_FILE_BYTES = 20 * 2**20
_FILE = re.compile(r"[0-9a-f]{16}\.[0-9a-f]{8}\.jsonl")
_START = re.compile(rb'(?:\xef\xbb\xbf)?\{\s*"row":\s*"([0-9a-f]*)",\s*"(record|failure)":')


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
        if self._writer is None or self._writer[1].tell() + size > MAX_FILE_BYTES:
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
