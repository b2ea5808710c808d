"""Facts about code: a function's or a class's source.

They hold no file name, since a cell's has the kernel's process id or its execution count.
"""

import ast
import inspect
import linecache
import sys
import textwrap
from contextlib import suppress
from enum import Enum, EnumType
from pathlib import Path
from typing import Any

from paladin_nb.adapters.noise import without_addresses
from paladin_nb.adapters.variables import exact

PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def is_code(value: Any) -> bool:
    with suppress(Exception):  # A proxy may raise when it is asked for its class.
        return inspect.isroutine(value) or inspect.isclass(value)
    return False


def code_facts(code: Any, *, samples: bool) -> dict[str, Any]:
    """Its "source", or an "outline" if that is lost, or is a library's and not the user's."""
    facts = {"kind": "class" if inspect.isclass(code) else "function"}
    code = code if inspect.isclass(code) else inspect.unwrap(code)
    if library := library_of(getattr(code, "__module__", None)):
        return {**facts, "library": library, "outline": _outline(code, samples, is_own=False)}
    with suppress(OSError, TypeError, SyntaxError):
        source = _class_source(code) if inspect.isclass(code) else inspect.getsource(code)
        return {**facts, "source": textwrap.dedent(source).rstrip()}
    return {**facts, "outline": _outline(code, samples, is_own=True)}


def library_of(module: str | None) -> str:
    """The installed package that has this module, or nothing if the module is the user's."""
    package = (module or "").partition(".")[0]
    parts = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    is_installed = package in sys.stdlib_module_names or any(f in parts for f in PACKAGE_FOLDERS)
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
