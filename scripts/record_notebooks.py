"""Runs the lessons and their solutions on the default model, and saves outputs and records anew.

The model is set through the environment, so the lessons name none and replay for everyone.
What the solutions gave is printed, since a lesson does not save it.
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
from paladin_nb.adapters.records.notebooks import ids_in_cell, unused_records
from scripts.course import COURSE, LESSONS, solutions

RECORDS = COURSE / "paladin_records"


def record(path: Path, replay: str | None) -> set[str]:
    """The records that were used. Nothing is saved unless every cell ran."""
    lesson = nbformat.read(path, as_version=4)
    extra = [cell for solution in solutions(lesson) for cell in solution]
    whole = nbformat.v4.new_notebook(metadata=lesson.metadata)
    whole.cells = [*lesson.cells, *extra]
    settings = {"MODEL": "local", "APPROVE": "auto", "REPLAY": replay or "auto"}
    env = os.environ | {f"PALADIN_{name}": value for name, value in settings.items()}
    # In a copy, since some solutions write files.
    with tempfile.TemporaryDirectory() as temporary:
        left_out = shutil.ignore_patterns(*([] if replay else [RECORDS.name]))
        copy = shutil.copytree(COURSE, Path(temporary, COURSE.name), ignore=left_out)
        client = NotebookClient(
            whole, record_timing=False, store_widget_state=False, coalesce_streams=True
        )
        client.execute(cwd=str(copy), env=env)
        shutil.copytree(copy / RECORDS.name, RECORDS, dirs_exist_ok=True)
    nbformat.write(lesson, path)
    for output in (output for cell in extra for output in cell.outputs):
        print(output.get("text") or output.get("data", {}).get("text/plain", ""), flush=True)
    return {id for cell in whole.cells for id in ids_in_cell(cell)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "lessons", nargs="*", type=Path, help="default: all, and unused records are then deleted"
    )
    parser.add_argument(
        "--replay",
        choices=("auto", "strict"),
        help="keep the records that still match; strict only redraws the outputs",
    )
    options = parser.parse_args()
    failed, used = [], set()
    for path in options.lessons or LESSONS:
        print(f"# {path.name}", flush=True)
        try:
            used |= record(path, options.replay)
        except CellExecutionError as error:
            print(error, file=sys.stderr, flush=True)
            failed.append(path.name)
    if failed:
        sys.exit(f"Left as they were: {', '.join(failed)}. No record was deleted.")
    if not options.lessons:
        folder = RecordFolder(RECORDS)
        for id in unused_records(folder, [], used):
            folder.delete(id)


if __name__ == "__main__":
    main()
