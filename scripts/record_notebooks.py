"""Runs the shipped notebooks on a real model, and saves their outputs and records anew.

The model is set through the environment, so the notebooks name none and replay for everyone.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from paladin_nb.adapters.records.folder import RecordFolder
from paladin_nb.adapters.records.notebooks import unused_records

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
RECORDS = NOTEBOOKS / "paladin_records"
MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def execute(path: Path, records: Path, replay: str) -> None:
    """Saves the notebook only if every cell ran."""
    settings = {"MODEL": MODEL, "APPROVE": "auto", "REPLAY": replay, "RECORDS": str(records)}
    env = os.environ | {f"PALADIN_{name}": value for name, value in settings.items()}
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook, record_timing=False, store_widget_state=False, coalesce_streams=True
    )
    client.execute(cwd=str(path.parent), env=env)
    nbformat.write(notebook, path)


def record_anew(path: Path) -> None:
    """Adds to the shipped records only if every cell ran."""
    with tempfile.TemporaryDirectory() as empty:
        execute(path, Path(empty), "auto")
        for topic in Path(empty).iterdir():
            shutil.copytree(topic, RECORDS / topic.name, dirs_exist_ok=True)


def prune() -> None:
    folder = RecordFolder(RECORDS)
    for id in unused_records(folder, [NOTEBOOKS], set()):
        folder.delete(id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of them")
    parser.add_argument(
        "--replay",
        choices=("auto", "strict"),
        help="keep the records that still match; strict only redraws the outputs",
    )
    options = parser.parse_args()
    failed = []
    for path in options.notebooks or sorted(NOTEBOOKS.glob("*.ipynb")):
        print(path.name, flush=True)
        try:
            if options.replay:
                execute(path.absolute(), RECORDS, options.replay)
            else:
                record_anew(path.absolute())
        except CellExecutionError as error:
            print(error, file=sys.stderr, flush=True)
            failed.append(path.name)
    if failed:
        sys.exit(f"Left as they were: {', '.join(failed)}. No record was deleted.")
    prune()


if __name__ == "__main__":
    main()
