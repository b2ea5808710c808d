"""An error's traceback as text that is the same in every kernel and on every machine.

It has the lines of the user's own code. A library's lines differ between versions, so only the
library is named.
"""

import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType

from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.variables import without_addresses

IsCell = Callable[[str], object]

_MOST_ERRORS = 6
_LONGEST_MESSAGE = 2000
_STANDARD_LIBRARY = str(Path(os.__file__).parent)
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
# They stand between a cell and its code, and are never the cause.
_RUNNERS = ("IPython", "ipykernel", "paladin_nb")
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_CELL_FILE = re.compile(
    r"""(?<![^\s"'(])[^\s"'(]{0,300}?ipykernel_\d{1,12}[/\\]\d{1,12}\.py"""
    r"|<ipython-input-\d{1,9}-[0-9a-f]{1,40}>"
)


def traceback_text(error: BaseException, is_cell: IsCell, *, values: bool) -> str:
    """The errors that led to this one come first. `is_cell` knows the file name of a cell.

    Without `values`, a message is left out unless all that it can hold is in the code.
    """
    errors = [*_chain(error, set())][-_MOST_ERRORS:]
    parts = ("\n".join(_lines(each, is_cell, values)) for each in errors)
    # pandas and others raise an error again as their own, which says nothing more.
    return portable("\n\nWhich led to:\n".join(dict.fromkeys(parts)))


def portable(text: str) -> str:
    """The text without colours, memory addresses, and the folders of this kernel and machine."""
    text = without_addresses(_COLOUR.sub("", text))
    if "ipykernel_" in text or "<ipython-input-" in text:
        text = _CELL_FILE.sub("<cell>", text)
    libraries = [*(path for path in sys.path if path.endswith(_PACKAGE_FOLDERS)), _STANDARD_LIBRARY]
    folders = dict.fromkeys(libraries, "<library>")
    with suppress(OSError, RuntimeError):  # There may be no home, or the folder may be deleted.
        folders |= {str(Path.home()): "~", str(Path.cwd()): "<folder>"}
    # A root such as "/" would match far more than itself.
    for folder in sorted((f for f in folders if len(f) > 3 and f in text), key=len, reverse=True):
        text = re.sub(rf"(?<![\w.-]){re.escape(folder)}(?![\w-])", folders[folder], text)
    return text


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is None or id(error) in seen or len(seen) > 10 * _MOST_ERRORS:
        return
    seen.add(id(error))
    context = None if error.__suppress_context__ else error.__context__
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for earlier in (error.__cause__ or context, *members):
        yield from _chain(earlier, seen)
    yield error


def _lines(error: BaseException, is_cell: IsCell, values: bool) -> Iterator[str]:
    places: dict[str, None] = {}  # Each once, however deep a recursion went.
    functions: dict[CodeType, None] = {}
    for frame, number in traceback.walk_tb(error.__traceback__):
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        line = linecache.getline(code.co_filename, number or 0).strip()
        if is_cell(code.co_filename):
            is_top = code.co_name == "<module>"
            places[f"In {'the cell' if is_top else code.co_name}: {line}"] = None
            functions |= {} if code.co_name.startswith("<") else {code: None}
        elif package in _RUNNERS or not line:
            continue
        elif _is_library(code.co_filename):
            places[f"In the library {package}"] = None
        else:
            places[f"In {Path(code.co_filename).name}, in {code.co_name}: {line}"] = None
    yield from places
    name = type(error).__name__
    if isinstance(error, SyntaxError) and is_cell(error.filename or ""):
        yield f"In line {error.lineno} of the cell: {(error.text or '').strip()}"
        yield f"{name}: {error.msg}"
    else:
        message = _message(error)
        is_shown = values or _is_from_code(error, message, "\n".join(places))
        yield f"{name}: {message}" if message and is_shown else name
    for code in functions:
        with suppress(OSError, SyntaxError):
            yield f"The function {code.co_name} is:\n{inspect.getsource(code).rstrip()}"


def _is_library(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) or any(name in file for name in _PACKAGE_FOLDERS)


def _message(error: BaseException) -> str:
    try:
        text = "\n".join(map(str, [error, *getattr(error, "__notes__", ())])).strip()
    except Exception:  # An error's own `__str__` may fail.
        return ""
    # Masked before it is cut, since a part of a secret is not known for one.
    text = mask(portable(text))
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]} […]"


def _is_from_code(error: BaseException, message: str, code: str) -> bool:
    if type(error) in (NameError, ModuleNotFoundError) and (name := getattr(error, "name", None)):
        return name in code
    # As for a `KeyError`, whose message is the key. A bare number could be in the code by chance.
    return any(f"{quote}{message.strip(chr(39))}{quote}" in code for quote in "'\"")
