"""A conversation in a store that outlives the process."""

import json
from collections.abc import Sequence
from typing import Protocol

from paladin_nb.adapters.garrison.queries import last, matching, measure
from paladin_nb.adapters.storage.encoding import encode, key
from paladin_nb.adapters.storage.link import Link
from paladin_nb.core.errors import ExecutionError
from paladin_nb.core.ports import GarrisonEntry, GarrisonStats


class Turns(Protocol):
    """One conversation's encoded entries. Each method blocks, and is atomic."""

    def append(self, turn: str, entry: str) -> None: ...

    def replace(self, turn: str, entries: list[str]) -> None: ...

    def read(self) -> list[str]:
        """Every entry, oldest turn first."""

    def clear(self) -> None: ...


class StoredGarrison:
    """Implements `GarrisonPort`. It searches here, since no two stores fold letter case alike."""

    def __init__(self, link: Link[Turns]) -> None:
        self._link = link

    def __repr__(self) -> str:
        return f"<{self._link}>"

    async def remember(self, entry: GarrisonEntry) -> None:
        await self._link.call(lambda turns: turns.append(key(entry.turn_id), encode(entry)))

    async def replace_turn(self, turn_id: str, entries: Sequence[GarrisonEntry]) -> None:
        moved = [each.model_copy(update={"turn_id": turn_id}) for each in entries]
        await self._link.call(lambda turns: turns.replace(key(turn_id), [*map(encode, moved)]))

    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]:
        entries = await self._link.call(lambda turns: _read(turns, limit))
        if entries is None:
            raise ExecutionError(
                f"The {self._link} holds a damaged entry for this conversation. Name another "
                "conversation, or clear this one with `%paladin memory NAME --clear`."
            )
        return entries

    async def search(self, query: str, limit: int) -> list[GarrisonEntry]:
        return last(matching(await self.recall_recent(), query), limit)

    async def forget_all(self) -> None:
        await self._link.call(lambda turns: turns.clear())

    async def stats(self) -> GarrisonStats:
        return measure(await self.recall_recent())


def _read(turns: Turns, limit: int | None) -> list[GarrisonEntry] | None:
    """None if an entry is damaged. Leaving it out could part a tool call from its result."""
    texts = last(turns.read(), limit)
    try:
        return [GarrisonEntry.model_validate(json.loads(text)) for text in texts]
    except (ValueError, RecursionError):
        return None
