"""A conversation that lasts as long as the process."""

from collections.abc import Sequence
from itertools import chain

from paladin_nb.adapters.garrison.queries import last, matching, measure
from paladin_nb.core.ports import GarrisonEntry, GarrisonStats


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
        return last(self._entries(), limit)

    async def search(self, query: str, limit: int) -> list[GarrisonEntry]:
        return last(matching(self._entries(), query), limit)

    async def forget_all(self) -> None:
        self._turns.clear()

    async def stats(self) -> GarrisonStats:
        return measure(self._entries())

    def _entries(self) -> list[GarrisonEntry]:
        return list(chain(*self._turns.values()))
