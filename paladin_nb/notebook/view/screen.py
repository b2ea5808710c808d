"""The output area of the cell that is running, and the person in front of it."""

from __future__ import annotations

import getpass
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from paladin_nb.core.user import Approval
from paladin_nb.notebook.view.highlight import code_html
from paladin_nb.notebook.view.markup import page
from paladin_nb.notebook.view.parts import Box, Markup, line
from paladin_nb.runtime.frontend import QUESTION, answer_to, request_text, visible

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# Runs on several threads share the kernel's one socket for questions.
_asking = threading.Lock()


class Screen:
    """`can_ask` is false under nbval and nbclient. `is_watched` is false under `%%capture` too."""

    def __init__(self, shell: InteractiveShell) -> None:
        kernel_shell: Any = shell
        self._publisher = kernel_shell.display_pub
        self.can_ask = bool(kernel_shell.get_parent().get("content", {}).get("allow_stdin"))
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

    def ask_approval(self, approval: Approval) -> str | None:
        """The request is a plain output, so it shows in a front end that has no widgets."""
        request = request_text(approval)
        if not self.is_watched:
            return self._ask(input, request + QUESTION)
        # The detail is not masked or cut, since either could hide part of what will run.
        title = visible(f"{approval.agent} wants to {approval.action}:")
        code = Box("block", [Markup(code_html(visible(approval.detail), approval.language))])
        panel = Box("approval", [line("group", ("strong", title)), code])
        place = self.place({"text/html": page(panel.html()), "text/plain": request})
        try:
            return self._ask(input, QUESTION)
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
