"""What a cell shows while a run or a map lasts: when it is drawn, where, and its questions."""

from __future__ import annotations

import getpass
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from paladin_nb.core.trace import Trace
from paladin_nb.notebook.view.details import RUNNING, run_status
from paladin_nb.notebook.view.elements import Box, Markup, Text, line
from paladin_nb.notebook.view.html import code_html, link_html, page
from paladin_nb.notebook.view.map_card import progress_card
from paladin_nb.notebook.view.run_card import Layout
from paladin_nb.notebook.view.styles import STAND_IN_SHEET, STYLES
from paladin_nb.runtime.frontend import Question, answer_to, visible

if TYPE_CHECKING:
    from paladin_nb.notebook.view.widgets import CardWidget
    from paladin_nb.runtime.mapping.progress import MapProgress

_SECONDS_BETWEEN_DRAWS = 0.095
_SECONDS_BETWEEN_MAP_DRAWS = 0.25
# The text that streams where no widget does is sent whole each time, so it is short and slow.
# A front end that puts each output in a frame of its own may show both the widget and this text.
_SECONDS_BETWEEN_TEXTS, _LONGEST_TEXT = 0.5, 1500
# A very large view is drawn less often, so that drawing takes at most a fifth of the time.
_REST_PER_DRAW = 4

# A replayed answer is ready sooner than this, and then no widget is made for it.
_SECONDS_BEFORE_OPENING = 0.1
_SECONDS_BEFORE_OPENING_INLINE = 0.5

_UNDER_WAY = "This run is under way, or was when the notebook was saved."
_NO_LIVE_VIEW = "If nothing changes here, run the cell again."
# A widget's own click would not reach a busy kernel, so this asks JupyterLab to interrupt it.
# Inside a widget, it would first raise a dialog in any notebook that has a Markdown cell.
_STOP = (
    '<button class="paladin-stop" data-commandlinker-command="notebook:interrupt-kernel" '
    f'title="Interrupt the kernel" style="{STYLES["stop"]};display:none">■ Stop</button>'
)
# It comes before the widgets. JupyterLab shows Stop while they are live, and else the note.
_STAND_IN = {
    "text/html": page(
        f'{STAND_IN_SHEET}{_STOP}<div class="paladin-stand-in" '
        f'style="{STYLES["warning"]};display:none">{_UNDER_WAY} {_NO_LIVE_VIEW}</div>'
    )
}

# Runs on several threads share the kernel's one socket for questions.
_asking = threading.Lock()


class LiveRun:
    """A run's card as widgets, which it makes when it is first drawn, and as text.

    A kernel is not told whether the front end shows widgets, so the widgets hide the text.
    """

    def __init__(self, *, owns_cell: bool) -> None:
        self._began, self._owns_cell = time.monotonic(), owns_cell
        delay = _SECONDS_BEFORE_OPENING if owns_cell else _SECONDS_BEFORE_OPENING_INLINE
        self._next_draw, self._call_changes = self._began + delay, 0
        self._card: CardWidget | None = None
        self._text: dict[str, Any] = {}
        self._next_text = self._next_draw + _SECONDS_BETWEEN_TEXTS

    def is_due(self, trace: Trace) -> bool:
        """If it is time to draw, or a tool may be about to hold this thread.

        A replay's tools are mostly quick. One that is not has it drawn by its first `Printed`.
        """
        if trace.root is None or trace.root.result:
            return False
        has_new_call = trace.call_changes != self._call_changes
        if time.monotonic() >= self._next_draw or (has_new_call and self._card):
            return True
        live = (reply for reply in trace.root.replies() if not reply.is_replayed)
        return has_new_call and self._owns_cell and any(live)

    def draw(self, trace: Trace, asking: Question | None) -> list[dict[str, Any]]:
        """The outputs that show it."""
        if trace.root is None:
            return []
        self._card = self._card or _new_card()
        now, cpu = time.monotonic(), time.thread_time()
        age = now - self._began
        card = Layout(live=True, asking=asking.call if asking else None).card(
            trace.root, run_status(trace.root, age)
        )
        self._card.show(card)
        if now >= self._next_text:
            self._text, self._next_text = _latest_text(card), now + _SECONDS_BETWEEN_TEXTS
        rest = max(_SECONDS_BETWEEN_DRAWS, (time.thread_time() - cpu) * _REST_PER_DRAW)
        self._next_draw, self._call_changes = now + rest, trace.call_changes
        return [*_outputs(self._card), self._text]

    def close(self) -> None:
        # A kept connection holds the context of the run that opened it, and so this view.
        card, self._card = self._card, None
        if card:
            card.close()


