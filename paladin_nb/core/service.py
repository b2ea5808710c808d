"""`PaladinExecutionService`: gives an agent its ports and runs it."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from functools import partial
from typing import Any
from uuid import uuid4

from paladin_nb.core.agent import DEFAULT_LOOPS, Paladin
from paladin_nb.core.context import Attempt, Run, current, notify, open_run
from paladin_nb.core.delegation import require_agent, runs_code
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.events import Asked, Event, Replied, RunEnded, RunStarted, Sink, Streamed
from paladin_nb.core.handoffs import HandoffArsenal, specialist_of
from paladin_nb.core.llm import Restart, TextDelta
from paladin_nb.core.loop import ReasoningLoop
from paladin_nb.core.members import Perform, perform_directly
from paladin_nb.core.messages import Message, user_message
from paladin_nb.core.output_types import answer_type
from paladin_nb.core.planning import MAX_SUBTASKS, Planning
from paladin_nb.core.ports import (
    Agent,
    ArsenalPort,
    GarrisonEntry,
    GarrisonPort,
    LlmPort,
    turns_before,
)
from paladin_nb.core.results import ChunkMetadata, PaladinResult, PaladinStreamChunk, StopReason

History = tuple[tuple[Message, ...], ...]


class PaladinExecutionService:
    """Implements `PaladinPort`. Each port may also be a function from an agent to its port.

    `resolve` finds the agent that a name stands for. `turn_id` names the turn that a run stores
    in a conversation: a run that reuses an id replaces that turn, and sees only those before it.
    `perform` calls a team's functions, and asks its people.
    """

    def __init__(
        self,
        llm: LlmPort | Callable[[Paladin], LlmPort],
        arsenal: ArsenalPort | Callable[[Paladin], ArsenalPort | None] | None = None,
        garrison: GarrisonPort | Callable[[Paladin], GarrisonPort | None] | None = None,
        *,
        resolve: Callable[[str], Any] | None = None,
        turn_id: Callable[[GarrisonPort], str] = lambda garrison: uuid4().hex,
        perform: Perform = perform_directly,
    ) -> None:
        self._llm: Callable[[Paladin], LlmPort] = _per_agent(llm, "stream")
        self._arsenal: Callable[[Paladin], ArsenalPort | None] = _per_agent(arsenal, "invoke")
        self._garrison: Callable[[Paladin], GarrisonPort | None] = _per_agent(garrison, "remember")
        self._resolve, self._turn_id, self.perform = resolve, turn_id, perform

    def validate(self, paladin: Agent) -> None:
        require_agent(paladin).check()
        if not isinstance(paladin, Paladin):
            return
        if paladin.output is not None:
            answer_type(paladin.output)
        if paladin.max_loops.plans and paladin.max_loops.limit > MAX_SUBTASKS:
            raise ConfigurationError(f"max_loops allows at most {MAX_SUBTASKS} subtasks.")

    async def execute(self, paladin: Agent, input: str) -> PaladinResult:
        return await self.run(paladin, user_message(input))

    async def execute_stream(
        self, paladin: Agent, input: str
    ) -> AsyncGenerator[PaladinStreamChunk, None]:
        chunker = Chunker()
        async with aclosing(self.events(paladin, input)) as events:
            async for event in events:
                for chunk in chunker.chunks(event):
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
        self,
        agent: Agent,
        task: Message,
        *,
        label: str = "",
        sink: Sink | None = None,
        attempt: Attempt | None = None,
        history: History = (),
    ) -> PaladinResult:
        """Runs an agent or a team, inside the current run if there is one.

        `history` is the earlier turns that an agent sees if it keeps no conversation of its own.
        """
        self.validate(agent)
        # An agent that can use the variables must be told of them, whoever wrote its task.
        if runs_code(agent) and not task.attachments and (up := current().run):
            task = task.attach(up.attachments)

        async def work(run: Run) -> StopReason:
            if isinstance(agent, Paladin):
                return await self._take_turn(agent, run, history)
            return await agent.conduct(task, run, self)

        return await open_run(agent, task, work, label, sink, attempt)

    def look_up(self, name: str) -> Any:
        if self._resolve is None:
            raise ConfigurationError(f"This service cannot look up {name!r}. Pass resolve=.")
        return self._resolve(name)

    async def _take_turn(self, agent: Paladin, run: Run, history: History) -> StopReason:
        answer = self._plan if agent.max_loops.plans else self._reason
        garrison = self._conversation(agent, run)
        turn = [run.task]
        if garrison is None:
            return await answer(agent, run, history, turn)
        turn_id = self._turn_id(garrison)
        entries = await garrison.recall_recent()
        earlier = [each.message for each in entries if each.turn_id == turn_id]
        reason = StopReason.FAILED
        try:
            reason = await answer(agent, run, turns_before(entries, turn_id), turn)
            return reason
        finally:
            if reason.is_successful() or not _is_finished(earlier, agent):
                await _store(garrison, turn_id, turn)

    def _conversation(self, agent: Paladin, run: Run) -> GarrisonPort | None:
        asks_for_one = agent.memory is not None or agent.conversation is not None
        if agent.memory is False or (run.parent and not asks_for_one):
            return None
        return self._garrison(agent)

    async def _reason(
        self, agent: Paladin, run: Run, history: History, turn: list[Message]
    ) -> StopReason:
        """Runs the loop, and leaves in `turn` what a conversation should keep."""
        llm = self._llm(agent)
        only_decides = agent.stands_for is not None and not agent.tools
        arsenal = None if only_decides else self._arsenal(agent)
        if agent.handoffs:
            arsenal = HandoffArsenal(agent, run, self, arsenal)
        loop = ReasoningLoop(agent, run, llm, arsenal, history)
        try:
            return await loop.run()
        finally:
            turn[:] = loop.turn

    async def _plan(
        self, agent: Paladin, run: Run, history: History, turn: list[Message]
    ) -> StopReason:
        """`_reason` for an agent that plans. The last step is this run's own, so it streams."""
        for reference in agent.handoffs:
            specialist_of(reference, self)
        last_task = await Planning(agent, run, partial(self.run, history=history)).prepare()
        if last_task is None:
            return StopReason.TIMEOUT
        writer = agent.replace(max_loops=DEFAULT_LOOPS, tools=(), handoffs=())
        loop = ReasoningLoop(writer, run, self._llm(agent), None, history)
        loop.turn[0] = last_task
        reason = await loop.run()
        if not loop.turn[-1].calls and loop.turn[-1].role == "assistant":
            turn.append(loop.turn[-1])
        return reason


