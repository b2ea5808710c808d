"""What users see of a map: its progress while it lasts, and a summary afterwards."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from paladin_nb.runtime.frontend import View
    from paladin_nb.runtime.mapping.progress import MapProgress


def open_map_view(shell: InteractiveShell, tally: MapProgress, *, whole_cell: bool) -> View:
    """With `whole_cell` the view owns the cell's output, and may clear it."""
    from paladin_nb.notebook.map_view.views import KernelMapView, TerminalMapView

    if hasattr(shell, "kernel"):
        return KernelMapView(shell, tally, whole_cell=whole_cell)
    return TerminalMapView(tally)
