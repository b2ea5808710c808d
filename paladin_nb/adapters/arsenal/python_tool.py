"""The `python` tool: a model's code, run in the user's namespace. It is not a sandbox.

Code with a top-level `await` runs as an async tool does. In a cell, that is off the main thread, so
the code cannot use the user's `sqlite3` connection. The output of its child processes is not
captured.
"""

import __future__

import ast
import asyncio
import builtins
import getpass
import importlib
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

from paladin_nb.adapters.arsenal.capture import (
    Capture,
    current_capture,
    describe_error,
    keeping_error,
    open_capture,
)
from paladin_nb.adapters.arsenal.changes import Watch
from paladin_nb.adapters.arsenal.code_hints import CODE_FILE, columns_hinted, hints_for
from paladin_nb.adapters.arsenal.code_log import CodeLog
from paladin_nb.adapters.arsenal.determinism import keeping_order
from paladin_nb.adapters.arsenal.elisions import note_elision, noting_elisions
from paladin_nb.adapters.arsenal.figures import (
    capturing_all,
    keeping_backend,
    showing_figures,
    take_figure,
)
from paladin_nb.adapters.arsenal.indirect_prints import capturing_descriptors, capturing_threads
from paladin_nb.adapters.arsenal.patches import shared, wrapping
from paladin_nb.adapters.arsenal.toolbox import Tool
from paladin_nb.adapters.variables import as_text, is_drawing, is_from, is_table
from paladin_nb.core import prompts
from paladin_nb.core.context import current
from paladin_nb.core.errors import RunHalted
from paladin_nb.core.scopes import Scope, lent, rebound, taking_turn
from paladin_nb.core.tools import (
    BUILT_IN,
    PYTHON_TOOL,
    Armament,
    ArmamentCall,
    ArmamentResult,
    ToolRunner,
)

ARMAMENT = Armament(
    name=PYTHON_TOOL,
    description=prompts.PYTHON,
    parameters={
        "type": "object",
        "properties": {"code": {"type": "string"}},
        "required": ["code"],
        "additionalProperties": False,
    },
    source=BUILT_IN,
)
# In the variables that a caller gave a run: those that its code has bound, as in `_own`.
_OWN = "__bound_by_agent__"
_LOG = "__run_by_agent__"


class CodeRunner:
    """Plain Python, for a script. In a notebook, a subclass adds what IPython adds to a cell."""

    def translate(self, code: str) -> str:
        """Python for code that is not valid Python as it stands."""
        return textwrap.dedent(code)

    def capturing_displays(self) -> AbstractContextManager[None]:
        """While it lasts, what a tool displays goes to that tool's capture."""
        return nullcontext()

    def display(self, value: Any, text: str) -> None:
        """Shows the code's last value, if it has a richer form than its `text`."""


class PythonTool:
    """Runs code in the user's namespace or the run's own, and remembers which names it bound."""

    def __init__(self, namespace: dict[str, Any], code_runner: CodeRunner) -> None:
        self._namespace, self._code_runner = namespace, code_runner
        self._own: dict[str, int] = {}
        self.log = CodeLog()

    def tool(self, runner: ToolRunner) -> Tool:
        async def run(call: ArmamentCall) -> ArmamentResult:
            with open_capture(call.call_id, is_code=True) as capture:
                code = self._prepare(_unfenced(call.arguments["code"]), capture)
                try:
                    async with taking_turn() as code.scope:
                        ended = await runner.on_caller(code.run)
                        return ended or await runner.on_loop(code.awaited)
                except (asyncio.CancelledError, RunHalted):
                    code.cut_off()
                    raise

        return Tool(ARMAMENT, run, approve=True, in_order=True)

    def has_bound(self, name: str, value: Any) -> bool:
        """Whether a model's code, not the user, gave the variable this value."""
        return self._own.get(name) == id(value)

    def _prepare(self, code: str, capture: Capture) -> "_Code":
        runner, given = self._code_runner, current().options.variables
        if given is None:
            return _Code(
                code, self._namespace, self._own, self.log, capture, runner, runner.translate
            )
        own, log = given.setdefault(_OWN, {}), given.setdefault(_LOG, CodeLog())
        # A magic would reach the notebook's variables.
        return _Code(code, given, own, log, capture, runner, textwrap.dedent)


