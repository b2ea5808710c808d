"""The view of `pal.run` in an ordinary cell, whose output belongs to the user."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from paladin_nb.adapters.console import say
from paladin_nb.core.tools import STOPPED, Approval
from paladin_nb.core.trace import RunTrace, Trace
from paladin_nb.notebook.view import order
from paladin_nb.notebook.view.live import LiveView
from paladin_nb.notebook.view.markup import readable
from paladin_nb.notebook.view.runs import ending
from paladin_nb.notebook.view.screen import Screen
from paladin_nb.notebook.view.static import figure_bundles, run_metadata

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_SECONDS_BEFORE_OPENING = 0.5

_lock = threading.RLock()
_cells: dict[InteractiveShell, _SharedCell] = {}


class InlineView:
    """Implements `View`."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell, self._screen, self._live = shell, Screen(shell), LiveView()
        self._cell = _shared_cell(shell)

    def refresh(self, trace: Trace) -> None:
        is_due = self._screen.is_watched and self._live.age >= _SECONDS_BEFORE_OPENING
        if is_due and trace.root and not trace.root.result and self._cell.claim(self):
            self._live.refresh(trace)
            self._cell.show(self._screen, self._live.outputs)

    def ask_approval(self, approval: Approval, trace: Trace) -> str | None:
        if not self._live.outputs:
            return self._screen.ask_approval(approval)
        self._live.draw(trace, asking=approval)
        typed = self._screen.ask_approval(approval)
        self._live.draw(trace)
        return typed

    def ask_secret(self, prompt: str) -> str | None:
        return self._screen.ask_secret(prompt)

    def close(self, trace: Trace) -> None:
        try:
            self._cell.release(self, self._screen)
        finally:
            self._live.close()
        if trace.root:
            self._leave(trace.root)

    def _leave(self, run: RunTrace) -> None:
        # A run in the background may have outlived the cell that began it.
        cell = _shared_cell(self._shell)
        cell.note(run_metadata(run))
        for call in run.all_calls():
            if call.result and call.result.printed:
                say(readable(call.result.printed).removesuffix("\n"))
        for figure in figure_bundles(run):
            self._screen.show(figure)
        for warning in _warnings(run):
            cell.warn(warning)


class _SharedCell:
    """What the runs of one cell share, so that a loop of them adds no outputs.

    They take turns in one place for a live view. Their records go into one invisible output when
    the cell ends, which is after any `clear_output` of the user's.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._holder: InlineView | None = None
        self._places: list[str] = []
        self._is_showing = False
        self._warned: set[str] = set()
        self._records: dict[str, None] = {}
        self._elapsed_ms, self._replayed = 0, True
        self._publisher: Any = shell.display_pub
        shell.events.register("post_run_cell", self._end)
        if hasattr(self._publisher, "register_hook"):
            self._publisher.register_hook(self._notice_clear)

    def claim(self, view: InlineView) -> bool:
        with _lock:
            self._holder = self._holder or view
            return self._holder is view

    def show(self, screen: Screen, outputs: list[dict[str, Any]]) -> None:
        if not self._places:
            self._places = [screen.place(output) for output in outputs]
        elif not self._is_showing:
            for place, output in zip(self._places, outputs, strict=False):
                screen.replace(place, output)
        self._is_showing = True

    def release(self, view: InlineView, screen: Screen) -> None:
        if self._holder is view:
            for place in self._places:
                screen.replace(place, {})
            self._holder, self._is_showing = None, False

    def note(self, metadata: dict[str, Any]) -> None:
        with _lock:
            self._records.update(dict.fromkeys(metadata["records"]))
            self._elapsed_ms += metadata["elapsed_ms"]
            self._replayed &= metadata["replayed"]

    def warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            say(warning, stderr=True)

    def _notice_clear(self, message: dict[str, Any]) -> dict[str, Any]:
        if message["msg_type"] == "clear_output":
            self._places = []
        return message

    def _end(self, result: object) -> None:
        with _lock:
            del _cells[self._shell]
        self._shell.events.unregister("post_run_cell", self._end)
        if hasattr(self._publisher, "unregister_hook"):
            self._publisher.unregister_hook(self._notice_clear)
        if self._records:
            facts = {"elapsed_ms": self._elapsed_ms, "replayed": self._replayed}
            Screen(self._shell).show({}, {"paladin": {"records": list(self._records), **facts}})


def _shared_cell(shell: InteractiveShell) -> _SharedCell:
    with _lock:
        if shell not in _cells:
            _cells[shell] = _SharedCell(shell)
        return _cells[shell]


def _warnings(run: RunTrace) -> list[str]:
    """A failure is left out, since the caller gets it as an exception."""
    remarks = [f"{each.name}: {text}" for each in run.walk() for text in order.warnings(each)]
    if run.result and run.result.stop_reason.is_limit() and (limit := ending(run.result)):
        remarks.append(f"{run.name}: {limit.plain()}")
    results = [call.result for call in run.all_calls()]
    if any(result and result.fault == STOPPED for result in results):
        remarks.append("A tool was stopped while running, so part of its work may be done.")
    # These hold what a tool wrote to stderr, and the variables that code rebound.
    hints = [hint for result in results if result and result.success for hint in result.hints]
    return [readable(text) for text in (*hints, *remarks)]
