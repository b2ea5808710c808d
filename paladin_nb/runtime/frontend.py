"""What the runtime needs from whatever shows a run. All of it is called on the caller's thread."""

from typing import Protocol

from paladin_nb.core.tools import Approval
from paladin_nb.core.trace import Trace


class View(Protocol):
    """Shows one run while it lasts."""

    def refresh(self, trace: Trace) -> None:
        """Called after new events, and about twenty times a second without them."""

    def ask_approval(self, approval: Approval, trace: Trace) -> str | None:
        """Shows the request and returns what the user typed, or None if no one can be asked."""

    def ask_secret(self, prompt: str) -> str | None:
        """Asks without echo. Returns None if no one can be asked."""

    def close(self, trace: Trace) -> None:
        """Called once, however the run ended. `trace.root` is None if it never started."""
