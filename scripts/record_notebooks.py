"""Runs the shipped notebooks on a real model, and saves their outputs and records anew.

The model is set through the environment, so the notebooks name none and replay for everyone.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from paladin_nb.adapters.records.references import unused_records
from paladin_nb.adapters.records.shelf import FolderShelf

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
RECORDS = NOTEBOOKS / "paladin_records"
MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def execute(path: Path, records: Path, replay: str) -> None:
    """Saves the notebook only if every cell ran."""
    settings = {"MODEL": MODEL, "APPROVE": "auto", "REPLAY": replay, "RECORDS": str(records)}
    env = os.environ | {f"PALADIN_{name}": value for name, value in settings.items()}
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, record_timing=False, store_widget_state=False)
    client.execute(cwd=str(path.parent), env=env)
    nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of them")
    parser.add_argument(
        "--replay",
        choices=("auto", "strict"),
        help="keep the records that still match; strict only redraws the outputs",
    )
    options = parser.parse_args()
    for path in options.notebooks or sorted(NOTEBOOKS.glob("*.ipynb")):
        print(path.name, flush=True)
        with tempfile.TemporaryDirectory() as empty:
            execute(
                path.absolute(),
                RECORDS if options.replay else Path(empty),
                options.replay or "auto",
            )
            for topic in Path(empty).iterdir():
                shutil.copytree(topic, RECORDS / topic.name, dirs_exist_ok=True)
    shelf = FolderShelf(RECORDS)
    for id in unused_records(shelf, [NOTEBOOKS], set()):
        shelf.delete(id)


if __name__ == "__main__":
    main()
