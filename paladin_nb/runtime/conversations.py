"""Which conversation an agent keeps, and which of its turns belongs to which cell.

A copy of a notebook has the same cell ids. So a turn is stored under its cell's id and its
notebook's path, and a notebook changes only its own turns. For a cell that it has not run, it sees
the turn of the notebook that it was copied or renamed from. docs/memory.md has the format.
"""

from __future__ import annotations

import getpass
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode
from uuid import uuid4

from paladin_nb.adapters.records.matching import Matcher
from paladin_nb.adapters.records.record import digest
from paladin_nb.adapters.secrets import masked, masked_message
from paladin_nb.adapters.stores import open_garrison
from paladin_nb.adapters.stores.garrison import GarrisonQueries, InMemoryGarrison, last
from paladin_nb.core import prompts
from paladin_nb.core.agent import NO_NAME, Paladin
from paladin_nb.core.context import notify
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import GarrisonEntry, GarrisonPort, turns_before

Turn = tuple[GarrisonPort, str]


class Conversations:
    """A cell's n-th turn in a conversation has the id "USER/CELL:n", so a re-run replaces it.

    The user is in the id because every copy of a class's notebook has the same cell ids. Stores
    hold these ids for good. `notebook` is the path of the one that this kernel runs.

    A kernel is told that path only when it starts, so after Save As it is the original's until a
    restart. Where the front end gives no path, the folder stands in.
    """

    def __init__(self, matcher: Matcher | None = None) -> None:
        self.notebook = ""
        self._matcher = matcher or Matcher()
        self._open: dict[Hashable, OwnTurns] = {}
        # The model object that each agent with no name was first seen with, by conversation.
        self._ports: dict[Hashable, object] = {}
        self._cell: str | None = None
        self._began = datetime.now(UTC)
        # For each cell, the turns of its latest run, and those left from the run before.
        self._turns: dict[str, list[Turn]] = {}
        self._stale: list[Turn] = []
        # When each cell was deleted, or began a run that it ended. Its older turns are lost.
        self._settled: dict[str, datetime] = {}

    def garrison_for(self, agent: Paladin) -> GarrisonPort | None:
        """The conversation of an agent that has `memory`, or names a `conversation`."""
        memory = agent.memory
        if memory is False or (memory is None and agent.conversation is None):
            return None
        if memory is True or memory is None:
            return self._in_memory(agent)
        if isinstance(memory, str):
            return self._stored(agent, memory)
        if isinstance(memory, GarrisonPort):
            return self._view(id(memory), memory, self.notebook)
        raise ConfigurationError("memory must be True, False, a store's URL or a GarrisonPort.")

    def named(self, name: str) -> GarrisonPort | None:
        """The conversation of this name in the kernel's memory, if there is one."""
        return self._open.get(name)

    def _in_memory(self, agent: Paladin) -> OwnTurns:
        key: Hashable = agent.conversation or agent.name
        is_built_in = agent.system_prompt == prompts.ANALYST and not (agent.model or agent.base_url)
        if _is_unnamed(agent) and not is_built_in:
            key = (_fingerprint(agent), id(_port_of(agent)))
            self._ports[key] = _port_of(agent)  # While it is kept, no other can take its id.
        return self._open.get(key) or self._view(key, InMemoryGarrison())

    def _stored(self, agent: Paladin, url: str) -> OwnTurns:
        name = agent.conversation or f"{_user()}/{agent.name}"
        mark = _fingerprint(agent) if _is_unnamed(agent) else ""
        refusal = (
            f"The stored conversation {name} belongs to another agent with no name. Give this "
            f'one a name= for a conversation of its own, or conversation="{name}" to go on there.'
        )
        key, port = (url, name, mark), _port_of(agent)
        if mark and self._ports.setdefault(key, port) is not port:
            raise ConfigurationError(refusal)
        return self._open.get(key) or self._view(
            key, open_garrison(url, name), self.notebook, mark, refusal
        )

    def _view(self, key: Hashable, store: GarrisonPort, *marks: str) -> OwnTurns:
        return self._open.setdefault(key, OwnTurns(store, self._matcher, self._adopt, *marks))

    def next_turn_id(self, garrison: GarrisonPort) -> str:
        turn_id = self._peek(garrison)
        if self._cell is not None:
            self._turns.setdefault(self._cell, []).append((garrison, turn_id))
        return turn_id

    async def has_history(self, agent: Paladin) -> bool:
        """Whether the agent's next run will see any earlier turn."""
        garrison = self.garrison_for(agent)
        if garrison is None:
            return False
        return bool(turns_before(await garrison.recall_recent(), self._peek(garrison)))

    def _peek(self, garrison: GarrisonPort) -> str:
        if self._cell is None:
            return uuid4().hex
        count = sum(each is garrison for each, _ in self._turns.get(self._cell, []))
        return f"{_user()}/{self._cell}:{count}"

    def _adopt(self, garrison: OwnTurns, turn_id: str, created_at: datetime) -> bool:
        """Ties a stored turn to its cell. False if this kernel saw that cell lose the turn."""
        user, _, rest = turn_id.partition("/")
        cell, turn = rest.rpartition(":")[0], (garrison, turn_id)
        if not cell or user != _user() or turn in self._turns.get(cell, []):
            return True
        if cell in self._settled and created_at < self._settled[cell]:
            return False
        owned = self._stale if cell == self._cell else self._turns.setdefault(cell, [])
        if turn not in owned:
            owned.append(turn)
        return True

    def begin_cell(self, cell: str | None) -> None:
        self._cell, self._began = cell, datetime.now(UTC)
        self._stale = self._turns.pop(cell, []) if cell else []
        self._settled.pop(cell or "", None)

    def end_cell(self, *, succeeded: bool) -> list[Turn]:
        """The turns that this cell had and no longer has. A cell that failed keeps them all."""
        cell, self._cell = self._cell, None
        kept = self._turns.get(cell or "", [])
        stale, self._stale = [turn for turn in self._stale if turn not in kept], []
        if cell and succeeded:
            self._settled[cell] = self._began
        elif cell and stale:
            self._turns[cell] = kept + stale
            return []
        return stale

    def delete_cells(self, cells: Iterable[str]) -> list[Turn]:
        """The turns of cells that the user deleted. Those in a store not yet read go when it is.

        The front end reports a deleted cell once, with the next cell that runs. If that kernel
        never reads a stored conversation, the turn stays there until the conversation is cleared.
        """
        # A cell that was deleted and then brought back is reported as deleted when it runs.
        deleted = [cell for cell in cells if cell != self._cell]
        self._settled.update(dict.fromkeys(deleted, self._began))
        return [turn for cell in deleted for turn in self._turns.pop(cell, [])]

    async def drop_turns(self, turns: list[Turn]) -> None:
        """A store that is down costs one warning, not the cell. Its next reading drops them."""
        down: list[GarrisonPort] = []
        for garrison, turn_id in turns:
            assert isinstance(garrison, OwnTurns)
            try:
                if garrison not in down:
                    await garrison.drop_turn(turn_id, before=self._began)
            except Exception as error:
                down.append(garrison)
                notify(f"An old turn was not removed from the conversation: {error}", warning=True)


