"""A run as plain Python, with no dependency on this package."""

import ast
import os
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from paladin_nb.adapters.arsenal.code_log import Statement
from paladin_nb.adapters.new_file import write_new
from paladin_nb.adapters.secrets import mask, mask_known
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import PYTHON_TOOL, shorten
from paladin_nb.core.trace import CallTrace, RunTrace, Trace
from paladin_nb.runtime.earlier_code import EarlierCode, variables
from paladin_nb.runtime.frontend import visible

_ENDINGS = {
    "MaxLoops": "The run reached its loop limit before it had an answer.",
    "Timeout": "The run reached its time limit before it had an answer.",
    "StopWord": "The run ended on the stop word {word!r}.",
    "Failed": "The run failed before it had an answer: {error}",
    "Interrupted": "The run was interrupted before it had an answer.",
}
_FUTURE = re.compile(r"^from __future__ import [\w, ]+$\n?", re.MULTILINE)


def export(result: PaladinResult, to: str | os.PathLike[str] | None = None) -> str:
    """The code that made a run's variables, in order, with the earlier runs' code that it needs.

    The question, the answer and its doubts are comments. With `to`, also writes it to a new `.py`
    or `.ipynb` file.
    """
    blocks = _futures_first([*filter(None, _Export(result).blocks())])
    source = "\n\n".join(blocks) + "\n"
    if to is not None:
        _write(Path(to).expanduser(), source, blocks)
    return source


def repeat_warning(result: PaladinResult) -> str:
    """For an export that stands beside the cells that it came from, if running both does harm."""
    if not (names := _Export(result).code.inputs_written()):
        return ""
    return (
        f"This code changes {_listed(names)}, as the cells that asked these questions do. Delete "
        "those cells and run the notebook from the top, or each change is made twice."
    )


