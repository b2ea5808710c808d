"""What `%load_ext paladin_nb` installs in the shell."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any
from uuid import uuid4, uuid5

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.magic import no_var_expand

from paladin_nb.adapters.secrets import mask_error
from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.errors import ArsenalError, PaladinError
from paladin_nb.core.results import PaladinResult
from paladin_nb.notebook.magics import CELL, LINE, complete
from paladin_nb.notebook.view.elements import Element
from paladin_nb.notebook.view.html import page
from paladin_nb.notebook.view.run_card import result_card
from paladin_nb.notebook.view.team_card import team_card
from paladin_nb.notebook.workspace import ShellWorkspace, notebook
from paladin_nb.runtime.api import session

_OUR_CELL = re.compile(r"\s*%%paladin(?=\s)([^\n]*)\n(.*)", re.DOTALL)
_KERNEL = uuid4()


def install(shell: Any) -> None:
    """Safe to call again, as `%reload_ext` does."""
    shell.register_magic_function(_paladin, "line_cell", "paladin")
    if _as_typed in shell.input_transformers_cleanup:
        return
    session.enter(ShellWorkspace(shell))
    shell.input_transformers_cleanup.insert(0, _as_typed)
    # Before IPython 8.6, a custom matcher sees one line and cannot keep Python's words out.
    shell.Completer.completions = partial(complete, shell.Completer.completions)
    shell.events.register("pre_run_cell", _begin_cell)
    shell.events.register("post_run_cell", _end_cell)
    _register_formatters(shell)
    # After a restart, deleted cells are reported with the cell that is loading us.
    _begin_cell(None)


def _register_formatters(shell: Any) -> None:
    """Makes a result, a team, an evaluation and a comparison display as their cards."""
    html, plain = (shell.display_formatter.formatters[kind] for kind in ("text/html", "text/plain"))
    html.for_type(PaladinResult, lambda result: page(result_card(result).html()))
    plain.for_type(PaladinResult, _print_result)
    cards: dict[Any, Callable[[Any], Element]] = {
        BaseTeam: team_card,
        # By name, since their modules load pandas.
        "paladin_nb.runtime.evaluation.report.Report": partial(_card, "report_card"),
        "paladin_nb.runtime.evaluation.comparison.Comparison": partial(_card, "comparison_card"),
    }
    for kind, card in cards.items():
        html.for_type(kind, lambda value, card=card: page(card(value).html()))
        plain.for_type(kind, partial(_print_card, card))


def _card(name: str, value: Any) -> Element:
    card: Element = getattr(import_module("paladin_nb.notebook.view.report_card"), name)(value)
    return card


@no_var_expand
def _paladin(line: str, cell: str | None = None) -> object:
    """Runs and defines LLM agents. See `%paladin --help` and `%%paladin --help`."""
    try:
        with notebook().cells.in_magic():
            if cell is None:
                return LINE.execute(line)
            return CELL.execute(line, cell.strip("\r\n").rstrip())
    except (PaladinError, ArsenalError, KeyboardInterrupt) as error:
        # Not `UsageError`: it leaves no error output, so some notebook runners would carry on.
        mask_error(error)
        message = str(error) or "Stopped."
        shown = f"{type(error).__name__}: {message}"
        vars(error)["_render_traceback_"] = lambda: [shown]
        raise


def _as_typed(lines: list[str]) -> list[str]:
    """Hands over our cell before IPython strips `>>>` from it, or refuses it for an empty body."""
    cell = _OUR_CELL.fullmatch("".join(lines))
    if cell is None:
        return lines
    body = cell[2] or "\n"
    return [f"get_ipython().run_cell_magic('paladin', {cell[1].strip()!r}, {body!r})\n"]


# Keeps it out of the check for a complete cell, so a terminal still waits for the body.
vars(_as_typed)["has_side_effects"] = True


def _begin_cell(info: Any) -> None:
    kernel = getattr(InteractiveShell.instance(), "kernel", None)
    metadata = kernel.get_parent().get("metadata", {}) if kernel else {}
    cell = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
    deleted = metadata.get("deletedCells") or ()
    session.begin_cell(cell and _lasting(cell), map(_lasting, deleted))
    if info:
        notebook().cells.begin(info, cell, deleted)


def _lasting(cell: str) -> str:
    """VS Code numbers the cells anew each time it opens a notebook, so its ids get the kernel's."""
    return uuid5(_KERNEL, cell).hex if cell.startswith("vscode-notebook-cell:") else cell


def _end_cell(result: ExecutionResult | None) -> None:
    notebook().cells.end(result)
    session.end_cell(succeeded=result is not None and result.success)


def _print_card(card: Callable[[Any], Element], value: Any, printer: Any, cycle: bool) -> None:
    is_inside_another_value = len(printer.stack) > 1
    printer.text(repr(value) if is_inside_another_value else card(value).plain())


def _print_result(result: PaladinResult, printer: Any, cycle: bool) -> None:
    printer.text(result_card(result).plain().strip("\n"))
