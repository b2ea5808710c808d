"""Facts about code: a function's or a class's source, and an exception's traceback.

They hold no file name, since a cell's has the kernel's process id or its execution count.
"""

import ast
import inspect
import linecache
import sys
import textwrap
import traceback
from contextlib import suppress
from enum import Enum, EnumType
from itertools import groupby
from pathlib import Path
from typing import Any

from paladin_nb.adapters.variables import exact, without_addresses

_MAX_CHAINED = 4
_MAX_MESSAGE = 1000
_MAX_FRAMES = 20
_INSTALLED = {"site-packages", "dist-packages"}


def is_code(value: Any) -> bool:
    with suppress(Exception):  # A proxy may raise when it is asked for its class.
        return inspect.isroutine(value) or inspect.isclass(value)
    return False


def code_facts(code: Any, *, samples: bool) -> dict[str, Any]:
    """Its "source", or an "outline" if that is lost, or is a library's and not the user's."""
    facts = {"kind": "class" if inspect.isclass(code) else "function"}
    code = code if inspect.isclass(code) else inspect.unwrap(code)
    if library := _library(getattr(code, "__module__", None)):
        return {**facts, "library": library, "outline": _outline(code, samples, is_own=False)}
    with suppress(OSError, TypeError, SyntaxError):
        source = _class_source(code) if inspect.isclass(code) else inspect.getsource(code)
        return {**facts, "source": textwrap.dedent(source).rstrip()}
    return {**facts, "outline": _outline(code, samples, is_own=True)}


def _library(module: str | None) -> str:
    """The installed package that has this module, or nothing if the module is the user's."""
    package = (module or "").partition(".")[0]
    parts = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    is_installed = package in sys.stdlib_module_names or not _INSTALLED.isdisjoint(parts)
    return package if is_installed and package != "__main__" else ""


def _class_source(kind: type) -> str:
    """A class does not know the cell that defined it, but its methods do."""
    for member in vars(kind).values():
        function: Any = member.fget if isinstance(member, property) else member
        code = getattr(inspect.unwrap(function), "__code__", None) if is_code(function) else None
        if code is None or not code.co_qualname.startswith(f"{kind.__qualname__}."):
            continue
        lines = linecache.getlines(code.co_filename)
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
                start = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                if start <= code.co_firstlineno <= (node.end_lineno or 0):
                    return "".join(lines[start - 1 : node.end_lineno])
    if kind.__module__ == "__main__" and "IPython" in sys.modules:
        raise OSError("The cell is not known.")
    return inspect.getsource(kind)


def _outline(code: Any, samples: bool, *, is_own: bool) -> str:
    """The signature and the docstring's first paragraph, and for a user's class what it holds."""
    name, parameters = getattr(code, "__name__", ""), ""
    with suppress(ValueError, TypeError):
        signature = inspect.Signature() if isinstance(code, EnumType) else inspect.signature(code)
        bare = [each.replace(default=each.empty) for each in signature.parameters.values()]
        parameters = str(signature if samples else signature.replace(parameters=bare))
    doc = inspect.cleandoc(code.__doc__ or "").partition("\n\n")[0]
    # A dataclass writes its signature there, with the defaults.
    lines = [name + parameters, "" if doc.startswith(f"{name}(") and parameters else doc]
    if is_own and inspect.isclass(code):
        bases = ", ".join(base.__name__ for base in code.__bases__)
        lines[:0] = [f"class {name}({bases})".removesuffix("(object)")]
        for key, kind in inspect.get_annotations(code).items():
            lines.append(f"{key}: {inspect.formatannotation(kind)}")
        for key, item in vars(code).items():
            if key[0] != "_" and key != "model_config" and not inspect.isdatadescriptor(item):
                shown = exact(item.value if isinstance(item, Enum) else item, 200)
                lines.append(f"{key} = {shown!r}" if samples else key)
    return without_addresses("\n".join(filter(None, lines)))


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
        if (library := _library(module)) or code.co_filename.endswith((".pyx", ".pxi")):
            places += [f"  inside {library}"] * (library not in ("", "IPython"))
            continue
        where = "" if module in (None, "__main__") else f" of {module}"
        line = linecache.getline(code.co_filename, number or 0).strip()[:200]
        places.append(f"  in {code.co_name}{where}, line {number}: {line}".removesuffix(": "))
    lines = [line for line, _ in groupby(places)]
    half = _MAX_FRAMES // 2
    return lines if len(lines) <= _MAX_FRAMES else [*lines[:half], "  ...", *lines[-half:]]


def _message(error: BaseException, samples: bool) -> str:
    name = type(error).__name__
    if isinstance(error, SyntaxError):  # Its text has the file's name.
        source = f", in line {error.lineno}: {error.text.strip()}" if error.text else ""
        text = f"{name}: {error.msg}{source}"
    else:
        notes = map(str, getattr(error, "__notes__", ()))
        text = "\n".join([f"{name}: {error}".removesuffix(": "), *notes])
    own = str(exact(without_addresses(text), _MAX_MESSAGE)) if samples else name
    members = error.exceptions[:_MAX_CHAINED] if isinstance(error, BaseExceptionGroup) else ()
    return "\n".join([own, *(f"  - {_message(each, samples)}" for each in members)])