def _is_finished(turn: list[Message], agent: Paladin) -> bool:
    """Whether a stored turn ends in an answer or a stop word. Only such a turn replaces it."""
    replies = [message for message in turn if message.role == "assistant"]
    if not replies:
        return False
    is_answer = turn[-1] is replies[-1] and not replies[-1].calls
    return is_answer or any(word in replies[-1].content for word in agent.stop_words)


async def _store(garrison: GarrisonPort, turn_id: str, turn: list[Message]) -> None:
    if len(turn) == 1:  # Never answered, so the conversation stays as it was.
        return
    entries = [GarrisonEntry(message=each, turn_id=turn_id) for each in turn]
    try:
        await garrison.replace_turn(turn_id, entries)
    except Exception as error:
        notify(f"This turn was not saved to the conversation: {error}", warning=True)


def _per_agent(port: Any, method: str) -> Callable[[Paladin], Any]:
    if port is None or hasattr(port, method):
        return lambda agent: port
    return partial(port)


class Chunker:
    """Passes on the outermost run's own text, or that of the member that has the last word.

    A chunk cannot be taken back, so when a reply starts again, what it repeats is skipped.
    """

    def __init__(self) -> None:
        self._root: int | None = None
        self._speakers: set[int | None] = set()
        self._loop = 0
        self._tokens = 0
        self._spoke = False
        self._sent: list[str] = []
        self._to_skip = ""
        self._skipped = ""

    def chunks(self, event: Event) -> Iterator[PaladinStreamChunk]:
        """The chunks for an event. The final chunk comes from `last`."""
        if isinstance(event, Streamed) and isinstance(event.delta, TextDelta):
            text = self._fresh(event.delta.text) if event.run in self._speakers else ""
        else:
            text = self._follow(event)
        if text:
            self._spoke = True
            metadata = ChunkMetadata(tokens=self._tokens, loop_count=self._loop)
            yield PaladinStreamChunk(text=text, metadata=metadata)

    def last(self, result: PaladinResult) -> PaladinStreamChunk:
        metadata = ChunkMetadata(tokens=result.token_count, loop_count=result.loop_count)
        return PaladinStreamChunk(is_final=True, metadata=metadata, result=result)

    def _follow(self, event: Event) -> str:
        """Keeps count, and gives any text that no delta has."""
        if self._root is None:
            self._root, self._speakers = event.run, {event.run}
        if isinstance(event, RunStarted) and event.has_last_word and event.parent in self._speakers:
            self._speakers.add(event.run)
        if isinstance(event, Replied):
            self._tokens += event.reply.usage.tokens
        if event.run not in self._speakers:
            return ""
        match event:
            case Asked():
                self._loop += 1
                self._sent, self._to_skip, self._skipped = [], "", ""
            case Streamed(delta=Restart()):
                self._to_skip, self._skipped = "".join(self._sent), ""
            case Replied(reply=reply) if not self._sent or self._to_skip:
                # The port sent no deltas, or its second try ended sooner than its first.
                return self._begin(reply.message.content)
            case RunEnded(result=result) if not self._spoke and event.run == self._root:
                return result.output
        return ""

    def _fresh(self, text: str) -> str:
        if not self._sent:
            return self._begin(text)
        if self._to_skip:
            if self._to_skip.startswith(text):
                self._to_skip, self._skipped = self._to_skip[len(text) :], self._skipped + text
                return ""
            if not text.startswith(self._to_skip):
                return self._begin(self._skipped + text)
            text, self._to_skip = text[len(self._to_skip) :], ""
        self._sent.append(text)
        return text

    def _begin(self, text: str) -> str:
        """Starts a reply's text, as a new paragraph if anything was said before."""
        if not text:
            return ""
        self._sent, self._to_skip = [text], ""
        return f"\n\n{text}" if self._spoke else text