class LiveMap:
    """A map's card is small and of one size, so it is plain HTML. An empty widget brings Stop."""

    def __init__(self, progress: MapProgress) -> None:
        self._progress, self._drawn_at = progress, time.monotonic()
        self._stop: CardWidget | None = None

    def is_due(self, trace: Trace) -> bool:
        return time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_MAP_DRAWS

    def draw(self, trace: Trace, asking: Question | None) -> list[dict[str, Any]]:
        self._drawn_at = time.monotonic()
        self._stop = self._stop or _new_card()
        return [*_outputs(self._stop), {"text/html": page(progress_card(self._progress).html())}]

    def close(self) -> None:
        stop, self._stop = self._stop, None
        if stop:
            stop.close()


class Screen:
    """`can_ask` is false under nbval and nbclient. `is_watched` is false under `%%capture` too."""

    def __init__(self, shell: Any) -> None:
        self._publisher = shell.display_pub
        self.can_ask = bool(shell.get_parent().get("content", {}).get("allow_stdin"))
        self.is_watched = self.can_ask and hasattr(self._publisher, "register_hook")

    def show(self, data: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
        self._publisher.publish(data, metadata)

    def place(self, data: dict[str, Any]) -> str:
        """Shows an output, and returns the id by which to `replace` it."""
        place = uuid4().hex
        self._publisher.publish(data, transient={"display_id": place})
        return place

    def replace(self, place: str, data: dict[str, Any]) -> None:
        """With no data, the output is invisible, and nbval has nothing to compare."""
        self._publisher.publish(data, transient={"display_id": place}, update=True)

    def clear(self, *, wait: bool) -> None:
        self._publisher.clear_output(wait=wait)

    def ask(self, question: Question) -> str | None:
        """It is a plain output, so it shows in a front end that has no widgets.

        The answer is typed, because a widget's click does not reach a cell that is still running.
        """
        if not self.is_watched:
            return self._ask(question.reader, question.text + question.prompt)
        # The detail is not masked or cut, since either could hide part of what will run.
        detail = Box("block", [Markup(code_html(visible(question.detail), question.language))])
        title = (line("group", ("strong", each)) for each in visible(question.title).split("\n"))
        link = [Markup(link_html(visible(question.link)))] if question.link else []
        panel = Box("approval", [*title, detail, *link])
        place = self.place({"text/html": page(panel.html()), "text/plain": question.text})
        try:
            return self._ask(question.reader, question.prompt)
        finally:
            self.replace(place, {})

    def ask_secret(self, prompt: str) -> str | None:
        return self._ask(getpass.getpass, prompt)

    def _ask(self, ask: Callable[[str], str], prompt: str) -> str | None:
        if not self.can_ask:
            return None
        with _asking:
            return answer_to(ask, prompt)


class Place:
    """Where on the screen a live view is. Views that share one take turns in it."""

    def __init__(self) -> None:
        self.outputs: list[dict[str, Any]] = []
        self._ids: list[str] = []
        self._holder: Screen | None = None
        self._lock = threading.Lock()

    def claim(self, screen: Screen) -> bool:
        with self._lock:
            self._holder = self._holder or screen
            return self._holder is screen

    def show(self, screen: Screen, outputs: list[dict[str, Any]]) -> None:
        """For the holder. Only the outputs that changed are sent."""
        for id, old, new in zip(self._ids, self.outputs, outputs, strict=False):
            if new != old:
                screen.replace(id, new)
        self._ids, self.outputs = self._ids or [*map(screen.place, outputs)], outputs

    def release(self, screen: Screen) -> None:
        if self._holder is screen:
            self.show(screen, [{} for _ in self._ids])
            self._holder = None

    def forget(self) -> None:
        """For when the cell has been cleared, so that the next `show` makes new outputs."""
        self._ids = []


def _new_card() -> CardWidget:
    from paladin_nb.notebook.view.widgets import CardWidget

    return CardWidget()


def _latest_text(card: Box) -> dict[str, Any]:
    text = card.plain()
    text = text if len(text) <= _LONGEST_TEXT else f"…{text[-_LONGEST_TEXT:]}"
    shown = Box("card", [line("heading", RUNNING), Text(text)]).html()
    return {"text/html": page(f'<div class="paladin-text">{shown}</div>')}


def _outputs(card: CardWidget) -> list[dict[str, Any]]:
    """The plain form is for where no widget is tried, such as an untrusted notebook."""
    return [_STAND_IN, {**card.bundle, "text/plain": _UNDER_WAY}]
