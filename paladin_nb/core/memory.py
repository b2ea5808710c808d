"""The entries of a conversation, and how they group into turns."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby, takewhile
from uuid import uuid4

from pydantic import Field

from paladin_nb.core.frozen import Frozen
from paladin_nb.core.messages import Message


class GarrisonEntry(Frozen):
    """A message, with the turn that it belongs to. A turn is a task and all that answered it."""

    message: Message
    turn_id: str = Field(default_factory=lambda: uuid4().hex)
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class GarrisonStats(Frozen):
    """The size of a conversation. `characters` counts the messages' content."""

    entry_count: int = 0
    turn_count: int = 0
    characters: int = 0


def turns_before(
    entries: Iterable[GarrisonEntry], turn_id: str | None = None
) -> tuple[tuple[Message, ...], ...]:
    """The whole turns that precede `turn_id`, or all of them if it is not there."""
    earlier = takewhile(lambda entry: entry.turn_id != turn_id, entries)
    return tuple(
        tuple(entry.message for entry in turn)
        for _, turn in groupby(earlier, key=lambda entry: entry.turn_id)
    )
