"""Which files a folder, a pattern or a list of paths stands for, as things are now.

It is asked before every search, so paths are text here, which is several times as quick as `Path`.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from paladin_nb.adapters.documents.reading import MOST_MEGABYTES, is_document
from paladin_nb.core.errors import ConfigurationError

MOST_FILES = 50_000
MOST_GIGABYTES = 1
# Ours, or Python's. They count as hidden.
_NOT_THE_USERS = ("paladin_records", "__pycache__")


class Found(NamedTuple):
    """A file, and what changes when it is edited; or else, as a clause, why it is left out."""

    path: str
    size: int = 0
    times: tuple[int, int] = (0, 0)
    fault: str = ""


class _Entry(NamedTuple):
    """What one path or pattern names: all of a `folder`, one file in it, or the matches there."""

    folder: Path
    file: str = ""
    pattern: str = ""


class Places:
    """Bad input raises `ConfigurationError`. Files go by their paths from `root`."""

    def __init__(self, given: Any) -> None:
        is_one = isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable)
        self._entries = [*map(_entry, [given] if is_one else given)]
        if not self._entries:
            raise ConfigurationError("The list of documents is empty.")
        try:
            self.root = Path(os.path.commonpath([each.folder for each in self._entries]))
        except ValueError:
            raise ConfigurationError("The documents must all be on one drive.") from None

    def find(self) -> dict[str, Found]:
        """By name, in order. A file that a link also leads to is there once."""
        found: dict[str, Found] = {}
        start, real_path = len(os.path.join(self.root, "")), cache(os.path.realpath)
        for entry in self._entries:
            for path, fault in _paths(entry):
                # A file's name may be any bytes, which no model can be sent.
                name = path[start:].replace(os.sep, "/").encode(errors="backslashreplace").decode()
                if each := Found(path, fault=fault) if fault else _look(path, entry, real_path):
                    found[name or "."] = each
                if len(found) > MOST_FILES:
                    raise self._too_much(f"{MOST_FILES:,} files")
        sizes = (each.size for each in found.values() if is_document(each.path))
        if sum(size for size in sizes if size <= MOST_MEGABYTES * 2**20) > MOST_GIGABYTES * 2**30:
            raise self._too_much(f"{MOST_GIGABYTES} GB of documents")
        # The last of a path's names wins, so those that are no link's come last.
        by_path = {
            each.path: name
            for name, each in sorted(found.items(), key=lambda f: (f[1].path.endswith(f[0]), f[0]))
        }
        return {name: found[name] for name in sorted(by_path.values())}

    def _too_much(self, limit: str) -> ConfigurationError:
        return ConfigurationError(
            f"{self.root.name or self.root} has over {limit}, which is the limit. "
            'Name a smaller folder, or a pattern such as "reports/2024*.pdf".'
        )


def _entry(given: Any) -> _Entry:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise ConfigurationError(
            f"documents takes a folder, a pattern or a list of paths, not {given!r:.60}."
        )
    path = Path(os.path.abspath(Path(given).expanduser()))  # `resolve` would follow a link.
    if os.path.isdir(path):  # `Path` raises for a name that is too long.
        return _Entry(path)
    if os.path.lexists(path):
        return _Entry(path.parent, file=path.name)
    # The folders above what was typed are no part of the pattern, whatever is in their names.
    typed = Path(given).expanduser().parts
    plain = [*takewhile(lambda part: {*part}.isdisjoint("*?["), typed)]
    if len(plain) == len(typed):
        raise ConfigurationError(f"There is no file or folder named {os.fspath(given)!r:.200}.")
    if any(part == ".." or ("**" in part and part != "**") for part in typed[len(plain) :]):
        raise ConfigurationError(f"{given} is not a pattern. Write one as in reports/**/*.pdf.")
    return _Entry(Path(os.path.abspath(Path(*plain))), pattern="/".join(typed[len(plain) :]))


def _paths(entry: _Entry) -> Iterator[tuple[str, str]]:
    """Each path, and why it cannot be used if that is known. Hidden ones are passed over."""
    if entry.file:
        yield str(entry.folder / entry.file), "it is hidden" * _is_hidden([entry.file])
    elif not entry.pattern:
        yield from _walk(str(entry.folder))
    else:
        depth = len(entry.folder.parts)
        for path in entry.folder.glob(entry.pattern):
            if not _is_hidden(path.parts[depth:]):
                is_folder = path.is_dir() and not path.is_symlink()
                yield from _walk(str(path)) if is_folder else [(str(path), "")]


def _walk(folder: str) -> Iterator[tuple[str, str]]:
    """A link to a folder is given as a path, and not entered."""
    try:
        with os.scandir(folder) as entries:
            for each in entries:
                if not _is_hidden([each.name]):
                    is_folder = each.is_dir(follow_symlinks=False)
                    yield from _walk(each.path) if is_folder else [(each.path, "")]
    except OSError as error:
        yield folder, f"it cannot be opened ({error.strerror})"


def _look(path: str, entry: _Entry, real_path: Callable[[Any], str]) -> Found | None:
    """None for a link to a folder whose files are found without it."""
    parent, name = os.path.split(path)
    real, inside = f"{real_path(parent)}{os.sep}{name}", real_path(entry.folder).rstrip(os.sep)
    try:
        facts = os.lstat(path)
        if stat.S_ISLNK(facts.st_mode):
            real, facts = real_path(path), os.stat(path)
    except OSError as error:
        return Found(path, fault=f"it cannot be opened ({error.strerror})")
    if not f"{real}{os.sep}".startswith(f"{inside}{os.sep}"):
        return Found(path, fault="it is a link that leaves the folder")
    if _is_hidden(real[len(inside) :].split(os.sep)):
        return Found(path, fault="it is a link to something hidden")
    if stat.S_ISDIR(facts.st_mode):
        return Found(path, fault="it is a link to a folder") if entry.pattern else None
    # A copy that keeps a file's times still changes the second.
    return Found(real, facts.st_size, (facts.st_mtime_ns, facts.st_ctime_ns))


def _is_hidden(parts: Iterable[str]) -> bool:
    return any(part.startswith(".") or part in _NOT_THE_USERS for part in parts)
