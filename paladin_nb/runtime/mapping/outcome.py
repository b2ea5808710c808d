"""What came of one row."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from paladin_nb.core.llm import NO_USAGE, Reply, Usage


class Row(NamedTuple):
    """The first row with a prompt. `key` stands for the prompt, and `excerpt` is for a view."""

    position: int
    key: str
    prompt: str
    excerpt: str = ""


@dataclass(slots=True)
class Outcome:
    """`cells` are plain values, one for each column of the answer, unless there is an `error`.

    `spent` is the part of `usage` that was not replayed. `status` is a server's, if it refused
    the row for a reason that may hold for every row.
    """

    cells: tuple[Any, ...] = ()
    error: str | None = None
    usage: Usage = NO_USAGE
    spent: Usage = NO_USAGE
    replayed: bool = False
    status: int | None = None
    models: tuple[str, ...] = ()
    recorded_at: datetime | None = None

    def count(self, reply: Reply) -> None:
        """Notes who answered, and when the oldest reply was recorded."""
        if reply.model and reply.model not in self.models:
            self.models += (reply.model,)
        if reply.recording:
            time = reply.recording.recorded_at
            self.recorded_at = min(time, self.recorded_at or time)
        if not (reply.recording and reply.recording.replayed):
            self.spent += reply.usage
            self.replayed = False
