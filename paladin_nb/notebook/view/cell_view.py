"""The view of a `%%paladin` cell: live while it runs, and then one static output."""

from __future__ import annotations

from typing import TYPE_CHECKING

from paladin_nb.core.tools import Approval
from paladin_nb.core.trace import Trace
from paladin_nb.notebook.view.live import LiveView
from paladin_nb.notebook.view.screen import Screen
from paladin_nb.notebook.view.static import figure_bundles, result_bundle

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# A replayed answer is ready sooner than this, and then no widget is made for it.
_SECONDS_BEFORE_OPENING = 0.1


class CellView:
    """Implements `View`."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._screen, self._live = Screen(shell), LiveView()
        self._is_open = False

    def refresh(self, trace: Trace) -> None:
        is_due = self._live.age >= _SECONDS_BEFORE_OPENING or trace.call_changes
        has_ended = trace.root and trace.root.result
        if self._screen.is_watched and is_due and not has_ended:
            self._live.refresh(trace)
            if not self._is_open:
                self._show_live()

    def ask_approval(self, approval: Approval, trace: Trace) -> str | None:
        if not self._screen.is_watched:
            return self._screen.ask_approval(approval)
        self._live.draw(trace, asking=approval)
        if not self._is_open:
            self._show_live()
        typed = self._screen.ask_approval(approval)
        self._live.draw(trace)
        self._drop_echo()
        return typed

    def ask_secret(self, prompt: str) -> str | None:
        typed = self._screen.ask_secret(prompt)
        if self._is_open:
            self._drop_echo()
        return typed

    def close(self, trace: Trace) -> None:
        try:
            if self._screen.is_watched:
                self._screen.clear(wait=trace.root is not None)
            if trace.root:
                self._screen.show(*result_bundle(trace))
                for figure in figure_bundles(trace.root):
                    self._screen.show(figure)
        finally:
            self._live.close()

    def _show_live(self) -> None:
        for output in self._live.outputs:
            self._is_open = True
            self._screen.show(output)

    def _drop_echo(self) -> None:
        """The front end adds each prompt and its answer to the cell. Only a clear removes it."""
        self._screen.clear(wait=True)
        self._show_live()
