"""The ports: the interfaces through which the core reaches models, tools and memory.

In Paladin's words, an armament is a tool, an arsenal a set of them, and a garrison a conversation.
Every implementation must be safe for concurrent use.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from itertools import groupby, takewhile
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable
from uuid import uuid4

from pydantic import Field

from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import Attempt, Run
from paladin_nb.core.events import Sink
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply
from paladin_nb.core.messages import Frozen, Message
from paladin_nb.core.results import PaladinResult, PaladinStreamChunk, StopReason
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult

if TYPE_CHECKING:
    from paladin_nb.core.members import Perform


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

    @property
    def perform(self) -> Perform: ...

    def look_up(self, name: str) -> Any:
        """The agent, team or function that a name stands for now."""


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

    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        """Does the work, keeping `run.draft` up to date so that a timeout loses nothing."""


Agent = Paladin | Team


class GarrisonEntry(Frozen):
    """A message, with the turn that it belongs to. A turn is a task and all that answered it."""

    message: Message
    turn_id: str = Field(default_factory=lambda: uuid4().hex)
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class GarrisonStats(Frozen):
    """The size of a conversation. `characters` counts the messages' content."""

    entry_count: int = 0
    turn_count: int = 0
    characters: int = 0


def turns_before(
    entries: Iterable[GarrisonEntry], turn_id: str | None = None
) -> tuple[tuple[Message, ...], ...]:
    """The whole turns that precede `turn_id`, or all of them if it is not there."""
    earlier = takewhile(lambda entry: entry.turn_id != turn_id, entries)
    return tuple(
        tuple(entry.message for entry in turn)
        for _, turn in groupby(earlier, key=lambda entry: entry.turn_id)
    )


class LlmWrapper:
    """The base of an `LlmPort` that adds one concern, such as retries or records, to another."""

    def __init__(self, llm: LlmPort) -> None:
        self.model_id, self._llm = llm.model_id, llm

    async def _forward(
        self, request: LlmRequest, on_reply: Callable[[Reply], Reply]
    ) -> AsyncGenerator[LlmEvent, None]:
        """The inner stream, with its reply passed through `on_reply`."""
        async with aclosing(self._llm.stream(request)) as events:
            async for event in events:
                yield on_reply(event) if isinstance(event, Reply) else event
