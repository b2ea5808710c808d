"""Asks for code that is not run, for a task or a failed cell, and reads it out of the reply."""

import ast
import inspect
import re
import textwrap
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from paladin_nb.adapters.secrets import MASK, mask, mask_known
from paladin_nb.adapters.sources import is_code
from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError, ExecutionError, clipped
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import BUILT_IN
from paladin_nb.runtime.ran_cells import RanCell, fenced, variables_in

# Turns a cell's magics and shell escapes into Python.
Translate = Callable[[str], str]

# The cell magics whose body is Python.
PYTHON_MAGICS = ("%%time", "%%timeit", "%%capture", "%%prun")
_LANGUAGES = ("python", "python3", "py", "ipython", "ipython3")
_FENCE = re.compile(r"\s*+(`{3,}+|~{3,}+)\s*+([^`\s]*+)[^`]*+")
_DOES_SOMETHING = (ast.Call, ast.Assign, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.Subscript)
_LONGEST_CAUSE = 400
_AGAIN = "Try again with --fresh, or with another --model."


@dataclass(frozen=True, slots=True)
class Proposal:
    """Code that parses as a cell, and what its reader should know before running it.

    The run's own output shows the `remarks`, and not the `warnings`.
    """

    code: str
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]


def coder(agent: Agent, *, fixes: bool = False) -> Paladin:
    """The agent's prompt and model, with no way to run anything.

    It has no conversation: its cell is replaced, so a later run of the notebook lacks that turn.
    """
    if not isinstance(agent, Paladin):
        raise ConfigurationError(f"{agent.name} is a team, and one agent writes code. Name one.")
    own = "" if agent.system_prompt == prompts.ANALYST else agent.system_prompt
    return agent.replace(
        system_prompt=f"{own}\n\n{prompts.FIXER if fixes else prompts.CODER}".lstrip(),
        output=None,
        tools=(),
        handoffs=(),
        stop_words=(),
        max_loops=2,  # A model that calls a tool is told that it has none.
        memory=False,
    ).built_in("fixer" if fixes else "coder", own or BUILT_IN)


def is_coder(agent: Agent) -> bool:
    """Whether `coder` made it, to write code for a task."""
    facts = agent.stands_for if isinstance(agent, Paladin) else None
    return isinstance(facts, dict) and facts["role"] == "coder"


def code_task(task: Message) -> Message:
    """Told this only in its system prompt, a small model makes the data up."""
    content = f"{task.content}\n\n{prompts.WRITE_CODE}" if task.content.strip() else ""
    return task.model_copy(update={"content": content, "facts": task.raw})


def fix_task(cell: RanCell, variables: Mapping[str, Any], *, values: bool) -> tuple[str, Message]:
    """Text that names the variables to describe, and the task."""
    assert cell.failure
    source, error = mask(cell.source.strip("\n")), mask(cell.failure.text(values=values))
    hints = cell.failure.hints
    named = variables_in("\n".join([source, error, *hints]), variables)
    failed = prompts.FAILED_CELL.format(source=fenced(source, "python"), error=error)
    is_withheld = not values and cell.failure.with_values != cell.failure.without_values
    doubt = "The model did not see the error's message, since share is schema."
    task = Message(
        role="user",
        content="\n".join([failed, *hints, "", prompts.FIX_CELL]),
        facts={"cell": source, "error": error},
        doubts=(doubt,) if is_withheld else (),
    )
    return " ".join(["fix", *(f"`{n}`" for n, value in named.items() if _is_own(value))]), task


def _is_own(value: Any) -> bool:
    """What a library defines is known to the model, and differs between the library's versions."""
    return value.__module__ == "__main__" if is_code(value) else not inspect.ismodule(value)


def proposal(
    result: PaladinResult, variables: Mapping[str, Any], translate: Translate, failed: str | None
) -> Proposal:
    """The code of a reply. Raises if there is none to offer. `failed` is the code to correct."""
    if result.stop_reason != "Completed":
        ending = "ran out of time" if result.stop_reason == "Timeout" else "kept calling tools"
        raise ExecutionError(f"The model {ending}, so there is no code to offer. {_AGAIN}")
    words, blocks = _split(mask_known(result.output))
    if failed is not None:  # A reply may quote the fault before it corrects it.
        blocks = [block for block in blocks if block.strip() not in failed] or blocks[-1:]
    code = "\n\n".join(dict.fromkeys(blocks))
    try:
        meaning = _meaning(code, translate)
    except SyntaxError as error:
        fault = f"{error.msg}, in line {error.lineno}" if error.lineno else error.msg
        raise ExecutionError(f"The model's code does not parse ({fault}). {_AGAIN}") from None
    if not meaning:
        raise ExecutionError(f"The model's reply has no code. {_AGAIN}")
    if failed is not None and _is_unchanged(code, mask(failed), variables, translate):
        raise ExecutionError(f"The model gave the cell back unchanged, which is no fix. {_AGAIN}")
    cause = [f"Cause: {said}"] if failed is not None and (said := _cause(words)) else []
    remade = _remade(code, variables, translate) - _remade(failed or "", variables, translate)
    cautions = {
        f"Warning: this replaces your {', '.join(sorted(remade))} with other data.": remade,
        "The reply had several blocks of code, which are joined.": len({*blocks}) > 1,
        f"The model saw {MASK} in place of a secret. Put the secret back.": MASK in code,
        "A model wrote this code. It has not been run or checked.": True,
    }
    remarks = (*cause, *(f"Doubt: {doubt}" for doubt in result.doubts))
    return Proposal(code, remarks, tuple(filter(cautions.get, cautions)))


