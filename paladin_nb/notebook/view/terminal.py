"""The view in terminal IPython: a run or a map as plain text, printed as it arrives."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from paladin_nb.adapters.console import say
from paladin_nb.core.trace import CallTrace, RunTrace, StepTrace, Trace
from paladin_nb.notebook.view.details import (
    code_box,
    footer,
    outcome,
    progress_bar,
    recorded,
    result_box,
)
from paladin_nb.notebook.view.elements import Element, box, count, line
from paladin_nb.notebook.view.html import readable
from paladin_nb.notebook.view.map_card import headline, map_status, summary_card
from paladin_nb.notebook.view.run_card import Layout, doubts, ending, final_answer
from paladin_nb.runtime.frontend import ScriptView

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.progress import MapProgress

_SECONDS_BETWEEN_LINES = 5.0


class TerminalView(ScriptView):
    """Implements `View`. A nested run is printed when it ends, so parallel ones do not mix."""

    def __init__(self, progress: MapProgress | None = None) -> None:
        super().__init__(progress)
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
        self._printed: set[object] = set()
        self._step = 0
        self._streamed = ""
        self._mid_line = False

    def refresh(self, trace: Trace) -> None:
        if trace.root:
            self._print_run(trace.root)
        elif self.progress:
            super().refresh(trace)
            if time.monotonic() >= self._next_line:
                progress = headline(self.progress).plain(), map_status(self.progress).plain()
                say(" · ".join(progress), flush=True)
                self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def close(self, trace: Trace) -> None:
        if root := trace.root:
            self._print_run(root)
            if root.result:
                self._print(None if root.steps else final_answer(root.result))
                self._print(doubts(root.result))
                self._print(ending(root.result, cancelled=root.cancelled, brief=True))
                self._print(footer(root))
            self._end_line()
        elif self.progress:
            super().refresh(trace)
            self._print(summary_card(self.progress))

    def _print_run(self, root: RunTrace) -> None:
        for run in root.walk():
            self._print_remarks(run)
        self._print_children(root)
        for index in range(self._step, len(root.steps)):
            if index != self._step:
                self._step, self._streamed = index, ""
                self._end_line()
            self._print_step(root.steps[index])

    def _print_children(self, root: RunTrace) -> None:
        """One that failed waits for the root, since its error may be the one that is raised."""
        told = {root.result.error if root.result else None}
        is_settled = bool(root.result or root.steps)
        for child in root.children:
            if child.result and (is_settled or child.result.stop_reason.is_successful()):
                self._once(child, Layout(told=(*told,)).nested(child, _title(root, child)))
                told.add(child.result.error)

    def _print_remarks(self, run: RunTrace) -> None:
        for notice in run.notices:
            self._once(notice, line("note", notice.text))
        if progress := run.progress:
            tenth = 10 * (progress.done or 0) // (progress.total or float("inf"))
            self._once((run, progress.label, tenth), progress_bar(progress))

    def _print_step(self, step: StepTrace) -> None:
        if step.restart:
            self._once((step, id(step.restart)), line("note", "Trying again", step.restart.reason))
        said = step.text.rstrip("\n")  # Line ends wait for more text, so none trail an answer.
        if not said.startswith(self._streamed):
            self._streamed = ""
            self._end_line()
        if more := said[len(self._streamed) :]:
            say(readable(more), end="", flush=True)
            self._streamed, self._mid_line = said, True
        for note in step.reply.notes if step.reply else ():
            self._once(note, line("note", note))
        for call in step.calls:
            self._print_call(call)

    def _print_call(self, call: CallTrace) -> None:
        if (call, "result") in self._printed:
            return
        code = code_box(call.call.name, call.call.arguments)
        self._once(call, box("group", line("note", f"→ {call.call.name}"), code))
        self._show_new_prints(call)
        if result := call.result:
            result = result.model_copy(update={"printed": self._unshown(call, result.printed)})
            drawn = f"{count(len(result.images), 'figure')} not shown" if result.images else ""
            state = line("note", call.call.name, outcome(result), recorded(result), drawn)
            nested = map(Layout(told=(result.error,)).nested, call.runs)
            self._once((call, "result"), box("group", *nested, state, result_box(result)))

    def _once(self, key: object, part: Element | None) -> None:
        if key not in self._printed:
            self._printed.add(key)
            self._print(part)

    def _print(self, part: Element | None) -> None:
        if part:
            self._end_line()
            say(part.plain(), flush=True)

    def _end_line(self) -> None:
        if self._mid_line:
            say()
            self._mid_line = False


def _title(root: RunTrace, child: RunTrace) -> str:
    """A subtask goes by what it does, since all of them have the planning agent's name."""
    nodes = root.chart.nodes if root.chart and root.chart.is_plan else ()
    return next(
        (f"{n.label}. {n.title}" for n in nodes if n.label == child.label),
        child.label * bool(child.node),
    )
