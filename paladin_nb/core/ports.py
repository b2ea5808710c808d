"""The ports. Every implementation must be safe for concurrent use."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Iterable, Sequence
from typing import Protocol, runtime_checkable

from paladin_nb.core.agent import Paladin
from paladin_nb.core.armaments import Armament, ArmamentCall, ArmamentResult
from paladin_nb.core.context import Attempt, Run
from paladin_nb.core.events import Sink
from paladin_nb.core.llm import LlmEvent, LlmRequest
from paladin_nb.core.memory import GarrisonEntry, GarrisonStats
from paladin_nb.core.messages import Message
from paladin_nb.core.results import PaladinResult, PaladinStreamChunk, StopReason


@runtime_checkable
class LlmPort(Protocol):
    """A model."""

    @property
    def model_id(self) -> str: ...

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        """Yields any deltas and then one `Reply`, or raises `LlmError`.

        A stream that ends with no `Reply` counts as cut off. Closing it must free its connection.
        """


@runtime_checkable
class ArsenalPort(Protocol):
    """The tools of an agent."""

    async def list_armaments(self) -> list[Armament]: ...

    async def invoke(self, call: ArmamentCall) -> ArmamentResult:
        """Runs a tool. Raises `ArsenalError` if it could not be run to its end."""

    def validate_call(self, call: ArmamentCall) -> None:
        """Raises `ToolNotFound` or `InvalidArguments` unless the call fits its tool's schema."""


@runtime_checkable
class ArsenalRegistry(Protocol):
    """A catalogue of tools. What it returns is a copy."""

    async def register(self, armament: Armament) -> None:
        """Replaces a namesake. Raises `InvalidArguments` for a blank name or an invalid schema."""

    async def register_all(self, armaments: Iterable[Armament]) -> None:
        """Registers all of them or, if one is refused, none."""

    async def unregister(self, name: str) -> Armament | None: ...

    async def get(self, name: str) -> Armament | None: ...

    async def list_armaments(self) -> list[Armament]:
        """Every tool, sorted by name."""


@runtime_checkable
class GarrisonPort(Protocol):
    """One named conversation. A turn's entries stay together, where the turn was first stored."""

    async def remember(self, entry: GarrisonEntry) -> None: ...

    async def replace_turn(self, turn_id: str, entries: Sequence[GarrisonEntry]) -> None:
        """Replaces a turn in place, or appends a new one. No entries deletes the turn."""

    async def recall_recent(self, limit: int | None = None) -> list[GarrisonEntry]:
        """The last `limit` entries, or all of them, oldest first."""

    async def search(self, query: str, limit: int) -> list[GarrisonEntry]:
        """The last `limit` entries whose content holds `query` in any letter case, oldest first."""

    async def forget_all(self) -> None: ...

    async def stats(self) -> GarrisonStats: ...


@runtime_checkable
class PaladinPort(Protocol):
    """Runs agents and teams."""

    async def execute(self, paladin: Agent, input: str) -> PaladinResult: ...

    def execute_stream(
        self, paladin: Agent, input: str
    ) -> AsyncGenerator[PaladinStreamChunk, None]:
        """Yields text deltas and exactly one final chunk. Closing it early cancels the run."""

    def validate(self, paladin: Agent) -> None:
        """Raises `ConfigurationError`, naming the field."""


class Start(Protocol):
    """Runs an agent inside the current run, and also gives its events to `sink`."""

    def __call__(
        self,
        agent: Agent,
        task: Message,
        *,
        label: str,
        sink: Sink | None = None,
        attempt: Attempt | None = None,
    ) -> Awaitable[PaladinResult]:
        """`label` is unique among the current run's children."""


class Runner(Protocol):
    """What a team is given to run its members."""

    @property
    def run(self) -> Start: ...

    def resolve(self, reference: Agent | str) -> Agent:
        """The agent or team that a name stands for now."""


@runtime_checkable
class Team(Protocol):
    """A pattern of agents, which is accepted wherever one agent is."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def timeout(self) -> float: ...

    def check(self) -> None:
        """Raises `ConfigurationError` if the team cannot run."""

    async def conduct(self, task: Message, scope: Run, runner: Runner) -> StopReason:
        """Does the work, keeping `scope.draft` up to date so that a timeout loses nothing."""


Agent = Paladin | Team
