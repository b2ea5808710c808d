"""What users see of a run: a live view while it lasts, and a static output afterwards.

Both are drawn from one tree of `parts`, which `runs` lays out as a pure function of a `Trace`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from paladin_nb.notebook.view.cell_view import CellView
from paladin_nb.notebook.view.inline_view import InlineView
from paladin_nb.notebook.view.static import register_formatters, result_bundle
from paladin_nb.notebook.view.terminal import TerminalView
from paladin_nb.runtime.script_view import ScriptView

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from paladin_nb.runtime.frontend import View

__all__ = ["open_view", "register_formatters", "result_bundle"]


def open_view(shell: InteractiveShell, *, whole_cell: bool) -> View:
    """The view of one run. With `whole_cell` it owns the cell's output, and may clear it."""
    if hasattr(shell, "kernel"):
        return CellView(shell) if whole_cell else InlineView(shell)
    return TerminalView() if whole_cell else ScriptView()
