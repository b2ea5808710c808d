"""The `python` tool: a model's code, run in the user's namespace. It is not a sandbox."""

import ast
import builtins
import difflib
import getpass
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from paladin_nb.adapters.arsenal.capture import (
    Capture,
    capturing_all,
    current_capture,
    describe_error,
    open_capture,
)
from paladin_nb.adapters.arsenal.toolbox import Tool
from paladin_nb.adapters.variables import abridgement, as_text, column_names, is_drawing, is_frame
from paladin_nb.core import prompts
from paladin_nb.core.errors import RunHalted
from paladin_nb.core.tools import (
    BUILT_IN,
    PYTHON_TOOL,
    Armament,
    ArmamentCall,
    ArmamentResult,
    ToolRunner,
    shorten,
)

_CODE_FILE = "<agent code>"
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
_ABSENT = object()


class PythonTool:
    """Runs code in one namespace, and remembers which variables it bound itself."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._own: dict[str, int] = {}

    def tool(self, runner: ToolRunner) -> Tool:
        async def run(call: ArmamentCall) -> ArmamentResult:
            with open_capture(call.call_id) as capture:
                return await runner.on_caller(partial(self._run, call.arguments["code"], capture))

        return Tool(ARMAMENT, run, approve=True, in_order=True)

    def has_bound(self, name: str) -> bool:
        """Whether a model's code, not the user, gave the variable its present value."""
        return self._own.get(name) == id(self._namespace.get(name))

    def _run(self, code: str, capture: Capture) -> ArmamentResult:
        before = dict(self._namespace)
        output = error = None
        with capturing_all(capture):
            try:
                with _unattended(self._namespace):
                    output = self._evaluate(code, capture)
            except RunHalted:
                raise
            except (Exception, SystemExit) as raised:
                error = describe_error(raised)
                capture.hints += _failed_line(raised, code)
                capture.hints += _suggestion(raised, code, self._namespace)
            finally:
                capture.hints += self._note_rebinding(before)
        result = capture.finish(output, error)
        return result if error else result.model_copy(update={"completed_code": code})

    def _evaluate(self, code: str, capture: Capture) -> str | None:
        """The last expression's value. Small models end on `x = ...`, so that counts as one."""
        module = ast.parse(code, _CODE_FILE)
        compile(module, _CODE_FILE, "exec")  # Finds every syntax error before anything runs.
        value = None
        for statement in module.body:
            value = self._execute(statement)
            capture.completed.append(statement)
        if value is None or is_drawing(value):
            return None
        text = as_text(value)
        capture.hints += abridgement(value, text)
        return text

    def _execute(self, statement: ast.stmt) -> Any:
        if isinstance(statement, ast.Expr):
            expression = ast.Expression(statement.value)
            return eval(compile(expression, _CODE_FILE, "eval"), self._namespace)
        exec(compile(ast.Module([statement], []), _CODE_FILE, "exec"), self._namespace)
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]):
                return self._namespace.get(name)
        return None

    def _note_rebinding(self, before: dict[str, Any]) -> list[str]:
        after = self._namespace
        changed = [
            n for n in {**before, **after} if before.get(n, _ABSENT) is not after.get(n, _ABSENT)
        ]
        theirs = [
            f"`{name}`"
            for name in changed
            if name in before and name[:1] != "_" and self._own.get(name) != id(before[name])
        ]
        self._own.update((name, id(after.get(name))) for name in changed)
        return [prompts.REBOUND.format(names=", ".join(theirs))] if theirs else []


@contextmanager
def _unattended(namespace: dict[str, Any]) -> Iterator[None]:
    """Keeps the code from waiting for a keyboard, and from ending the kernel with `exit()`."""
    swaps: list[tuple[dict[str, Any], str, Any]] = [
        (vars(builtins), "input", _refusing(builtins.input)),
        (vars(getpass), "getpass", _refusing(getpass.getpass)),
    ]
    for place in (namespace, vars(builtins)):
        swaps += [(place, name, sys.exit) for name in ("exit", "quit") if name in place]
    with ExitStack() as stack:
        for place, name, substitute in swaps:
            stack.callback(place.__setitem__, name, place[name])
            place[name] = substitute
        yield


def _refusing(ask: Callable[..., str]) -> Callable[..., str]:
    def guarded(*args: Any, **kwargs: Any) -> str:
        if current_capture.get():
            raise EOFError(prompts.NO_INPUT)
        return ask(*args, **kwargs)

    return guarded


def _failed_line(error: BaseException, code: str) -> list[str]:
    lines = code.split("\n")
    steps = traceback.walk_tb(error.__traceback__)
    numbers = [number for frame, number in steps if frame.f_code.co_filename == _CODE_FILE]
    if len(lines) == 1 or not numbers or not 0 < numbers[0] <= len(lines):
        return []
    return [prompts.FAILED_LINE.format(number=numbers[0], line=lines[numbers[0] - 1].strip()[:200])]


def _suggestion(error: BaseException, code: str, namespace: dict[str, Any]) -> list[str]:
    """What the namespace suggests was meant."""
    public = [name for name in namespace if name[:1] != "_"]
    frames = {name: namespace[name] for name in public if is_frame(namespace[name])}
    if isinstance(error, FileNotFoundError) and frames:
        return [prompts.ALREADY_LOADED.format(variables=", ".join(f"`{n}`" for n in [*frames][:5]))]
    if isinstance(error, NameError) and error.name:
        nearest = difflib.get_close_matches(error.name, public, n=1, cutoff=0.75)
        guesses = nearest or ([*frames][:1] if error.name in ("df", "data") else [])
        return [prompts.NEAREST_VARIABLE.format(variable=name) for name in guesses]
    if isinstance(error, KeyError) or type(error).__name__ == "ColumnNotFoundError":
        used = [word for word in re.findall(r"\w+", code) if word in frames]
        return [_column_hint(error, name, frames[name]) for name in used[:1]]
    return []


def _column_hint(error: BaseException, variable: str, frame: Any) -> str:
    columns = {str(column).lower(): column for column in column_names(frame)}
    quoted = re.search(r"['\"]([^'\"\[\]]+)['\"]", str(error))
    wanted = (quoted[1] if quoted else str(error)).removeprefix("Column not found: ")
    nearest = difflib.get_close_matches(wanted.lower(), columns, n=1)
    if nearest and wanted not in columns.values():
        return prompts.NEAREST_COLUMN.format(variable=variable, column=columns[nearest[0]])
    return prompts.COLUMNS.format(variable=variable, columns=shorten(str([*columns.values()]), 500))
