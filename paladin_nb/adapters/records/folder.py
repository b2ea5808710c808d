"""Records on disk, and which of them are no longer needed.

Each agent and task has a folder, so a lookup lists few files. A file is never changed, and its
name comes from its content, so writers need no lock and branches merge without conflict.
"""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

from paladin_nb.adapters.records.record import DamagedRecord, Record, digest
from paladin_nb.core.errors import ConfigurationError

_MAX_RECORD_MEGABYTES = 100
_TOPIC = re.compile(r"[a-z0-9_-]*--[0-9a-f]{8}")
_FILE = re.compile(r"[0-9a-f]{16}\.[0-9a-f]{8}\.jsonl?")


class RecordStore(Protocol):
    """Where records are kept. A topic groups those of one agent and task."""

    def find(self, topic: str, key: str = "") -> tuple[list[Record], list[str]]:
        """The records with this key, or all of them, and a sentence for each unusable one."""

    def save(self, topic: str, record: Record, replaces: Sequence[Record]) -> Record:
        """The record with its id set. Raises `OSError`."""

    def topics(self) -> list[str]: ...


class RecordFolder:
    """Implements `RecordStore`, with a file for each record."""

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

    def save(self, topic: str, record: Record, replaces: Sequence[Record]) -> Record:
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
        if path.stat().st_size > _MAX_RECORD_MEGABYTES * 2**20:
            raise DamagedRecord(f"is over {_MAX_RECORD_MEGABYTES} MB. Delete it")
        return Record.decode(path.read_bytes())
    except PermissionError:
        raise DamagedRecord("may not be read. Check its permissions") from None


def topic_of(agent: str, task: Any) -> str:
    """A folder name that a person can recognise, and that any file system accepts."""
    words = _slug(task, 32) if isinstance(task, str) else ""
    return "--".join([_slug(agent, 20), *filter(None, [words]), digest([agent, task])[:8]])


def _slug(text: str, length: int) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9_]+", plain))[:length].strip("-")


def unused_records(store: RecordFolder, folders: Iterable[Path], used: set[str]) -> list[str]:
    """The ids that are not `used`, nor in the outputs of a notebook in or under `folders`."""
    notebooks = {notebook for folder in folders for notebook in _notebooks(folder)}
    needed = used.union(*map(_ids_in, notebooks))
    # No output shows a tool list, so one is needed whenever a reply beside it is.
    for topic in {id.partition("/")[0] for id in needed}.intersection(store.topics()):
        needed.update(record.id for record in store.find(topic)[0] if record.kind == "tools")
    return [id for id in store.ids() if id not in needed]


def _notebooks(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if name.endswith(".ipynb"))


def _ids_in(notebook: Path) -> list[str]:
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        ours = [output.get("metadata", {}).get("paladin", {}) for output in outputs]
        return [id for metadata in ours for id in metadata.get("records", [])]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise ConfigurationError(
            f"{notebook} cannot be read as a notebook, so the records it needs are unknown. "
            "Nothing was deleted. Mend or move it first."
        ) from None
