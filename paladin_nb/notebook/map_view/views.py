"""Where a map's cards are shown: in a cell's output, or in a terminal."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from paladin_nb.adapters.console import say
from paladin_nb.core.tools import Approval
from paladin_nb.core.trace import Trace
from paladin_nb.notebook.map_view.progress import headline, progress_card, status
from paladin_nb.notebook.map_view.summary import summary_card, summary_metadata
from paladin_nb.notebook.view.live import STOP_BUTTON
from paladin_nb.notebook.view.markup import page
from paladin_nb.notebook.view.screen import Screen
from paladin_nb.notebook.view.static import bundle
from paladin_nb.runtime.mapping.progress import MapProgress
from paladin_nb.runtime.mapping.script_view import ScriptMapView

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_SECONDS_BETWEEN_DRAWS = 0.25
_SECONDS_BETWEEN_LINES = 5.0


class KernelMapView:
    """Implements `View`. The card is small and of one size, so it is plain HTML, sent whole."""

    def __init__(self, shell: InteractiveShell, tally: MapProgress, *, whole_cell: bool) -> None:
        self._screen, self._tally, self._whole_cell = Screen(shell), tally, whole_cell
        self._next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
        self._places: list[str] = []
        self._has_no_key = False

    def refresh(self, trace: Trace) -> None:
        if not self._screen.is_watched or time.monotonic() < self._next_draw:
            return
        card = {"text/html": page(progress_card(self._tally).html())}
        if self._places:
            self._screen.replace(self._places[-1], card)
        else:
            self._places = [self._screen.place(STOP_BUTTON), self._screen.place(card)]
        self._next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS

    def ask_approval(self, approval: Approval, trace: Trace) -> str | None:
        typed = self._screen.ask_approval(approval)
        self._drop_echo()
        return typed

    def ask_secret(self, prompt: str) -> str | None:
        """One blank answer holds for every row."""
        typed = None if self._has_no_key else self._screen.ask_secret(prompt)
        self._has_no_key = not typed
        return typed

    def close(self, trace: Trace) -> None:
        for place in self._places:
            self._screen.replace(place, {})
        self._drop_echo()
        card = bundle(summary_card(self._tally))
        self._screen.show(card, {"paladin": summary_metadata(self._tally)})

    def _drop_echo(self) -> None:
        """The front end adds each prompt and its answer to the cell. Only a clear removes it."""
        if self._whole_cell and self._screen.is_watched:
            self._screen.clear(wait=True)
            self._places, self._next_draw = [], 0


class TerminalMapView(ScriptMapView):
    """Implements `View` for terminal IPython: a line now and then, and the summary as text."""

    def __init__(self, tally: MapProgress) -> None:
        super().__init__(tally)
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def refresh(self, trace: Trace) -> None:
        super().refresh(trace)
        if time.monotonic() >= self._next_line:
            say(f"{headline(self.progress).plain()} · {status(self.progress).plain()}", flush=True)
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def close(self, trace: Trace) -> None:
        super().refresh(trace)
        say(summary_card(self.progress).plain())
