"""What one cell or call overrides, for its agent and for every run inside it."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_current: ContextVar["RunOptions | None"] = ContextVar("paladin_options", default=None)


@dataclass(frozen=True)
class RunOptions:
    """None leaves the choice to the agent or the settings."""

    model: Any = None
    approve: str | None = None
    fresh: bool = False

    def inside(self, outer: "RunOptions") -> "RunOptions":
        """For a run that a tool starts. The cell's model is not imposed on the tool's own agent."""
        return RunOptions(self.model, self.approve or outer.approve, self.fresh or outer.fresh)

    def apply(self) -> None:
        """Makes these the options of the current task."""
        _current.set(self)


def current_options() -> RunOptions:
    return _current.get() or RunOptions()
