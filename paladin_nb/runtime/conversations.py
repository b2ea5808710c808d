"""Which conversation an agent keeps, and which of its turns belongs to which cell."""

import getpass
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from uuid import uuid4

from paladin_nb.adapters.garrison.in_memory import InMemoryGarrison
from paladin_nb.adapters.stores import open_garrison
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.memory import GarrisonEntry, GarrisonStats, turns_before
from paladin_nb.core.ports import GarrisonPort
from paladin_nb.core.scope import notify

Turn = tuple[GarrisonPort, str]


class Conversations:
    """A cell's n-th turn in a conversation has the id "USER/CELL:n", so a re-run replaces it.

    The user is in the id because every copy of a class's notebook has the same cell ids. The
    notebook's name is not, because it changes and its cells stay. Stores hold these ids for good.
    """

    def __init__(self) -> None:
        self.in_memory: defaultdict[str, GarrisonPort] = defaultdict(InMemoryGarrison)
        self._stored: dict[tuple[str, str], GarrisonPort] = {}
        self._cell: str | None = None
        # For each cell, the turns of its latest run, and those left from the run before.
        self._turns: dict[str, list[Turn]] = {}
        self._stale: list[Turn] = []
        # The cells that ran to their end or were deleted. They have no turns but those above.
        self._settled: set[str] = set()

    def garrison_for(self, agent: Paladin) -> GarrisonPort | None:
        """The conversation of an agent that has `memory`, or names a `conversation`."""
        memory = agent.memory
        if memory is False or (memory is None and agent.conversation is None):
            return None
        if memory is True or memory is None:
            return self.in_memory[agent.conversation or agent.name]
        if isinstance(memory, str):
            return self._open(memory, agent.conversation or f"{_user()}/{agent.name}")
        if isinstance(memory, GarrisonPort):
            return memory
        raise ConfigurationError("memory must be True, False, a store's URL or a GarrisonPort.")

    def _open(self, url: str, name: str) -> GarrisonPort:
        if (url, name) not in self._stored:
            self._stored.setdefault((url, name), _Inherited(open_garrison(url, name), self._adopt))
        return self._stored[url, name]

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

    def _adopt(self, turn: Turn) -> bool:
        """Ties a stored turn to its cell. False if this kernel saw that cell lose the turn."""
        user, _, rest = turn[1].partition("/")
        cell = rest.rpartition(":")[0]
        if not cell or user != _user() or turn in self._turns.get(cell, []):
            return True
        if cell in self._settled:
            return False
        owned = self._stale if cell == self._cell else self._turns.setdefault(cell, [])
        if turn not in owned:
            owned.append(turn)
        return True

    def begin_cell(self, cell: str | None) -> None:
        self._cell = cell
        self._stale = self._turns.pop(cell, []) if cell else []
        self._settled.discard(cell)

    def end_cell(self, *, succeeded: bool) -> list[Turn]:
        """The turns that this cell had and no longer has. A cell that failed keeps them all."""
        cell, self._cell = self._cell, None
        kept = self._turns.get(cell or "", [])
        stale, self._stale = [turn for turn in self._stale if turn not in kept], []
        if cell and succeeded:
            self._settled.add(cell)
        elif cell and stale:
            self._turns[cell] = kept + stale
            return []
        return stale

    def delete_cells(self, cells: Iterable[str]) -> list[Turn]:
        """The turns of cells that the user deleted. Those in a store not yet read go when it is."""
        # A cell that was deleted and then brought back is reported as deleted when it runs.
        deleted = [cell for cell in cells if cell != self._cell]
        self._settled.update(deleted)
        return [turn for cell in deleted for turn in self._turns.pop(cell, [])]


class _Inherited:
    """A stored conversation, whose turns may be older than this kernel. Reading it adopts them."""

    def __init__(self, stored: GarrisonPort, adopt: Callable[[Turn], bool]) -> None:
        self._stored, self._adopt = stored, adopt

    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]:
        entries = await self._stored.recall_recent(limit)
        turn_ids = dict.fromkeys(entry.turn_id for entry in entries)
        lost = {turn_id for turn_id in turn_ids if not self._adopt((self, turn_id))}
        await drop_turns([(self, turn_id) for turn_id in lost])
        return [entry for entry in entries if entry.turn_id not in lost]

    async def remember(self, entry: GarrisonEntry) -> None:
        await self._stored.remember(entry)

    async def replace_turn(self, turn_id: str, entries: Sequence[GarrisonEntry]) -> None:
        await self._stored.replace_turn(turn_id, entries)

    async def search(self, query: str, limit: int) -> list[GarrisonEntry]:
        return await self._stored.search(query, limit)

    async def forget_all(self) -> None:
        await self._stored.forget_all()

    async def stats(self) -> GarrisonStats:
        return await self._stored.stats()


async def drop_turns(turns: list[Turn]) -> None:
    """A store that is down costs one warning, not the cell. Its next reading drops the turns."""
    down: list[GarrisonPort] = []
    for garrison, turn_id in turns:
        try:
            if garrison not in down:
                await garrison.replace_turn(turn_id, [])
        except Exception as error:
            down.append(garrison)
            notify(f"An old turn was not removed from the conversation: {error}", warning=True)


def _user() -> str:
    # On a hub, everyone's account is often the same one.
    try:
        name = os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    except (KeyError, OSError, ImportError):
        name = "user"
    return name.replace("/", "%2F")