def _split(reply: str) -> tuple[str, list[str]]:
    """A reply's words, and its blocks of Python. Blocks with no language count if none has one."""
    words: list[str] = []
    blocks: list[tuple[str, list[str]]] = []
    opening = ""
    for line in reply.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and not opening:
            opening = fence[1]
            blocks.append((fence[2].lower(), []))
            words.append("")
        elif fence and fence[1].startswith(opening) and not fence[2]:
            opening = ""
        else:
            (blocks[-1][1] if opening else words).append(line)
    if opening:
        raise ExecutionError(f"The model's reply ends in the middle of its code. {_AGAIN}")
    if not blocks and _is_bare_code(reply.strip()):
        return "", [reply.strip()]
    chosen = [lines for language, lines in blocks if language in _LANGUAGES]
    # A block of another language is code for a cell only if a cell magic says how to run it.
    chosen = chosen or [
        lines for language, lines in blocks if not language or "".join(lines).startswith("%%")
    ]
    code = (textwrap.dedent("\n".join(lines)).strip("\n").rstrip() for lines in chosen)
    return "\n".join(words).strip(), [*filter(None, code)]


def _is_bare_code(reply: str) -> bool:
    """A word or two may parse as well."""
    try:
        return any(isinstance(node, _DOES_SOMETHING) for node in ast.walk(_parsed(reply)))
    except SyntaxError:
        return False


def _meaning(code: str, translate: Translate) -> str:
    """The same for cells that differ only in layout and comments, and empty if there is no code."""
    first, _, body = code.lstrip().partition("\n")
    if first.partition(" ")[0] in PYTHON_MAGICS:
        meaning = _meaning(body, translate)
        return meaning and first + meaning
    # Under comments, as it will be. IPython forgives more in a cell's first lines, such as >>>.
    python = translate(code if first.startswith("%%") else f"#\n#\n{code}")
    return "".join(map(ast.dump, _parsed(python.removeprefix("#\n#\n")).body))


def _is_unchanged(
    code: str, failed: str, variables: Mapping[str, Any], translate: Translate
) -> bool:
    """To repeat one of the user's functions as it stands changes nothing either."""
    try:
        new, old = _meaning(code, translate), _meaning(failed, translate)
    except SyntaxError:
        return False
    for value in filter(inspect.isfunction, variables_in(code, variables).values()):
        with suppress(OSError, SyntaxError):
            definition = _meaning(inspect.getsource(value), translate)
            new = new if definition in old else new.replace(definition, "")
    return new in (old, "")


def _parsed(python: str) -> ast.Module:
    """Compiled too, which finds such faults as a `return` outside a function."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(python)
            compile(tree, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None
    return tree


def _remade(code: str, variables: Mapping[str, Any], translate: Translate) -> set[str]:
    """The user's data that a statement binds anew, from none of the user's data."""
    try:
        statements = _parsed(translate(code)).body
    except SyntaxError:
        return set()
    data = {name for name, value in variables_in(code, variables).items() if _is_data(value)}
    remade: set[str] = set()
    derived = {*data}
    for statement in statements:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        if any(isinstance(name.ctx, ast.Load) and name.id in derived for name in names):
            derived |= bound
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            remade |= bound & data
    return remade


def _is_data(value: Any) -> bool:
    return hasattr(type(value), "shape") or isinstance(value, list | tuple | dict | set)


def _cause(words: str) -> str:
    """The first paragraph that is more than a heading, without what only leads to the code."""
    for paragraph in words.split("\n\n"):
        said = " ".join(paragraph.split()).removeprefix("Cause: ")
        said = said[: said.rfind(". ") + 1] if said.endswith(":") else said
        if len(said.split()) > 1:
            return clipped(said, _LONGEST_CAUSE)
    return ""
