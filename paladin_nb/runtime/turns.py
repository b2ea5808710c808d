"""One notebook's view of a conversation that its copies, and other kernels, may write to.

A copy of a notebook has the same cell ids. So a turn is stored under its cell's id and its
notebook's path, and a notebook changes only its own turns. For a cell that it has not run, it sees
the turn of the notebook that it was copied or renamed from. docs/memory.md has the format.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from paladin_nb.adapters.llm.masking import masked_message
from paladin_nb.adapters.records.record import Matcher
from paladin_nb.adapters.stores.garrison import last, matching, measure
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import GarrisonEntry, GarrisonPort, GarrisonStats


class _Version(NamedTuple):
    """A turn as one notebook stored it. `key` is its id in the store."""

    key: str
    notebook: str
    agent: str
    entries: list[GarrisonEntry]

    @property
    def created_at(self) -> datetime:
        return self.entries[0].created_at

    @property
    def is_removal(self) -> bool:
        return len(self.entries) == 1 and self.entries[0].message == _removal()


@dataclass(eq=False)
class OwnTurns:
    """Implements `GarrisonPort`. What it stores is masked, and bounded in size.

    `keeps` is told of each turn that is read, and says whether its cell still has it. `notebook`
    is empty where no other can reach the conversation. `agent` stands for an agent with no name:
    any other such agent is refused with `refusal`.
    """

    store: GarrisonPort
    matcher: Matcher
    keeps: Callable[["OwnTurns", str, datetime], bool]
    notebook: str = ""
    agent: str = ""
    refusal: str = ""

    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]:
        stored = await self._read()
        others = {each.agent for versions in stored.values() for each in versions}
        if self.agent and others - {"", self.agent}:
            raise ConfigurationError(self.refusal)
        entries: list[GarrisonEntry] = []
        for id, versions in stored.items():
            if (turn := self._nearest(id, versions)).is_removal:
                continue
            if self.keeps(self, id, turn.created_at):
                entries += (each.model_copy(update={"turn_id": id}) for each in turn.entries)
            else:
                await self._remove(id, versions)
        return last(entries, limit)

    async def replace_turn(self, turn_id: str, entries: Sequence[GarrisonEntry]) -> None:
        key = self._key(turn_id)
        await self.store.replace_turn(key, [self._fit(each, key) for each in entries])

    async def drop_turn(self, turn_id: str, *, before: datetime) -> None:
        """Leaves a newer turn, which its cell has stored through another object or URL."""
        versions = (await self._read()).get(turn_id)
        if versions and self._nearest(turn_id, versions).created_at < before:
            await self._remove(turn_id, versions)

    async def remember(self, entry: GarrisonEntry) -> None:
        await self.store.remember(self._fit(entry, self._key(entry.turn_id)))

    async def search(self, query: str, limit: int) -> list[GarrisonEntry]:
        return last(matching(await self.recall_recent(), query), limit)

    async def forget_all(self) -> None:
        await self.store.forget_all()

    async def stats(self) -> GarrisonStats:
        return measure(await self.recall_recent())

    def _key(self, id: str) -> str:
        marks = {"in": self.notebook, "by": self.agent}
        query = urlencode({name: mark for name, mark in marks.items() if mark}, safe="/")
        return f"{id}?{query}" if query else id

    async def _read(self) -> dict[str, list[_Version]]:
        """By id, in the order in which each was first stored."""
        turns: dict[str, list[_Version]] = {}
        for key, entries in groupby(await self.store.recall_recent(), lambda each: each.turn_id):
            id, _, query = key.rpartition("?")
            marks = dict(parse_qsl(query)) if id and query.startswith(("in=", "by=")) else {}
            version = _Version(key, marks.get("in", ""), marks.get("by", ""), [*entries])
            turns.setdefault(id if marks else key, []).append(version)
        return turns

    def _nearest(self, id: str, versions: list[_Version]) -> _Version:
        """This notebook's own, or else that of an earlier name of it, or else the newest."""

        def nearness(version: _Version) -> tuple[bool, bool, bool, datetime]:
            paths = (self.notebook, version.notebook or self.notebook)
            was_renamed = [*map(os.path.exists, paths)] == [True, False]
            is_own = version.key == self._key(id)
            return is_own, was_renamed, not version.notebook, version.created_at

        return max(versions, key=nearness) if len(versions) > 1 else versions[0]

    async def _remove(self, id: str, versions: list[_Version]) -> None:
        # Another notebook's version must stay, and must not show here in place of this one's.
        is_shared = any(each.key != self._key(id) for each in versions)
        await self.replace_turn(id, [GarrisonEntry(message=_removal())] * is_shared)

    def _fit(self, entry: GarrisonEntry, key: str) -> GarrisonEntry:
        # The facts are uncut, and only records read them, so their form in a record will do.
        facts = self.matcher.bounded(entry.message.facts)
        message = masked_message(entry.message.model_copy(update={"facts": facts}))
        return entry.model_copy(update={"turn_id": key, "message": message})


def _removal() -> Message:
    return Message(role="user")