def _is_unnamed(agent: Paladin) -> bool:
    return agent.name == NO_NAME and agent.conversation is None


def _port_of(agent: Paladin) -> object:
    return None if isinstance(agent.model, str) else agent.model


def _fingerprint(agent: Paladin) -> str:
    """What tells agents with no name apart: what they are for, and where their turns are sent."""
    prompt = "" if agent.system_prompt == prompts.ANALYST else agent.system_prompt
    return digest(masked([prompt, getattr(agent.model, "model_id", agent.model), agent.base_url]))


def _user() -> str:
    # On a hub, everyone's account is often the same one.
    try:
        name = os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    except (KeyError, OSError, ImportError):
        name = "user"
    return name.replace("/", "%2F")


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
class OwnTurns(GarrisonQueries):
    """Implements `GarrisonPort`. What it stores is masked, and bounded in size.

    `keeps` is told of each turn that is read, and says whether its cell still has it. `notebook`
    is empty where no other can reach the conversation. `agent` stands for an agent with no name:
    any other such agent is refused with `refusal`.
    """

    store: GarrisonPort
    matcher: Matcher
    keeps: Callable[[OwnTurns, str, datetime], bool]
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

    async def forget_all(self) -> None:
        await self.store.forget_all()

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
        facts = self.matcher.bounded(entry.message)
        message = masked_message(entry.message.model_copy(update={"facts": facts}))
        return entry.model_copy(update={"turn_id": key, "message": message})


def _removal() -> Message:
    return Message(role="user")
