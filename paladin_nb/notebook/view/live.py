"""What a cell shows while a run or a map lasts, and when it is drawn."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from paladin_nb.core.trace import RunTrace, Trace
from paladin_nb.core.user import Approval
from paladin_nb.notebook.map_view.progress import progress_card
from paladin_nb.notebook.view.footer import status
from paladin_nb.notebook.view.markup import page
from paladin_nb.notebook.view.parts import Markup
from paladin_nb.notebook.view.runs import Layout
from paladin_nb.notebook.view.styles import RED, RULE

if TYPE_CHECKING:
    from paladin_nb.notebook.view.widgets import CardWidget
    from paladin_nb.runtime.mapping.tally import Tally

_SECONDS_BETWEEN_MAP_DRAWS = 0.25
_SECONDS_BETWEEN_DRAWS = 0.095
# A very large view is drawn less often, so that drawing takes at most a fifth of the time.
_REST_PER_DRAW = 4
# Until then a replay is drawn as one widget. One for each part would double a replayed cell's time.
_SECONDS_OF_A_BRIEF_REPLAY = 0.25

# A replayed answer is ready sooner than this, and then no widget is made for it.
_SECONDS_BEFORE_OPENING = 0.1
_SECONDS_BEFORE_OPENING_INLINE = 0.5

# A widget's click would not reach a busy kernel, so the button asks JupyterLab to interrupt it.
# Other front ends do not know the command, and there the button stays hidden.
STOP_BUTTON = {
    "text/html": (
        "<style>.paladin-stop{display:none}.jp-OutputArea .paladin-stop{display:block}</style>"
        '<button class="paladin-stop" data-commandlinker-command="notebook:interrupt-kernel" '
        f'title="Interrupt the kernel" style="padding:2px 12px;border:{RULE};border-radius:12px;'
        f'background:transparent;color:{RED};font-size:12px;cursor:pointer">■ Stop</button>'
    )
}


class LiveRun:
    """A run's card as widgets, of which it makes none until it is first drawn."""

    def __init__(self, *, owns_cell: bool) -> None:
        self._began, self._owns_cell = time.monotonic(), owns_cell
        delay = _SECONDS_BEFORE_OPENING if owns_cell else _SECONDS_BEFORE_OPENING_INLINE
        self._next_draw, self._call_changes = self._began + delay, 0
        self._card: CardWidget | None = None

    def is_due(self, trace: Trace) -> bool:
        """If it is time to draw, or a tool may be about to hold this thread."""
        if trace.root is None or trace.root.result:
            return False
        has_new_call = trace.call_changes != self._call_changes
        may_hurry = self._owns_cell or self._card is not None
        return time.monotonic() >= self._next_draw or (has_new_call and may_hurry)

    def draw(self, trace: Trace, asking: Approval | None = None) -> list[dict[str, Any]]:
        """The outputs that show it. Stop is first, so the text never moves it."""
        if trace.root is None:
            return []
        if self._card is None:
            from paladin_nb.notebook.view.widgets import CardWidget

            self._card = CardWidget()
        now, cpu = time.monotonic(), time.thread_time()
        age = now - self._began
        card = Layout(live=True, asking=asking).card(trace.root, status(trace.root, age))
        is_brief = age < _SECONDS_OF_A_BRIEF_REPLAY and _is_replayed(trace.root)
        self._card.show(Markup(card.html()) if is_brief else card)
        rest = max(_SECONDS_BETWEEN_DRAWS, (time.thread_time() - cpu) * _REST_PER_DRAW)
        self._next_draw, self._call_changes = now + rest, trace.call_changes
        return [STOP_BUTTON, self._card.bundle]

    def close(self) -> None:
        if self._card:
            self._card.close()


class LiveMap:
    """A map's card. It is small and of one size, so it is plain HTML, sent whole."""

    def __init__(self, tally: Tally) -> None:
        self._tally, self._drawn_at = tally, time.monotonic()

    def is_due(self, trace: Trace) -> bool:
        return time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_MAP_DRAWS

    def draw(self, trace: Trace, asking: Approval | None = None) -> list[dict[str, Any]]:
        self._drawn_at = time.monotonic()
        return [STOP_BUTTON, {"text/html": page(progress_card(self._tally).html())}]

    def close(self) -> None:
        """It holds nothing open."""


def _is_replayed(run: RunTrace) -> bool:
    replies = [step.reply for each in run.walk() for step in each.steps]
    return bool(replies) and all(r and r.recording and r.recording.replayed for r in replies)
