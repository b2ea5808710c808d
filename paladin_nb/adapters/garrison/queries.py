"""The questions that every Garrison answers in the same way."""

from typing import TypeVar

from paladin_nb.core.ports import GarrisonEntry, GarrisonStats

T = TypeVar("T")


def last(items: list[T], limit: int | None) -> list[T]:
    return items if limit is None else items[max(len(items) - limit, 0) :]


def matching(entries: list[GarrisonEntry], query: str) -> list[GarrisonEntry]:
    query = query.casefold()
    return [entry for entry in entries if query in entry.message.content.casefold()]


def measure(entries: list[GarrisonEntry]) -> GarrisonStats:
    return GarrisonStats(
        entry_count=len(entries),
        turn_count=len({entry.turn_id for entry in entries}),
        characters=sum(len(entry.message.content) for entry in entries),
    )
