"""Puts code in the place of the cell that asked for it, as `%load` does."""

from collections.abc import Sequence
from typing import Any

from paladin_nb.runtime.coding import PYTHON_MAGICS
from paladin_nb.runtime.export import comment

# The cell magics in whose body # begins a comment.
_TAKE_COMMENTS = (*PYTHON_MAGICS, "%%bash", "%%sh", "%%python", "%%python3", "%%R")


def code_lines(source: str) -> list[str]:
    """Those that are neither comments nor blank."""
    return [line for line in source.splitlines() if not _is_comment(line)]


def is_only_magic(source: str) -> bool:
    """Whether a cell holds a magic that gives code, and else only comments and blank lines."""
    code = [line.split() for line in code_lines(source)]
    if len(code) == 1 and code[0][0].removeprefix("%") == "paladin":
        return code[0][1:2] in (["fix"], ["export"])
    return bool(code) and code[0][0] == "%%paladin"


def replace_cell(shell: Any, source: str, code: str, remarks: Sequence[str] = ()) -> str:
    """Asks the front end to replace the running cell, or says why not.

    No cell is ever added, since each Run All would add another.
    """
    if not is_only_magic(source):
        return "This cell holds other code, so it is left as it is. Copy the code from above."
    magic, _, body = code.partition("\n") if code.startswith("%%") else ("", "", code)
    if magic and magic.split()[0] not in _TAKE_COMMENTS:
        return "That code has no place for a comment, so this cell is left. Copy it from above."
    # In a cell magic's text, a line that begins with # is a heading.
    is_text = source.lstrip().startswith("%%")
    request = [
        line if _is_comment(line) and not is_text else comment(line) or "#"
        for line in source.strip().splitlines()
    ]
    # A cell magic must stay on the first line.
    lines = [*filter(None, [magic]), *request, *map(comment, remarks), "", body]
    shell.set_next_input("\n".join(lines), replace=True)
    return ""


def _is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")