@dataclass
class _Code:
    """One call's code. It runs a statement at a time, so that an export knows how far it got."""

    text: str
    namespace: dict[str, Any]
    # The id of the value that a model's code gave each name.
    own: dict[str, int]
    log: CodeLog
    capture: Capture
    runner: CodeRunner
    translate: Callable[[str], str]
    output: str | None = None
    error: str | None = None
    has_ended: bool = False
    scope: Scope | None = None

    def run(self) -> ArmamentResult | None:
        """None if the code has a top-level `await`, and so is still to be `awaited`."""
        with keeping_error(self._keep_error):
            self._module = self._parse()
            whole = _compile(self._module)  # This finds every syntax error.
            self._flags = whole.co_flags & __future__.annotations.compiler_flag
            if _awaits(whole):
                return None
        if not self.error:
            with self._lent(), self._as_a_cell(), capturing_descriptors(self.capture):
                for statement in self._module.body:
                    with self._statement(statement) as compiled:
                        self._value = eval(compiled, self.namespace)
                self._keep_value()
        return self._result()

    async def awaited(self) -> ArmamentResult:
        with self._lent(), self._as_a_cell():
            for statement in self._module.body:
                with self._statement(statement) as compiled:
                    value = eval(compiled, self.namespace)
                    self._value = await value if _awaits(compiled) else value
            self._keep_value()
        return self._result()

    def cut_off(self) -> None:
        """Marks the statement under way, which may catch what stops it, or may never end."""
        if not self.has_ended and self.capture.ran and self.capture.ran.statements:
            self.capture.ran.statements[-1].is_cut_off = True

    def _parse(self) -> ast.Module:
        self._python = self.text
        try:
            return ast.parse(self.text, CODE_FILE)
        except SyntaxError:
            translated = self.translate(self.text)
            if translated.strip() == self.text.strip("\n"):
                raise
        # IPython drops the blank lines at the top, and the hints count on them.
        blank = self.text.count("\n", 0, len(self.text) - len(self.text.lstrip()))
        self._python = "\n" * blank + translated.lstrip("\n")
        return ast.parse(self._python, CODE_FILE)

    def _lent(self) -> AbstractContextManager[None]:
        return lent(self.scope, (self.namespace, self.own, *self.log.tables))

    @contextmanager
    def _as_a_cell(self) -> Iterator[None]:
        before = {name: value for name, value in self.namespace.copy().items() if _is_public(name)}
        theirs = {name: value for name, value in before.items() if self.own.get(name) != id(value)}
        watch = Watch(theirs, before, self._module)
        self.capture.ran = self.log.begin_call(self._python, self.namespace)
        if "pyplot" in self.text:  # One statement may import it, show a figure and close that.
            with suppress(ImportError):
                importlib.import_module("matplotlib.pyplot")
        try:
            with (
                keeping_backend(),
                capturing_all(self.capture),
                capturing_threads(),
                self.runner.capturing_displays(),
                keeping_error(self._keep_error),
                _unattended(self.namespace),
            ):
                yield
        finally:
            self.capture.hints += self._note_rebinding(before, theirs)
            self.capture.changes += watch.changes()
            self.capture.facts["changed"] = watch.losses()

    @contextmanager
    def _statement(self, statement: ast.stmt) -> Iterator[CodeType]:
        tree: ast.Module | ast.Expression = ast.Module([statement], [])
        if isinstance(statement, ast.Expr):
            tree = ast.Expression(statement.value)
        # For each statement, since the one before may have imported the library.
        with (
            self.log.running(self.capture.ran, statement, self.namespace),
            showing_figures(),
            noting_elisions(),
            keeping_order(),
        ):
            yield _compile(tree, self._flags)

    @keeping_order()
    def _keep_value(self) -> None:
        """The last expression's value. Small models end on `x = ...`, so that is told as one."""
        match self._module.body:
            case [*_, ast.Assign(targets=[ast.Name(id=name)])]:
                self._tell(self.namespace.get(name), is_shown=False)
            case [*_, ast.Expr()]:
                self._tell(self._value, is_shown=not self.text.rstrip().endswith(";"))

    def _tell(self, value: Any, *, is_shown: bool) -> None:
        if value is None:
            return
        # For the frames inside it, such as those of a dict.
        with noting_elisions() if is_shown and not is_table(value) else nullcontext():
            text = "" if is_drawing(value) else as_text(value)
        if not (is_shown and note_elision(self.capture, value, text)):
            self.capture.note_shape(value, text)
        self.output = None if is_drawing(value) else text
        if is_shown and is_from(value, "matplotlib.figure", "Figure"):
            take_figure(self.capture, value)
        elif is_shown:
            self.runner.display(value, text)

    def _keep_error(self, raised: BaseException) -> None:
        self.error = describe_error(raised)
        self.capture.hints += hints_for(raised, self.text, self.namespace)
        self.capture.facts["columns"] = columns_hinted(raised, self.text, self.namespace)

    def _result(self) -> ArmamentResult:
        self.has_ended = True
        return self.capture.finish(self.output, self.error)

    def _note_rebinding(self, before: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
        after = self.namespace.copy()
        changed = rebound(before, after)
        self.own.update((name, id(after.get(name))) for name in changed)
        notes = []
        for note, is_left in [(prompts.REBOUND, True), (prompts.DELETED, False)]:
            if names := [f"`{n}`" for n in changed if n in theirs and (n in after) == is_left]:
                notes.append(note.format(names=", ".join(names)))
        return notes


def _unfenced(code: str) -> str:
    """If the code begins with a Markdown fence, what is in that and in others of its language."""
    if not code.lstrip().startswith(("```", "~~~")):
        return code
    from markdown_it import MarkdownIt

    blocks = [token for token in MarkdownIt().parse(code.strip()) if token.type == "fence"]
    # A fence may be closed on the last line of code.
    kept = [b.content.rstrip().removesuffix(b.markup) for b in blocks if b.info == blocks[0].info]
    return "\n".join(kept) if blocks else code


def _compile(tree: ast.Module | ast.Expression, flags: int = 0) -> CodeType:
    mode = "eval" if isinstance(tree, ast.Expression) else "exec"
    compiled: CodeType = compile(tree, CODE_FILE, mode, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return compiled


def _awaits(compiled: CodeType) -> bool:
    return bool(compiled.co_flags & inspect.CO_COROUTINE)


def _is_public(name: Any) -> bool:
    return isinstance(name, str) and name[:1] != "_"


@contextmanager
def _unattended(namespace: dict[str, Any]) -> Iterator[None]:
    """Keeps the code from waiting for a keyboard, and from ending the kernel with `exit()`."""
    with ExitStack() as stack:
        stack.enter_context(wrapping(builtins, "input", _refusing))
        stack.enter_context(wrapping(getpass, "getpass", _refusing))
        for place in (namespace, vars(builtins)):
            for name in {"exit", "quit"} & place.keys():
                stack.enter_context(shared((id(place), name), partial(_exiting, place, name)))
        yield


@contextmanager
def _exiting(place: dict[str, Any], name: str) -> Iterator[None]:
    before, place[name] = place[name], sys.exit
    yield
    place[name] = before


def _refusing(ask: Callable[..., str]) -> Callable[..., str]:
    def guarded(*args: Any, **kwargs: Any) -> str:
        if current_capture():
            raise EOFError(prompts.NO_INPUT)
        return ask(*args, **kwargs)

    return guarded
