"""The view of a run or a map in a kernel: live while it lasts, and static afterwards."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import chain
from typing import TYPE_CHECKING

from paladin_nb.adapters.arsenal.capture import current_capture
from paladin_nb.adapters.arsenal.patches import wrapping
from paladin_nb.adapters.console import say
from paladin_nb.core.tools import STOPPED
from paladin_nb.core.trace import RunTrace, Trace
from paladin_nb.notebook.view.elements import bundle
from paladin_nb.notebook.view.html import readable
from paladin_nb.notebook.view.live import LiveMap, LiveRun, Place, Screen
from paladin_nb.notebook.view.map_card import summary_card, summary_metadata
from paladin_nb.notebook.view.outputs import outputs_of, without_stand_ins
from paladin_nb.notebook.view.run_card import ending, run_card, run_metadata
from paladin_nb.runtime.frontend import Question, say_doubts

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from paladin_nb.runtime.mapping.progress import MapProgress

_lock = threading.RLock()
_cells: dict[InteractiveShell, _SharedCell] = {}


class KernelView:
    """Implements `View`. Unless it `owns_cell`, the cell's output belongs to the user."""

    def __init__(
        self, shell: InteractiveShell, progress: MapProgress | None, *, owns_cell: bool
    ) -> None:
        self._shell, self._progress, self._owns_cell = shell, progress, owns_cell
        self._screen = Screen(shell)
        self.can_ask = self._screen.can_ask
        self._live = LiveMap(progress) if progress else LiveRun(owns_cell=owns_cell)
        self._place = Place() if progress or owns_cell else _shared_cell(shell).place
        self._is_open = self._has_no_key = False
        self._asking: Question | None = None

    def refresh(self, trace: Trace) -> None:
        # A view that opened now would come between a question and the box for its answer.
        if self._live.is_due(trace) and (self._is_open or not self._asking):
            self._draw(trace)

    def ask(self, question: Question, trace: Trace) -> str | None:
        with trace.lock:
            self._asking = question
            if self._owns_cell or self._is_open:
                self._draw(trace)
        try:
            return self._screen.ask(question)
        finally:
            with trace.lock:
                self._asking = None
                if self._is_open:
                    self._draw(trace)
                    self._drop_echo()

    def ask_secret(self, prompt: str) -> str | None:
        typed = None if self._has_no_key else self._screen.ask_secret(prompt)
        if self._progress:
            self._has_no_key = not typed  # One blank answer holds for every row.
        else:
            self._drop_echo()
        return typed

    def close(self, trace: Trace) -> None:
        with closing(self._live):
            if not self._owns_cell:
                self._place.release(self._screen)
            elif self._screen.is_watched:
                self._screen.clear(wait=bool(self._progress or trace.root))
            self._leave(trace)

    def _draw(self, trace: Trace) -> None:
        if self._screen.is_watched and self._place.claim(self._screen):
            self._place.show(self._screen, self._live.draw(trace, self._asking))
            self._is_open = True

    def _drop_echo(self) -> None:
        """The front end adds each prompt and its answer to the cell. Only a clear removes it."""
        if self._owns_cell and self._is_open:
            self._screen.clear(wait=True)
            self._place.forget()
            self._place.show(self._screen, self._place.outputs)

    def _leave(self, trace: Trace) -> None:
        """Shows what stays in the notebook."""
        if self._progress:
            card = bundle(summary_card(self._progress))
            self._screen.show(card, {"paladin": summary_metadata(self._progress)})
        elif trace.root and self._owns_cell:
            self._screen.show(bundle(run_card(trace.root)), {"paladin": run_metadata(trace.root)})
            for output in chain(*outputs_of(trace.root).values()):
                self._screen.show(output.data, output.metadata)
        elif trace.root:
            # Looked up anew, since a run in the background may outlive the cell that began it.
            _shared_cell(self._shell).add(trace.root, self._screen)


class _SharedCell:
    """What the `pal.run` calls of one cell share, so that a loop of them adds no outputs.

    They take turns in one place for a live view. Their records go into one invisible output when
    the cell ends, which is after any `clear_output` of the user's.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.place = Place()
        self._warned: set[str] = set()
        self._records: dict[str, None] = {}
        self._elapsed_ms, self._replayed = 0, True
        self._undo = ExitStack()
        self._undo.enter_context(
            wrapping(shell.display_pub, "clear_output", self._noticing, "view")
        )
        shell.events.register("post_run_cell", self._end)

    def add(self, run: RunTrace, screen: Screen) -> None:
        """Takes an ended run's records, and shows its prints, outputs, new warnings and doubts."""
        metadata = run_metadata(run)
        with _lock:
            self._records.update(dict.fromkeys(metadata["records"]))
            self._elapsed_ms += metadata["elapsed_ms"]
            self._replayed &= metadata["replayed"]
        for call in run.all_calls():
            if call.result and (printed := without_stand_ins(call.result).printed):
                say(readable(printed).removesuffix("\n"))
        for output in chain(*outputs_of(run).values()):
            screen.show(output.data, output.metadata)
        for warning in _warnings(run):
            if warning not in self._warned:
                self._warned.add(warning)
                say(warning, stderr=True)
        say_doubts(run)  # Even if said before: this answer would pass for a sound one.

    def _noticing(self, clear: Callable[[bool], None]) -> Callable[[bool], None]:
        def cleared(wait: bool = False) -> None:
            if not current_capture():  # A tool clears only its own output.
                self.place.forget()
            clear(wait)

        return cleared

    def _end(self, result: object) -> None:
        with _lock:
            del _cells[self._shell]
        self._shell.events.unregister("post_run_cell", self._end)
        self._undo.close()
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
    remarks = [f"{each.name}: {text}" for each in run.walk() for text in each.warnings()]
    if run.result and run.result.stop_reason.is_limit() and (limit := ending(run.result)):
        remarks.append(f"{run.name}: {limit.plain()}")
    results = [call.result for call in run.all_calls() if not call.is_question]
    if any(result and result.fault == STOPPED for result in results):
        remarks.append("A tool was stopped while running, so part of its work may be done.")
    # These hold what a tool wrote to stderr, and the variables that code rebound.
    hints = [hint for result in results if result and result.success for hint in result.hints]
    return [readable(text) for text in (*hints, *remarks)]
