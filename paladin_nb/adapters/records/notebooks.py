"""Saved notebooks, and the records that their outputs name."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from paladin_nb.adapters.records.folder import RecordFolder
from paladin_nb.core.errors import ConfigurationError

# What reading JSON of another shape as a notebook raises.
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


def ids_in_cell(cell: Any) -> list[str]:
    ours = (output.get("metadata", {}).get("paladin", {}) for output in cell.get("outputs", []))
    return [id for metadata in ours for id in metadata.get("records", [])]


def ids_in(notebook: Path) -> set[str] | None:
    """None if the file cannot be read as a notebook."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        return {id for cell in cells for id in ids_in_cell(cell)}
    except _UNREADABLE:
        return None


def unused_records(store: RecordFolder, folders: Iterable[Path], used: set[str]) -> list[str]:
    """The ids that are not `used`, nor in the outputs of a notebook in or under `folders`."""
    needed = {*used}
    for notebook in {notebook for folder in folders for notebook in _notebooks(folder)}:
        if (named := ids_in(notebook)) is None:
            raise ConfigurationError(
                f"{notebook} cannot be read as a notebook, so the records it needs are unknown. "
                "Nothing was deleted. Mend or move it first."
            )
        needed |= named
    # An output that was saved with version 1 names no tool list, which goes with its replies.
    for topic in {id.partition("/")[0] for id in needed}.intersection(store.topics()):
        needed.update(record.id for record in store.find(topic)[0] if record.kind == "tools")
    return [id for id in store.ids() if id not in needed]


def _notebooks(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if name.endswith(".ipynb"))
