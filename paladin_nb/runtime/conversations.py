"""Which conversation an agent keeps, and which of its turns belongs to which cell."""

from collections import defaultdict
from collections.abc import Iterable
from uuid import uuid4

from paladin_nb.adapters.garrison.in_memory import InMemoryGarrison
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.memory import turns_before
from paladin_nb.core.ports import GarrisonPort


class Conversations:
    """A cell's n-th turn in a conversation has the id "CELL:n", so a re-run replaces it."""

    def __init__(self) -> None:
        self.in_memory: defaultdict[str, GarrisonPort] = defaultdict(InMemoryGarrison)
        self._cell: str | None = None
        # For each cell, the turns of its latest run, and those left from the run before.
        self._turns: dict[str, list[tuple[GarrisonPort, str]]] = {}
        self._stale: list[tuple[GarrisonPort, str]] = []

    def garrison_for(self, agent: Paladin) -> GarrisonPort | None:
        """The conversation of an agent that has `memory`, or names a `conversation`."""
        memory = agent.memory
        if memory is False or (memory is None and agent.conversation is None):
            return None
        if memory is True or memory is None:
            return self.in_memory[agent.conversation or agent.name]
        if isinstance(memory, GarrisonPort):
            return memory
        raise ConfigurationError("memory must be True, False or a GarrisonPort.")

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
        return f"{self._cell}:{count}"

    def begin_cell(self, cell: str | None) -> None:
        self._cell = cell
        self._stale = self._turns.pop(cell, []) if cell else []

    def end_cell(self, *, succeeded: bool) -> list[tuple[GarrisonPort, str]]:
        """The turns that this cell had and no longer has. A cell that failed keeps them all."""
        cell, self._cell = self._cell, None
        kept = self._turns.get(cell or "", [])
        stale, self._stale = [turn for turn in self._stale if turn not in kept], []
        if cell and stale and not succeeded:
            self._turns[cell] = kept + stale
            return []
        return stale

    def delete_cells(self, cells: Iterable[str]) -> list[tuple[GarrisonPort, str]]:
        """The turns of cells that the user deleted."""
        return [turn for cell in cells for turn in self._turns.pop(cell, [])]


async def drop_turns(turns: list[tuple[GarrisonPort, str]]) -> None:
    for garrison, turn_id in turns:
        await garrison.replace_turn(turn_id, [])
