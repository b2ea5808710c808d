"""`PaladinExecutionService`: gives an agent its ports and runs it."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any
from uuid import uuid4

from paladin_nb.core.agent import Paladin
from paladin_nb.core.armaments import PYTHON_TOOL
from paladin_nb.core.chunks import Chunker
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.events import Event, RunEnded, Sink
from paladin_nb.core.loop import ReasoningLoop
from paladin_nb.core.memory import GarrisonEntry, turns_before
from paladin_nb.core.messages import Message, user_message
from paladin_nb.core.ports import Agent, ArsenalPort, GarrisonPort, LlmPort
from paladin_nb.core.results import PaladinResult, PaladinStreamChunk, StopReason
from paladin_nb.core.scope import Scope, current_scope, notify, open_run
from paladin_nb.core.typed import answer_type


class PaladinExecutionService:
    """Implements `PaladinPort`. Each port may also be a function from an agent to its port.

    `resolve` finds the agent that a name stands for. `turn_id` names the turn that a run stores
    in a conversation: a run that reuses an id replaces that turn, and sees only those before it.
    """

    def __init__(
        self,
        llm: LlmPort | Callable[[Paladin], LlmPort],
        arsenal: ArsenalPort | Callable[[Paladin], ArsenalPort | None] | None = None,
        garrison: GarrisonPort | Callable[[Paladin], GarrisonPort | None] | None = None,
        *,
        resolve: Callable[[str], Agent] | None = None,
        turn_id: Callable[[GarrisonPort], str] = lambda garrison: uuid4().hex,
    ) -> None:
        self._llm: Callable[[Paladin], LlmPort] = _per_agent(llm, "stream")
        self._arsenal: Callable[[Paladin], ArsenalPort | None] = _per_agent(arsenal, "invoke")
        self._garrison: Callable[[Paladin], GarrisonPort | None] = _per_agent(garrison, "remember")
        self._resolve, self._turn_id = resolve, turn_id

    def validate(self, paladin: Agent) -> None:
        if not isinstance(paladin, Paladin) and not hasattr(paladin, "conduct"):
            raise ConfigurationError(
                f"Expected an agent or a team, not a {type(paladin).__name__}."
            )
        paladin.check()
        if isinstance(paladin, Paladin) and paladin.output is not None:
            answer_type(paladin.output)

    async def execute(self, paladin: Agent, input: str) -> PaladinResult:
        return await self.run(paladin, user_message(input))

    async def execute_stream(
        self, paladin: Agent, input: str
    ) -> AsyncGenerator[PaladinStreamChunk, None]:
        chunker = Chunker()
        async with aclosing(self.events(paladin, input)) as events:
            async for event in events:
                if chunk := chunker.chunk(event):
                    yield chunk
        assert isinstance(event, RunEnded)
        yield chunker.last(event.result)

    async def events(self, paladin: Agent, input: str) -> AsyncGenerator[Event, None]:
        """Every event of a run and of the runs inside it. Closing it early cancels the run."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        task = asyncio.create_task(self.run(paladin, user_message(input), sink=queue.put_nowait))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def run(
        self, agent: Agent, task: Message, *, label: str = "", sink: Sink | None = None
    ) -> PaladinResult:
        """Runs an agent or a team, inside the current run if there is one."""
        self.validate(agent)
        if isinstance(agent, Paladin):
            work = partial(self._take_turn, agent)
            # An agent that can use the variables must be told of them, whoever wrote its task.
            if (parent := current_scope.get()) and PYTHON_TOOL in agent.tools:
                task = task.attach(parent.attachments)
        else:
            work = partial(agent.conduct, task, runner=self)
        return await open_run(agent.name, task, work, timeout=agent.timeout, label=label, sink=sink)

    def resolve(self, reference: Agent | str) -> Agent:
        if not isinstance(reference, str):
            return reference
        if self._resolve is None:
            raise ConfigurationError(f"This service cannot look up {reference!r}. Pass resolve=.")
        return self._resolve(reference)

    async def _take_turn(self, agent: Paladin, scope: Scope) -> StopReason:
        llm, arsenal, garrison = self._llm(agent), self._arsenal(agent), self._garrison(agent)
        if garrison is None:
            return await ReasoningLoop(agent, scope, llm, arsenal).run()
        turn_id = self._turn_id(garrison)
        history = turns_before(await garrison.recall_recent(), turn_id)
        loop = ReasoningLoop(agent, scope, llm, arsenal, history)
        try:
            return await loop.run()
        finally:
            await _store(garrison, turn_id, loop.turn)


async def _store(garrison: GarrisonPort, turn_id: str, turn: list[Message]) -> None:
    # A task that the model never answered would only confuse the next turn.
    entries = [GarrisonEntry(message=each, turn_id=turn_id) for each in turn if len(turn) > 1]
    try:
        await garrison.replace_turn(turn_id, entries)
    except Exception as error:
        notify(f"This turn was not saved to the conversation: {error}", warning=True)


def _per_agent(port: Any, method: str) -> Callable[[Paladin], Any]:
    if port is None or hasattr(port, method):
        return lambda agent: port
    return partial(port)
