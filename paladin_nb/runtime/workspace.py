"""Where runs happen: a script here, and a notebook once the extension is loaded."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.script_view import ScriptView

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.progress import MapProgress


class Workspace:
    """A plain script. The notebook layer overrides each of these."""

    is_interactive = False
    # The folder at load time, if replies are recorded without being asked for.
    home: Path | None = None
    # The folder that the kernel started in, which it may have left before loading.
    start: Path | None = None
    # The path of the notebook, or of its folder if the front end does not say.
    notebook = ""

    @property
    def namespace(self) -> dict[str, Any]:
        """Where the `python` tool runs."""
        return vars(sys.modules["__main__"])

    @property
    def variables(self) -> Mapping[str, Any]:
        """The part of the namespace that the user defined."""
        return {name: value for name, value in self.namespace.copy().items() if name[:2] != "__"}

    def open_view(self) -> View:
        """The view for a Python call such as `pal.run`."""
        return ScriptView()

    def open_map_view(self, tally: "MapProgress") -> View:
        """The view for `pal.map_rows`."""
        from paladin_nb.runtime.mapping.script_view import ScriptMapView

        return ScriptMapView(tally)

    def capturing_displays(self) -> AbstractContextManager[None]:
        """While it lasts, what a tool displays goes to that tool's `current_capture`."""
        return nullcontext()
