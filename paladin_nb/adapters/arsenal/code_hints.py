"""What a model is told beside an error in its code: the line, and what it may have meant."""

import difflib
import re
import traceback
from typing import Any

from paladin_nb.adapters.variables import column_names, is_frame
from paladin_nb.core import prompts
from paladin_nb.core.tools import shorten

CODE_FILE = "<agent code>"


def hints_for(error: BaseException, code: str, namespace: dict[str, Any]) -> list[str]:
    return _failed_line(error, code) + _suggestion(error, code, namespace)


def columns_hinted(error: BaseException, code: str, namespace: dict[str, Any]) -> list[str]:
    """The columns that a hint is drawn from, for records."""
    frames = (namespace[name] for name in _frame_meant(error, code, namespace))
    return [str(column) for frame in frames for column in column_names(frame)]


def _failed_line(error: BaseException, code: str) -> list[str]:
    lines = code.split("\n")
    steps = traceback.walk_tb(error.__traceback__)
    numbers = [number for frame, number in steps if frame.f_code.co_filename == CODE_FILE]
    if len(lines) == 1 or not numbers or not 0 < numbers[0] <= len(lines):
        return []
    return [prompts.FAILED_LINE.format(number=numbers[0], line=lines[numbers[0] - 1].strip()[:200])]


def _suggestion(error: BaseException, code: str, namespace: dict[str, Any]) -> list[str]:
    """What the namespace suggests was meant."""
    public = [name for name in namespace if isinstance(name, str) and name[:1] != "_"]
    frames = {name: namespace[name] for name in public if is_frame(namespace[name])}
    if isinstance(error, FileNotFoundError) and frames:
        return [prompts.ALREADY_LOADED.format(variables=", ".join(f"`{n}`" for n in [*frames][:5]))]
    if isinstance(error, NameError) and error.name:
        nearest = difflib.get_close_matches(error.name, public, n=1, cutoff=0.75)
        guesses = nearest or ([*frames][:1] if error.name in ("df", "data") else [])
        return [prompts.NEAREST_VARIABLE.format(variable=name) for name in guesses]
    return [_column_hint(error, n, namespace[n]) for n in _frame_meant(error, code, namespace)]


def _frame_meant(error: BaseException, code: str, namespace: dict[str, Any]) -> list[str]:
    """If the error may be of a missing column, the first frame that the code names."""
    if not (isinstance(error, KeyError) or type(error).__name__ == "ColumnNotFoundError"):
        return []
    return [w for w in re.findall(r"\w+", code) if w[0] != "_" and is_frame(namespace.get(w))][:1]


def _column_hint(error: BaseException, variable: str, frame: Any) -> str:
    columns = {str(column).lower(): column for column in column_names(frame)}
    quoted = re.search(r"['\"]([^'\"\[\]]+)['\"]", str(error))
    wanted = (quoted[1] if quoted else str(error)).removeprefix("Column not found: ")
    nearest = difflib.get_close_matches(wanted.lower(), columns, n=1)
    if nearest and wanted not in columns.values():
        return prompts.NEAREST_COLUMN.format(variable=variable, column=columns[nearest[0]])
    return prompts.COLUMNS.format(variable=variable, columns=shorten(str([*columns.values()]), 500))
