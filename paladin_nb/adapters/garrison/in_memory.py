"""A conversation that lasts as long as the process."""

from collections.abc import Sequence
from itertools import chain

from paladin_nb.core.memory import GarrisonEntry, GarrisonStats


class InMemoryGarrison:
    """Implements `GarrisonPort`."""

    def __init__(self) -> None:
        self._turns: dict[str, list[GarrisonEntry]] = {}

    async def remember(self, entry: GarrisonEntry) -> None:
        self._turns.setdefault(entry.turn_id, []).append(entry)

    async def replace_turn(self, turn_id: str, entries: Sequence[GarrisonEntry]) -> None:
        if entries:
            self._turns[turn_id] = [
                each.model_copy(update={"turn_id": turn_id}) for each in entries
            ]
        else:
            self._turns.pop(turn_id, None)

    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]:
        return _last(self._entries(), limit)

    async def search(self, query: str, limit: int) -> list[GarrisonEntry]:
        query = query.casefold()
        return _last([e for e in self._entries() if query in e.message.content.casefold()], limit)

    async def forget_all(self) -> None:
        self._turns.clear()

    async def stats(self) -> GarrisonStats:
        entries = self._entries()
        return GarrisonStats(
            entry_count=len(entries),
            turn_count=len(self._turns),
            characters=sum(len(entry.message.content) for entry in entries),
        )

    def _entries(self) -> list[GarrisonEntry]:
        return list(chain(*self._turns.values()))


def _last(entries: list[GarrisonEntry], limit: int | None) -> list[GarrisonEntry]:
    return entries if limit is None else entries[max(len(entries) - limit, 0) :]
