"""Where a reply or a tool result is stored."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Recording:
    """A record, and whether this run read it or wrote it."""

    id: str
    recorded_at: datetime
    replayed: bool
