"""The live view of one run: when to draw it, and its Stop button."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from paladin_nb.core.trace import RunTrace, Trace
from paladin_nb.core.user import Approval
from paladin_nb.notebook.view.footer import status
from paladin_nb.notebook.view.parts import Markup
from paladin_nb.notebook.view.runs import Layout
from paladin_nb.notebook.view.styles import RED, RULE

if TYPE_CHECKING:
    from paladin_nb.notebook.view.widgets import Canvas

_SECONDS_BETWEEN_DRAWS = 0.095
# A very large view is drawn less often, so that drawing takes at most a fifth of the time.
_REST_PER_DRAW = 4
# Until then a replay is drawn as one widget. One for each part would double a replayed cell's time.
_SECONDS_OF_A_BRIEF_REPLAY = 0.25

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


class LiveView:
    """Makes no widget until it is first drawn."""

    def __init__(self) -> None:
        self._began = self._next_draw = time.monotonic()
        self._call_changes = 0
        self._canvas: Canvas | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def outputs(self) -> list[dict[str, Any]]:
        """What to display, once it has been drawn. Stop is first, so the text never moves it."""
        return [STOP_BUTTON, self._canvas.bundle] if self._canvas else []

    def refresh(self, trace: Trace) -> None:
        """Draws if it is time to, or if a tool may be about to hold this thread."""
        if time.monotonic() >= self._next_draw or trace.call_changes != self._call_changes:
            self.draw(trace)

    def draw(self, trace: Trace, asking: Approval | None = None) -> None:
        if trace.root is None:
            return
        if self._canvas is None:
            from paladin_nb.notebook.view.widgets import Canvas

            self._canvas = Canvas()
        began, cpu = time.monotonic(), time.thread_time()
        card = Layout(live=True, asking=asking).card(trace.root, status(trace.root, self.age))
        is_brief = self.age < _SECONDS_OF_A_BRIEF_REPLAY and _is_replayed(trace.root)
        self._canvas.draw(Markup(card.html()) if is_brief else card)
        rest = max(_SECONDS_BETWEEN_DRAWS, (time.thread_time() - cpu) * _REST_PER_DRAW)
        self._next_draw, self._call_changes = began + rest, trace.call_changes

    def close(self) -> None:
        if self._canvas:
            self._canvas.close()
            self._canvas = None


def _is_replayed(run: RunTrace) -> bool:
    replies = [step.reply for each in run.walk() for step in each.steps]
    return bool(replies) and all(r and r.recording and r.recording.replayed for r in replies)
