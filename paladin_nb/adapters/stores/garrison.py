"""Conversations: in this process, or in a store that outlives it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Protocol, TypeVar

from paladin_nb.adapters.stores.connection import StoreConnection, decode, encode, key
from paladin_nb.core.errors import ExecutionError
from paladin_nb.core.ports import GarrisonEntry, GarrisonStats

T = TypeVar("T")


class GarrisonQueries(ABC):
    """`search` and `stats` for a `GarrisonPort`, from all that it recalls.

    No store is asked to search, since no two fold letter case alike.
    """

    @abstractmethod
    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]: ...

    async def search(self, query: str, limit: int) -> list[GarrisonEntry]:
        entries, query = await self.recall_recent(), query.casefold()
        return last([each for each in entries if query in each.message.content.casefold()], limit)

    async def stats(self) -> GarrisonStats:
        entries = await self.recall_recent()
        return GarrisonStats(
            entry_count=len(entries),
            turn_count=len({entry.turn_id for entry in entries}),
            characters=sum(len(entry.message.content) for entry in entries),
        )


class InMemoryGarrison(GarrisonQueries):
    """Implements `GarrisonPort`."""

    def __init__(self) -> None:
        self._turns: dict[str, list[GarrisonEntry]] = {}

    async def remember(self, entry: GarrisonEntry) -> None:
        self._turns.setdefault(entry.turn_id, []).append(entry)

    async def replace_turn(self, turn_id: str, entries: Sequence[GarrisonEntry]) -> None:
        if entries:
            self._turns[turn_id] = _in_turn(turn_id, entries)
        else:
            self._turns.pop(turn_id, None)

    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]:
        return last(list(chain(*self._turns.values())), limit)

    async def forget_all(self) -> None:
        self._turns.clear()


class Turns(Protocol):
    """One conversation's encoded entries. Each method blocks, and is atomic."""

    def append(self, turn: str, entry: str) -> None: ...

    def replace(self, turn: str, entries: list[str]) -> None: ...

    def read(self) -> list[str]:
        """Every entry, oldest turn first."""

    def clear(self) -> None: ...


class StoredGarrison(GarrisonQueries):
    """Implements `GarrisonPort`."""

    def __init__(self, store: StoreConnection[Turns]) -> None:
        self._store = store

    def __repr__(self) -> str:
        return f"<{self._store}>"

    async def remember(self, entry: GarrisonEntry) -> None:
        await self._store.call(lambda turns: turns.append(key(entry.turn_id), encode(entry)))

    async def replace_turn(self, turn_id: str, entries: Sequence[GarrisonEntry]) -> None:
        moved = _in_turn(turn_id, entries)
        await self._store.call(lambda turns: turns.replace(key(turn_id), [*map(encode, moved)]))

    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]:
        found = await self._store.call(
            lambda turns: [decode(GarrisonEntry, text) for text in last(turns.read(), limit)]
        )
        entries = [each for each in found if each is not None]
        if len(entries) < len(found):  # Leaving one out could part a tool call from its result.
            raise ExecutionError(
                f"The {self._store} holds a damaged entry for this conversation. Name another "
                "conversation, or clear this one with `%paladin memory NAME --clear`."
            )
        return entries

    async def forget_all(self) -> None:
        await self._store.call(lambda turns: turns.clear())


def _in_turn(turn_id: str, entries: Sequence[GarrisonEntry]) -> list[GarrisonEntry]:
    return [each.model_copy(update={"turn_id": turn_id}) for each in entries]


def last(items: list[T], limit: int | None) -> list[T]:
    return items if limit is None else items[max(len(items) - limit, 0) :]
