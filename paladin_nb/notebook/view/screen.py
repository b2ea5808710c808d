"""The output area of the cell that is running, and the person in front of it."""

from __future__ import annotations

import getpass
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from paladin_nb.core.tools import Approval
from paladin_nb.notebook.view.highlight import code_html
from paladin_nb.notebook.view.markup import page
from paladin_nb.notebook.view.parts import Box, Markup, line
from paladin_nb.runtime.script_view import visible

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_QUESTION = "Allow? [y]es, [n]o or [a]lways: "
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
        title = visible(f"{approval.agent} wants to {approval.action}:")
        detail = visible(approval.detail)
        request = f"{title}\n\n{detail}\n\n"
        if not self.is_watched:
            return self._ask(input, request + _QUESTION)
        # The detail is not masked or cut, since either could hide part of what will run.
        code = Box("block", [Markup(code_html(detail, approval.language))])
        panel = Box("approval", [line("group", ("strong", title)), code])
        place = self.place({"text/html": page(panel.html()), "text/plain": request})
        try:
            return self._ask(input, _QUESTION)
        finally:
            self.replace(place, {})

    def ask_secret(self, prompt: str) -> str | None:
        return self._ask(getpass.getpass, prompt)

    def _ask(self, ask: Callable[[str], str], prompt: str) -> str | None:
        if not self.can_ask:
            return None
        try:
            with _asking:
                return ask(prompt)
        except (EOFError, NotImplementedError):
            return None
