"""The records that saved notebooks refer to."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from paladin_nb.core.errors import ConfigurationError


def referred_to(folder: Path) -> set[str]:
    """The record ids in the outputs of every notebook in `folder` and its visible subfolders."""
    return {id for notebook in _notebooks(folder) for id in _ids_in(notebook)}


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