class _Export:
    def __init__(self, result: PaladinResult) -> None:
        trace: Trace | None = getattr(result, "_trace", None)
        if trace is None or trace.root is None:
            raise ConfigurationError(
                "Only the result of a whole run in this kernel can be exported."
            )
        self._result, self._root, self._scope = result, trace.root, trace.scope
        # Code that began a run begins it again, so that run's own calls must not be repeated.
        coded = (each for each in trace.ended_calls if each.call.name == PYTHON_TOOL)
        inside = {call for each in coded for run in each.runs for call in run.all_calls()}
        self._calls = [each for each in _one_by_one(trace.root) if each not in inside]
        ran = [each.result.ran for each in self._calls if each.result and each.result.ran]
        self.code = EarlierCode([each for each in ran if each.scope == self._scope])
        self._waiting = [*self.code.needed]
        self._aside = self.code.set_aside()

    def blocks(self) -> Iterator[str]:
        for names, gap in self.code.gaps():
            if names:
                yield comment(f"Warning: {gap.format(_listed(names))}, so results may differ.")
        if self._aside:
            yield comment(
                f"The earlier code has its own {_listed(self._aside)}. Yours is put back."
            )
            yield "\n".join(f"_your_{name} = {name}" for name in self._aside)
        question = comment(f"Question: {self._root.task.own_text}")
        yield from self._earlier(self.code.start)
        yield question
        for call in self._calls:
            # Runs at the same time may use each other's variables.
            ran = call.result and call.result.ran
            if ran and ran.statements and (between := [*self._earlier(ran.statements[0].number)]):
                yield from [*between, question]
            yield self._block(call)
        yield comment("\nDoubt: ".join([self._ending(), *self._result.doubts]))

    def _ending(self) -> str:
        result, said = self._result, self._result.output.strip()
        kind = "Interrupted" if self._root.cancelled else result.stop_reason.kind
        if kind not in _ENDINGS:
            return f"Answer: {said}"
        ending = _ENDINGS[kind].format(word=result.stop_reason.word, error=result.error)
        return f"{ending}\nWhat it had said by then: {said}" if said else ending

    def _earlier(self, before: int) -> Iterator[str]:
        """The needed statements that ran before this number, and are not yet given."""
        due = [each for each in self._waiting if each.number < before]
        del self._waiting[: len(due)]
        for _, group in groupby(due, lambda each: each.origin.run):
            statements = [*group]
            yield from self._put_back(statements[0].number)
            heading = comment(f"From an earlier question: {statements[0].origin.question}")
            yield f"{heading}\n{_as_step(self._lines(statements))}"
        yield from self._put_back(before)

    def _put_back(self, before: int) -> Iterator[str]:
        for name in [name for name, when in self._aside.items() if when < before]:
            del self._aside[name]
            yield f"{name} = _your_{name}\ndel _your_{name}"

    def _block(self, ended: CallTrace) -> str:
        call, result = ended.call, ended.result
        if result is None:
            return ""
        if call.name != PYTHON_TOOL:
            told = f"The tool {call.name} was called with {call.arguments} and gave: {ended.sent}"
            return comment(shorten(told, 500)) if result.success else ""
        if not (ran := result.ran):
            return ""
        if ran.scope != self._scope:
            return comment(f"A tool ran this on variables of its own:\n{ran.origin.code}")
        if result.success and self.code.unsure.keys().isdisjoint(ran.statements):
            is_shown = result.displays and result.output == result.displays[-1].stand_in
            code = _as_step(_displaying(ran.origin.code) if is_shown else ran.origin.code)
        else:
            code = _as_step(self._lines(ran.statements))
        if code and not result.success:
            ending = "was stopped" if ran.statements[-1].is_cut_off else "failed"
            code = f"# The part of an attempt that ran before it {ending}:\n{code}"
        if code and result.images and ".show()" not in code:
            # Each call had figures of its own, which the next block must not draw on.
            is_imported = re.search(r"^[^#\n]*plt\.", code, re.MULTILINE)
            code += (
                "\nplt.show()" if is_imported else "\nimport matplotlib.pyplot as plt\nplt.show()"
            )
        return code

    def _lines(self, statements: Iterable[Statement]) -> str:
        return "\n".join(filter(None, map(self._statement, statements)))

    def _statement(self, statement: Statement) -> str:
        node = self.code.node(statement)
        if statement.is_cut_off:
            names = variables(statement.binds | (statement.changes & statement.reads))
            return comment(
                "This was cut off and might never end, so it is not run. Variables that it was "
                f"changing may differ{f': {_listed(names)}' if names else ''}.\n"
                + textwrap.indent(ast.unparse(node), "    ")
            )
        if statement.error and not statement.writes:
            return ""
        remark = ""
        if statement.error:
            remark = "This failed part way, and may have had an effect. It stops at the same error."
            node = _guarded(node, statement.error, "pass")
        if unfinished := self.code.unsure.get(statement):
            cause = f"{_listed(unfinished)}, which code that was cut off left unfinished"
            remark = f"{remark}\nThis uses {cause}, so it may differ or fail.".lstrip()
            node = _guarded(node, "Exception", f"print({f'A step failed. It uses {cause}.'!r})")
        return f"{comment(remark)}\n{ast.unparse(node)}".lstrip()


def _one_by_one(run: RunTrace) -> Iterator[CallTrace]:
    """Runs that went on side by side had names of their own, so their code must not be mixed."""
    for call in run.calls():
        for inner in call.runs:
            yield from _one_by_one(inner)
        yield call
    # Of those that ran together, the names of one that did not finish gave way.
    is_flat = bool(run.chart and not run.chart.arrows)
    for child in sorted(run.children, key=lambda c: is_flat and run.states.get(c.node) == "done"):
        yield from _one_by_one(child)


def _guarded(node: ast.stmt, error: str, instead: str) -> ast.stmt:
    """As a tree, since indenting the text would change the strings in it."""
    handler = ast.ExceptHandler(ast.Name(error), None, ast.parse(instead).body)
    return ast.Try([node], [handler], [], [])


def _as_step(code: str) -> str:
    """Without secrets, and with what a reader must know before running it."""
    shown = mask_known(code)
    remarks = {
        "# This step runs only in a notebook or IPython.": _needs_ipython(code),
        "# A secret is hidden here. Give it before you run this step.": shown != code,
    }
    return "\n".join([*filter(remarks.get, remarks), shown.strip("\n")])


def _futures_first(blocks: list[str]) -> list[str]:
    """Python refuses an import from `__future__` after other code."""
    futures = dict.fromkeys(line.strip() for block in blocks for line in _FUTURE.findall(block))
    return [*futures, *(_FUTURE.sub("", block) for block in blocks)]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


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
    write_new(path, source if path.suffix == ".py" else _notebook(blocks))


def _notebook(blocks: list[str]) -> str:
    import nbformat

    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(block) for block in blocks]
    return str(
        nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}))
    )
