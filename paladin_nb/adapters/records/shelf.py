"""Records on disk: a folder for each agent and task, and in it a file for each record.

A lookup lists one small folder, however many there are. A file is never changed, and its name
comes from its content, so writers need no lock and branches merge without conflict.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

from paladin_nb.adapters.records.record import DamagedRecord, Record, digest

MAX_RECORD_MEGABYTES = 100
_TOPIC = re.compile(r"[a-z0-9_-]*--[0-9a-f]{8}")
_FILE = re.compile(r"[0-9a-f]{16}\.[0-9a-f]{8}\.jsonl?")


class Shelf(Protocol):
    """Where records are kept. A topic groups those of one agent and task."""

    def find(self, topic: str, key: str = "") -> tuple[list[Record], list[str]]:
        """The records with this key, or all of them, and a sentence for each unusable one."""

    def save(self, topic: str, record: Record, replaces: Sequence[Record] = ()) -> Record:
        """The record with its id set. Raises `OSError`."""

    def topics(self) -> list[str]: ...


def topic_of(agent: str, task: Any) -> str:
    """A folder name that a person can recognise, and that any file system accepts."""
    words = _slug(task, 32) if isinstance(task, str) else ""
    return "--".join([_slug(agent, 20), *filter(None, [words]), digest([agent, task])[:8]])


def _slug(text: str, length: int) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9_]+", plain))[:length].strip("-")


class FolderShelf:
    """Implements `Shelf`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, topic: str, key: str = "") -> tuple[list[Record], list[str]]:
        records, faults = [], []
        for name in _names(self.root / topic):
            if name.startswith(key) and name.endswith(".json") and _FILE.fullmatch(name):
                try:
                    records.append(_read(self.root / topic / name).stored_as(f"{topic}/{name}"))
                except FileNotFoundError:
                    pass  # Another kernel has just replaced it.
                except DamagedRecord as damage:
                    faults.append(f"The record {self.root.name}/{topic}/{name} {damage}.")
        return records, faults

    def save(self, topic: str, record: Record, replaces: Sequence[Record] = ()) -> Record:
        data, folder = record.encode(), self.root / topic
        name = f"{record.key}.{digest(data.decode())[:8]}.json"
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f".{uuid4().hex}.tmp"
        try:
            partial.write_bytes(data)
            partial.replace(folder / name)
        finally:
            partial.unlink(missing_ok=True)
        for old in replaces:
            (self.root / old.id).unlink(missing_ok=True)
        return record.stored_as(f"{topic}/{name}")

    def topics(self) -> list[str]:
        return [name for name in _names(self.root) if _TOPIC.fullmatch(name)]

    def ids(self) -> Iterator[str]:
        """Every file of ours. Anything else in the folder is someone else's."""
        for topic in self.topics():
            yield from (f"{topic}/{n}" for n in _names(self.root / topic) if _FILE.fullmatch(n))

    def delete(self, id: str) -> None:
        path = self.root / id
        path.unlink(missing_ok=True)
        if not _names(path.parent):
            path.parent.rmdir()


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (names are far cheaper than paths)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _read(path: Path) -> Record:
    try:
        if not path.is_file() and path.exists():
            raise DamagedRecord("is not a file. Delete it")
        if path.stat().st_size > MAX_RECORD_MEGABYTES * 2**20:
            raise DamagedRecord(f"is over {MAX_RECORD_MEGABYTES} MB. Delete it")
        return Record.decode(path.read_bytes())
    except PermissionError:
        raise DamagedRecord("may not be read. Check its permissions") from None
