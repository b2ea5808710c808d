"""A traceback, or a cell's output, as text that is the same in every kernel and machine."""

import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from paladin_nb.adapters.noise import without_addresses, without_colours
from paladin_nb.adapters.sources import PACKAGE_FOLDERS, library_of
from paladin_nb.adapters.variables import exact, replace_folder
from paladin_nb.core.errors import with_type

IsCell = Callable[[str], object]

_MAX_CHAINED = 4
_MAX_MESSAGE = 1000
_MAX_FRAMES = 20
_STANDARD_LIBRARY = str(Path(os.__file__).parent)
_CELL_FILE = re.compile(
    r"""(?<![^\s"'(])[^\s"'(]{0,300}?ipykernel_\d{1,12}[/\\]\d{1,12}\.py"""
    r"|<ipython-input-\d{1,9}-[0-9a-f]{1,40}>"
)


def error_facts(error: BaseException, *, samples: bool) -> dict[str, Any]:
    """The "traceback" of an error, after those of its causes. A message may quote values."""
    chain = [error]
    while len(chain) < _MAX_CHAINED:
        last = chain[-1]
        cause = last.__cause__ or (None if last.__suppress_context__ else last.__context__)
        if cause is None or cause in chain:
            break
        chain.append(cause)
    parts = ["\n".join([*_frames(each), _message(each, samples)]) for each in reversed(chain)]
    return {"traceback": parts}


def _frames(error: BaseException) -> list[str]:
    """The user's own lines. A library's differ by version, so a run of them is only named."""
    places = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if (library := library_of(module)) or code.co_filename.endswith((".pyx", ".pxi")):
            places += [f"  inside {library}"] * (library not in ("", "IPython"))
            continue
        where = "" if module in (None, "__main__") else f" of {module}"
        line = linecache.getline(code.co_filename, number or 0).strip()[:200]
        # IPython 7.34 and early 8 have a name of their own for a cell's code.
        name = "<module>" if code.co_name.startswith("<cell line") else code.co_name
        places.append(f"  in {name}{where}, line {number}: {line}".removesuffix(": "))
    lines = [line for line, _ in groupby(places)]
    half = _MAX_FRAMES // 2
    return lines if len(lines) <= _MAX_FRAMES else [*lines[:half], "  ...", *lines[-half:]]


def _message(error: BaseException, samples: bool) -> str:
    name = type(error).__name__
    if isinstance(error, SyntaxError):  # Its text has the file's name.
        source = f", in line {error.lineno}: {error.text.strip()}" if error.text else ""
        # IPython 7 lets Python's private class for an unfinished statement through.
        name = name.replace("_IncompleteInputError", "SyntaxError")
        text = f"{name}: {error.msg}{source}"
    else:
        notes = map(str, getattr(error, "__notes__", ()))
        text = "\n".join([with_type(error), *notes])
    own = str(exact(without_addresses(text), _MAX_MESSAGE)) if samples else name
    members = error.exceptions[:_MAX_CHAINED] if isinstance(error, BaseExceptionGroup) else ()
    return "\n".join([own, *(f"  - {_message(each, samples)}" for each in members)])


def traceback_text(error: BaseException, is_cell: IsCell, *, values: bool) -> str:
    """Its causes, itself, and the functions of cells that it passed through.

    `is_cell` knows the file name of a cell. Without `values`, the message is left out unless the
    code holds all of it.
    """
    text = bare = _joined(error, values=False)
    with suppress(Exception):  # An error's own `__str__` may fail.
        if values or (isinstance(error, SyntaxError) and is_cell(error.filename or "")):
            text = _joined(error, values=True)
        elif _is_from_code(error, bare):
            text = f"{bare}: {error}"
    codes = dict.fromkeys(frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    for code in codes:
        if is_cell(code.co_filename) and not code.co_name.startswith("<"):
            with suppress(OSError, SyntaxError):
                text += f"\n\n{inspect.getsource(code).rstrip()}"
    return portable(text)


def portable(text: str) -> str:
    """The text without colours, memory addresses, and the folders of this kernel and machine."""
    text = without_addresses(without_colours(text))
    if "ipykernel_" in text or "<ipython-input-" in text:
        text = _CELL_FILE.sub("<cell>", text)
    libraries = [*(path for path in sys.path if path.endswith(PACKAGE_FOLDERS)), _STANDARD_LIBRARY]
    folders = dict.fromkeys(libraries, "<library>")
    with suppress(OSError, RuntimeError):  # There may be no home, or the folder may be deleted.
        folders |= {str(Path.home()): "~", str(Path.cwd()): "<folder>"}
    # A root such as "/" would match far more than itself.
    for folder in sorted((f for f in folders if len(f) > 3 and f in text), key=len, reverse=True):
        text = replace_folder(text, folder, folders[folder])
    return text


def _joined(error: BaseException, *, values: bool) -> str:
    return "\n\n".join(error_facts(error, samples=values)["traceback"])


def _is_from_code(error: BaseException, code: str) -> bool:
    if type(error) in (NameError, ModuleNotFoundError) and (name := getattr(error, "name", None)):
        return name in code
    # As for a `KeyError`, whose message is the key. A bare number could be in the code by chance.
    message = str(error).strip("'")
    return bool(message) and any(f"{quote}{message}{quote}" in code for quote in "'\"")
