"""An IPython shell as the place where runs happen."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

from paladin_nb.adapters.console import say
from paladin_nb.notebook.cell_log import CellLog
from paladin_nb.notebook.code_runner import ShellRunner
from paladin_nb.notebook.replacement import replace_cell
from paladin_nb.notebook.view.kernel import KernelView
from paladin_nb.notebook.view.terminal import TerminalView
from paladin_nb.runtime.api import session
from paladin_nb.runtime.frontend import ScriptView, View, Workspace

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.progress import MapProgress


class ShellWorkspace(Workspace):
    """The user's namespace, and views that draw in the current cell."""

    is_interactive = True

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.code_runner = ShellRunner(shell)
        self.home = Path.cwd()
        # VS Code sets the first, and Jupyter Server the second.
        path = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        self.start = Path(shell.starting_dir)
        self.notebook = str(self.start / str(path or ""))
        self.cells = CellLog(shell, lambda: self.variables)

    @property
    def namespace(self) -> dict[str, Any]:
        namespace: dict[str, Any] = self._shell.user_ns
        return namespace

    @property
    def variables(self) -> Mapping[str, Any]:
        hidden = self._shell.user_ns_hidden
        return {
            name: value
            for name, value in super().variables.items()
            if name not in hidden or hidden[name] is not value
        }

    def open_view(self, progress: MapProgress | None = None, *, owns_cell: bool = False) -> View:
        if hasattr(self._shell, "kernel"):
            return KernelView(self._shell, progress, owns_cell=owns_cell)
        return TerminalView(progress) if owns_cell or progress else ScriptView()

    def offer(self, code: str, remarks: Sequence[str] = ()) -> None:
        """Puts code that the cell's output shows in the cell's place, if it holds only a magic."""
        if why_not := replace_cell(self._shell, self.cells.source, code, remarks):
            say(why_not)

    def put_in_cell(self, text: str) -> None:
        self._shell.set_next_input(text, replace=True)


def notebook() -> ShellWorkspace:
    """The session's workspace, which is a shell wherever there are magics."""
    assert isinstance(session.workspace, ShellWorkspace)
    return session.workspace
