"""The records that saved notebooks refer to."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from paladin_nb.adapters.records.shelf import FolderShelf
from paladin_nb.core.errors import ConfigurationError


def unused_records(shelf: FolderShelf, folders: Iterable[Path], used: set[str]) -> list[str]:
    """The ids that are not `used`, nor in the outputs of a notebook in or under `folders`."""
    notebooks = {notebook for folder in folders for notebook in _notebooks(folder)}
    needed = used.union(*map(_ids_in, notebooks))
    # No output shows a tool list, so one is needed whenever a reply beside it is.
    for topic in {id.partition("/")[0] for id in needed}.intersection(shelf.topics()):
        needed.update(record.id for record in shelf.find(topic)[0] if record.kind == "tools")
    return [id for id in shelf.ids() if id not in needed]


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
