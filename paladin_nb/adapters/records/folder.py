"""Records on disk.

Each agent and task has a folder, so a lookup lists few files. A file is never changed, and its
name comes from its content, so branches merge without conflict and writers need no lock, which
matters on NFS.
"""

import errno
import io
import os
import re
import unicodedata
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any, BinaryIO, Protocol
from uuid import uuid4

from paladin_nb.adapters.records.record import DamagedRecord, Record, check_size, digest

TOPIC = re.compile(r"[a-z0-9_-]*--[0-9a-f]{8}")
FILE = re.compile(r"[0-9a-f]{16}\.[0-9a-f]{8}\.jsonl?")

# The files that a notebook's own cell holds, by topic and name.
Embedded = dict[str, dict[str, bytes]]
# The names of a topic's records, by their key.
_Listing = dict[str, list[str]]


class RecordStore(Protocol):
    """Where records are kept. A topic groups those of one agent and task."""

    # That of a record's JSON.
    indent: int | None

    def find(
        self, topic: str, key: str = "", skip: Container[str] = ()
    ) -> tuple[list[Record], list[str]]:
        """The records with this key, or all but those named in `skip`, and a sentence for each
        unusable one.
        """

    def id_of(self, topic: str, record: Record) -> str:
        """The id that the record will have once it is saved, if that is known."""

    def save(self, topic: str, record: Record) -> Record:
        """The record with its id set. Raises `OSError`."""

    def delete(self, id: str) -> bool:
        """Whether it is gone. Raises `OSError`."""

    def topics(self) -> list[str]: ...


class RecordFolder:
    """Implements `RecordStore`, with a file for each record. It reads `embedded` files too."""

    indent: int | None = 2

    def __init__(self, root: Path, embedded: Embedded | None = None) -> None:
        self.root, self._embedded = root, {} if embedded is None else embedded
        # With the time of the folder's last change. A loop may put thousands in one topic.
        self._listings: dict[str, tuple[int, _Listing]] = {}

    def find(
        self, topic: str, key: str = "", skip: Container[str] = ()
    ) -> tuple[list[Record], list[str]]:
        listing, records, faults = self._listing(topic), [], []
        names = listing.get(key, ()) if key else chain.from_iterable(listing.values())
        for name in filterfalse(skip.__contains__, names):
            try:
                records.append(self._read(topic, name).stored_as(f"{topic}/{name}"))
            except FileNotFoundError:
                pass  # Another kernel has just replaced it.
            except DamagedRecord as damage:
                faults.append(f"The record {self.root.name}/{topic}/{name} {damage}.")
        return records, faults

    def id_of(self, topic: str, record: Record) -> str:
        return f"{topic}/{record.name}"

    def save(self, topic: str, record: Record) -> Record:
        folder, listing = self.root / topic, self._listing(topic)
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f".{uuid4().hex}.tmp"
        try:
            partial.write_bytes(record.encode(self.indent))
            partial.replace(folder / record.name)
        finally:
            partial.unlink(missing_ok=True)
        listing.setdefault(record.key, []).append(record.name)
        self._listings[topic] = _changed_at(folder), listing
        return record.stored_as(self.id_of(topic, record))

    def delete(self, id: str) -> bool:
        topic, _, name = id.partition("/")
        self._embedded.get(topic, {}).pop(name, None)
        self._listings.pop(topic, None)
        (self.root / id).unlink(missing_ok=True)
        with suppress(OSError):  # It holds more.
            (self.root / topic).rmdir()
        return True

    def topics(self) -> list[str]:
        return [
            name for name in sorted({*_names(self.root), *self._embedded}) if TOPIC.fullmatch(name)
        ]

    def names(self, topic: str) -> list[str]:
        """Our files in a topic. Anything else there is someone else's."""
        names = {*_names(self.root / topic), *self._embedded.get(topic, ())}
        return sorted(filter(FILE.fullmatch, names))

    def ids(self) -> Iterator[str]:
        return (f"{topic}/{name}" for topic in self.topics() for name in self.names(topic))

    def has(self, id: str) -> bool:
        topic, _, name = id.partition("/")
        return name in self._embedded.get(topic, ()) or (self.root / id).exists()

    def open(self, id: str) -> BinaryIO:
        """Raises `OSError`."""
        topic, _, name = id.partition("/")
        path, embedded = self.root / id, self._embedded.get(topic, {})
        if path.is_file():
            return path.open("rb")
        if name in embedded:
            return io.BytesIO(embedded[name])
        path.stat()
        raise OSError(errno.EINVAL, "It is not a file")  # Opening a pipe would wait for ever.

    def _listing(self, topic: str) -> _Listing:
        changed_at, known = _changed_at(self.root / topic), self._listings.get(topic)
        if known is None or known[0] != changed_at:
            known = self._listings[topic] = changed_at, {}
            for name in self.names(topic):
                if name.endswith(".json"):
                    known[1].setdefault(name.partition(".")[0], []).append(name)
        return known[1]

    def _read(self, topic: str, name: str) -> Record:
        try:
            with self.open(f"{topic}/{name}") as file:
                check_size(file.seek(0, os.SEEK_END))
                file.seek(0)
                record = Record.decode(file.read())
        except FileNotFoundError:
            raise
        except OSError as error:
            fix = "Check its permissions" if isinstance(error, PermissionError) else "Delete it"
            raise DamagedRecord(f"cannot be read ({error.strerror})", fix) from None
        if record.name != name:
            raise DamagedRecord.edited()
        return record


def _changed_at(folder: Path) -> int:
    try:
        return folder.stat().st_mtime_ns
    except OSError:
        return 0


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (names are far cheaper than paths)
    except (FileNotFoundError, NotADirectoryError):
        return []


def topic_of(agent: str, task: Any, sample: int = 1) -> str:
    """A folder name that a person can recognise, and that any file system accepts."""
    words = _slug(task, 32) if isinstance(task, str) else ""
    mark = digest([agent, task] if sample == 1 else [agent, task, sample])[:8]
    return "--".join([_slug(agent, 20), *filter(None, [words]), mark])


def _slug(text: str, length: int) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9_]+", plain))[:length].strip("-")
