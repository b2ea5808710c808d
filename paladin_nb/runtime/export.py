"""A run as plain Python, with no dependency on this package."""

import ast
import os
import textwrap
import warnings
from pathlib import Path

from paladin_nb.adapters.secrets import mask, mask_known
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import PYTHON_TOOL, STOPPED, shorten
from paladin_nb.core.trace import CallTrace, Trace
from paladin_nb.runtime.frontend import visible


def export(result: PaladinResult, to: str | os.PathLike[str] | None = None) -> str:
    """The code that worked, in order, with the question, the answer and its doubts as comments.

    With `to`, also writes it to a new `.py` or `.ipynb` file.
    """
    trace: Trace | None = getattr(result, "_trace", None)
    if trace is None or trace.root is None:
        raise ConfigurationError("Only the result of a whole run in this kernel can be exported.")
    blocks = [
        comment(f"Question: {trace.root.task.own_text}"),
        *filter(None, map(_block, trace.ended_calls)),
        comment("\nDoubt: ".join([f"Answer: {result.output.strip()}", *result.doubts])),
    ]
    source = "\n\n".join(blocks) + "\n"
    if to is not None:
        _write(Path(to).expanduser(), source, blocks)
    return source


def _block(ended: CallTrace) -> str:
    call, result = ended.call, ended.result
    if result is None:
        return ""
    if call.name != PYTHON_TOOL:
        told = f"The tool {call.name} was called with {call.arguments} and gave: {ended.sent}"
        return comment(shorten(told, 500)) if result.success else ""
    code = result.completed_code
    if result.success and result.displays and result.output == result.displays[-1].stand_in:
        code = _displaying(code)
    code = mask_known(code).strip("\n")
    if _needs_ipython(code):
        code = f"# This step runs only in a notebook or IPython.\n{code}"
    if code and not result.success:
        ending = "was stopped" if result.fault == STOPPED else "failed"
        code = f"# The part of an attempt that ran before it {ending}:\n{code}"
    if code and result.images and ".show()" not in code:
        # Each call had figures of its own, which the next block must not draw on.
        code += (
            "\nimport matplotlib.pyplot as plt\nplt.show()"
            if "plt." not in code
            else "\nplt.show()"
        )
    return code


def _displaying(code: str) -> str:
    """The code with its last value displayed, though other code follows it in the cell."""
    value = ast.get_source_segment(code, ast.parse(code).body[-1]) or ""
    before, _, after = code.rpartition(value)
    return f"from IPython.display import display\n{before}display({value}){after}"


def _needs_ipython(code: str) -> bool:
    """A magic has become a call of `get_ipython()`. A top-level `await` stays as it is."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return "get_ipython" in compile(code, "<export>", "exec").co_names
    except SyntaxError:
        return True


def comment(text: str) -> str:
    """The text as lines of comment, which no character in it can end."""
    text = mask(text)
    lines = [
        part for line in text.splitlines() for part in textwrap.wrap(visible(line), 98) or [""]
    ]
    # Python reads "coding:" in a comment near the top of a file as the file's encoding.
    safe = "\n".join(f"# {line}".rstrip() for line in lines)
    return safe.replace("coding:", "coding :").replace("coding=", "coding =")


def _write(path: Path, source: str, blocks: list[str]) -> None:
    if path.suffix not in (".py", ".ipynb"):
        raise ConfigurationError(f"Cannot export to {path.name}. Name a .py or an .ipynb file.")
    text = source if path.suffix == ".py" else _notebook(blocks)
    try:
        file = path.open("x", encoding="utf-8", errors="backslashreplace")
        try:
            with file:
                file.write(text)
        except BaseException:
            path.unlink()  # A part of it would pass for the whole, and stand in the next try's way.
            raise
    except FileExistsError:
        raise ConfigurationError(f"{path} exists. Delete it or choose another name.") from None
    except OSError as error:
        raise ConfigurationError(f"{path} cannot be written: {error.strerror}.") from None


def _notebook(blocks: list[str]) -> str:
    import nbformat

    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(block) for block in blocks]
    return str(
        nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}))
    )
