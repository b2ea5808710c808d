"""An IPython shell as the place where runs happen."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

from paladin_nb.adapters.arsenal.capture import Capture, current_capture
from paladin_nb.core.messages import Image
from paladin_nb.notebook.view.kernel import KernelView
from paladin_nb.notebook.view.terminal import TerminalView
from paladin_nb.runtime.frontend import ScriptView, View, Workspace

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.progress import MapProgress


class ShellWorkspace(Workspace):
    """The user's namespace, and views that draw in the current cell."""

    is_interactive = True

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.home = Path.cwd()
        # VS Code sets the first, and Jupyter Server the second.
        path = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        self.start = Path(shell.starting_dir)
        self.notebook = str(self.start / str(path or ""))

    @property
    def namespace(self) -> dict[str, Any]:
        namespace: dict[str, Any] = self._shell.user_ns
        return namespace

    @property
    def variables(self) -> Mapping[str, Any]:
        hidden = self._shell.user_ns_hidden
        return {
            name: value
            for name, value in super().variables.items()
            if name not in hidden or hidden[name] is not value
        }

    def open_view(self, progress: MapProgress | None = None, *, owns_cell: bool = False) -> View:
        if hasattr(self._shell, "kernel"):
            return KernelView(self._shell, progress, owns_cell=owns_cell)
        return TerminalView(progress) if owns_cell or progress else ScriptView()

    @contextmanager
    def capturing_displays(self) -> Iterator[None]:
        publisher: Any = self._shell.display_pub
        publish = publisher.publish

        def divert(data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            if capture := current_capture.get():
                _keep(data, capture)
            else:
                publish(data, *args, **kwargs)

        publisher.publish = divert
        try:
            yield
        finally:
            publisher.publish = publish


def _keep(data: dict[str, Any], capture: Capture) -> None:
    """Keeps a display's image or else its plain text. Its HTML could run in the reader's page."""
    for media_type in ("image/png", "image/jpeg"):
        if image := data.get(media_type):
            encoded = base64.b64encode(image).decode() if isinstance(image, bytes) else image
            capture.show(Image(media_type=media_type, data=encoded.strip()))
            return
    if text := data.get("text/plain"):
        capture.write("stdout", f"{text}\n")
