"""`pal.documents`: files as passages to search, kept up with what is on disk."""

import os
import re
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from paladin_nb.adapters.documents.finding import Found, Places
from paladin_nb.adapters.documents.index import Index, passages_of
from paladin_nb.adapters.documents.reading import Unreadable, read_document
from paladin_nb.adapters.records.record import bytes_digest
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.citations import Passage
from paladin_nb.core.errors import ConfigurationError, counted, first_few

PathLike = str | os.PathLike[str]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,50}")
_MOST_NAMED = 50
# A file's times move in steps, so one that was written this lately may change and keep them.
_TICK_NS = 20_000_000


class _File(NamedTuple):
    """What was read of a file as it was `found`. `fault` is a clause on what was not."""

    found: Found | None
    passages: tuple[Passage, ...] = ()
    digest: str = ""
    fault: str = ""


class Contents:
    """A library at one moment. It never changes, so any thread may search it."""

    def __init__(self, files: dict[str, _File]) -> None:
        self.digests = {name: file.digest for name, file in files.items() if file.passages}
        self.passages = [passage for file in files.values() for passage in file.passages]
        self._index = Index((each.source.rpartition(".")[0], each.text) for each in self.passages)
        self._lock = threading.Lock()

    def search(self, query: str, limit: int) -> list[Passage]:
        with self._lock:
            found = self._index.search(query, min(limit, len(self.passages)))
        return [self.passages[position] for position in found]


class Documents:
    """A library of files. As a tool, it is called `search_` and then its `name`.

    Each use first looks for files that were edited, added or deleted.
    """

    def __init__(self, paths: PathLike | Iterable[PathLike], name: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise ConfigurationError("name takes up to 50 English letters, digits, _ and -.")
        self._places, self._lock = Places(paths), threading.Lock()
        self.name = name or _name_of(self._places.root)
        self._files: dict[str, _File] = {}
        self._contents = Contents({})
        self._told: set[tuple[str, str]] = set()
        if not self.contents().passages:
            why = unread_files(self.skipped) or "Hidden files are not read."
            raise ConfigurationError(mask(f"{paths!s:.200} has no document to read. {why}"))
        self._warn()

    def search(self, query: str, limit: int = 5) -> list[Passage]:
        """The passages that best match the query's words, the best first."""
        if not isinstance(query, str):
            raise ConfigurationError(f"The query must be text, not a {type(query).__name__}.")
        if not isinstance(limit, Integral) or isinstance(limit, bool) or limit < 1:
            raise ConfigurationError(f"limit must be a whole number of 1 or more, not {limit!r}.")
        found = self.contents().search(query, int(limit))
        self._warn()
        return found

    @property
    def frame(self) -> Any:
        """A pandas frame with a row for each passage: `source`, `page` and `text`."""
        import pandas

        frame = pandas.DataFrame(self.contents().passages, columns=Passage._fields)
        self._warn()
        return frame.astype({"page": "Int64"})

    @property
    def skipped(self) -> dict[str, str]:
        """Each file that was not read, or not all of it, and why, as of the latest use."""
        return {name: file.fault for name, file in self._files.items() if file.fault}

    def contents(self) -> Contents:
        """Reads what has changed. The index is then made anew, so it never depends on history."""
        with self._lock:
            files = {name: self._file(name, found) for name, found in self._places.find().items()}
            if {n: f.digest for n, f in files.items() if f.passages} != self._contents.digests:
                self._contents = Contents(files)
            self._files = files
            return self._contents

    def _file(self, name: str, found: Found) -> _File:
        known = self._files.get(name)
        return known if known and known.found == found else _read(name, found)

    def _warn(self) -> None:
        if new := {n: why for n, why in self.skipped.items() if (n, why) not in self._told}:
            self._told.update(new.items())
            # The caller's own file and line would differ in each kernel, and fail nbval.
            warnings.warn_explicit(mask(unread_files(new)), UserWarning, "pal.documents", 1)

    def __repr__(self) -> str:
        files, passages = len(self._contents.digests), len(self._contents.passages)
        skipped = f", {len(self.skipped):,} skipped" if self.skipped else ""
        sizes = f"{counted(files, 'file')}, {counted(passages, 'passage')}"
        return f"<Documents {self.name}: {sizes}{skipped}>"


def documents(paths: PathLike | Iterable[PathLike], *, name: str | None = None) -> Documents:
    """Reads a folder, a glob pattern or a list of paths, to search or to give an agent as a tool.

    A file that cannot be read is named in a warning. `name` takes the place of the folder's.
    """
    return Documents(paths, name)


def unread_files(faults: dict[str, str], most: int = _MOST_NAMED) -> str:
    """A sentence for each reason, which names up to `most` of its files."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, why in faults.items():
        groups[why].append(name)
    sentences = [f"{first_few(names, most)} ({why})" for why, names in [*groups.items()][:most]]
    more = f"; {len(groups) - most:,} other reasons" * (len(groups) > most)
    return f"Not read, or not all: {'; '.join(sentences)}{more}." if faults else ""


def _name_of(folder: Path) -> str:
    """The working folder's name differs between machines, and records match on a tool's name."""
    if Path.cwd().is_relative_to(folder):
        return "documents"
    return "_".join(_NAME.findall(folder.name))[:50] or "documents"


def _read(name: str, found: Found) -> _File:
    if found.fault:
        return _File(found, fault=found.fault)
    settled = found if abs(time.time_ns() - max(found.times)) > _TICK_NS else None
    try:
        document = read_document(Path(found.path))
    except Unreadable as error:
        return _File(settled, fault=str(error))
    passages = tuple(
        Passage(name, page, text)
        for page, whole in document.pages.items()
        for text in passages_of(whole)
    )
    return _File(settled, passages, bytes_digest(document.text.encode()), document.gap)
