"""What the forms that ask a model share: a cell's task, its run, and the offer of its code."""

from argparse import Namespace
from functools import partial

from paladin_nb.adapters.console import say
from paladin_nb.adapters.variables import is_frame
from paladin_nb.core.context import RunOptions
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult
from paladin_nb.notebook.replacement import is_only_magic
from paladin_nb.notebook.workspace import notebook
from paladin_nb.runtime.api import session, start
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.coding import code_task, coder, fix_task, proposal
from paladin_nb.runtime.fields import fill
from paladin_nb.runtime.ran_cells import variables_in, with_cells


def filled(body: str) -> Message:
    return fill(body, notebook().variables, notebook().cells.look_up, shares_outputs=_shares())


def cell_task(options: Namespace) -> tuple[str, Message]:
    """The text whose names are described, and the task. Frames that `--cells` name are too."""
    task = filled(options.body)
    if not (options.cells and options.body.strip()):
        return options.body, task
    cells = notebook().cells.recent(options.cells)
    named = variables_in("\n".join(cell.source for cell in cells), notebook().variables)
    frames = " ".join(name for name, value in named.items() if is_frame(value))
    return f"{options.body}\n{frames}", with_cells(task, cells, outputs=_shares())


def start_in_cell(
    agent: Agent, text: str, task: Message, options: RunOptions
) -> Bridge[PaladinResult]:
    open_view = partial(notebook().open_view, owns_cell=True)
    return start(agent, text, options, open_view=open_view, filled=task)


def write_code(agent: Agent, options: Namespace) -> None:
    if is_only_magic(notebook().cells.source):
        notebook().cells.leave_out()
    for name in ("into", "output"):
        if getattr(options, name) is not None:
            raise ConfigurationError(
                f"--code and --{name} do not go together, since the code takes this cell's place."
            )
    text, task = cell_task(options)
    _write(coder(agent), (text, code_task(task)), options)


def write_fix(agent: Agent, options: Namespace) -> None:
    fixer, cell = coder(agent, fixes=True), notebook().cells.failed()
    _write(fixer, fix_task(cell, notebook().variables, values=_shares()), options, cell.source)


def _write(
    agent: Agent, task: tuple[str, Message], options: Namespace, failed: str | None = None
) -> None:
    exported = session.last_trace  # This run has nothing to export.
    try:
        result = start_in_cell(agent, *task, RunOptions(options.model, fresh=options.fresh)).wait()
    finally:
        session.last_trace = exported
    proposed = proposal(result, notebook().variables, notebook().code_runner.translate, failed)
    say(*proposed.warnings)
    notebook().offer(proposed.code, (*proposed.remarks, *proposed.warnings))


def _shares() -> bool:
    return session.settings.mode("share") == "samples"
