"""How often each tool was really called, how often it failed, and how long it takes."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from paladin_nb.adapters.arsenal.toolbox import Tool
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult

_RECENT = 101


@dataclass(slots=True)
class Count:
    """A call that was stopped, by its timeout or by the user, is a failure."""

    calls: int = 0
    failures: int = 0
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=_RECENT))

    @property
    def typical_seconds(self) -> float | None:
        """The median of the recent calls."""
        times = sorted(self.recent)
        return times[len(times) // 2] if times else None


class Tally:
    """The counts of one process. `on_change` is called after each call."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._counts: dict[tuple[str, str], Count] = defaultdict(Count)
        self._on_change = on_change

    def of(self, armament: Armament) -> Count:
        return self._counts.get((armament.source, armament.name)) or Count()

    def counted(self, tool: Tool) -> Tool:
        async def run(call: ArmamentCall) -> ArmamentResult:
            started, result = time.perf_counter(), None
            try:
                return (result := await tool.run(call))
            finally:
                count = self._counts[tool.armament.source, tool.armament.name]
                count.calls += 1
                count.failures += not (result and result.success)
                count.recent.append(time.perf_counter() - started)
                self._on_change()

        return replace(tool, run=run)
