"""The reasoning loop: ask the model, check for a stop, run its tools, and go round again."""

import time
from contextlib import aclosing, nullcontext
from dataclasses import replace
from itertools import chain
from uuid import UUID, uuid4

from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.citations import DOCUMENTS
from paladin_nb.core.context import (
    Call,
    Run,
    all_or_none,
    entering,
    milliseconds_since,
    notify_root,
)
from paladin_nb.core.errors import ArsenalError, ExecutionError, LlmError, ToolNotFound
from paladin_nb.core.events import Asked, Notice, Position, Replied, Streamed, ToolEnded
from paladin_nb.core.facts import agent_facts, instructions_of
from paladin_nb.core.handoffs import TOOL_PREFIX
from paladin_nb.core.llm import OPTION_NOTES, LlmRequest, Reply, Restart, TextDelta
from paladin_nb.core.messages import Message, ToolCall, user_message
from paladin_nb.core.output_types import answer_type
from paladin_nb.core.ports import ArsenalPort, LlmPort
from paladin_nb.core.results import Step, StopReason
from paladin_nb.core.scopes import Branches
from paladin_nb.core.tools import (
    ArmamentCall,
    ArmamentResult,
    not_run,
    result_left,
    stopped,
    tool_message,
    whole_output,
)

MAX_CORRECTIONS = 2


class ReasoningLoop:
    """One turn of one agent. However it ends, each call in `turn` has exactly one result."""

    def __init__(
        self,
        agent: Paladin,
        run: Run,
        llm: LlmPort,
        arsenal: ArsenalPort | None = None,
        history: tuple[tuple[Message, ...], ...] = (),
    ) -> None:
        self.turn = [run.task]
        self._agent, self._run, self._llm = agent, run, llm
        self._arsenal, self._history = arsenal, history
        self._answer_type = None if agent.output is None else answer_type(agent.output)
        self._partial: list[str] = []
        self._corrections = 0

    async def run(self) -> StopReason:
        answered = False
        try:
            for _ in range(self._agent.max_loops.limit):
                self._run.draft.loop_count += 1
                message = await self._ask(await self._request())
                if word := self._stop_word_in(message):
                    return StopReason.stop_word(word)
                if message.calls:
                    await self._run_calls(message.calls)
                elif answered := self._accept(message.content):
                    return StopReason.COMPLETED
            return StopReason.MAX_LOOPS
        finally:
            self._close_calls(self.turn[-1].calls, {})
            if not answered:
                self._run.draft.output = self._text_so_far()

    async def _request(self) -> LlmRequest:
        tools = tuple(await self._arsenal.list_armaments()) if self._arsenal else ()
        if any(tool.source == DOCUMENTS for tool in tools):
            self._run.note_sources([*chain(*self._history, self.turn)])
        schema = self._answer_type.schema if self._answer_type else None
        told = (
            prompts.INSTRUCTIONS.format(server=server, text=text)
            for server, text in instructions_of(tools).items()
        )
        return LlmRequest(
            system="\n\n".join(filter(None, [self._agent.system_prompt, *told])),
            turn=tuple(self.turn),
            history=self._history,
            tools=tools,
            output_schema=schema,
            temperature=self._agent.temperature,
            max_tokens=self._agent.max_tokens,
            reasoning=self._agent.reasoning,
            options=self._agent.options,
            agent=self._agent.name,
            facts=agent_facts(self._agent, tools, schema),
        )

    async def _ask(self, request: LlmRequest) -> Message:
        run, emit = self._run.id, self._run.emit
        tools = tuple(tool.name for tool in request.tools)
        emit(
            Asked(run, self._llm.model_id, request.system, tools, len(self._history), self.turn[-1])
        )
        try:
            reply = await self._whole_reply(request)
        except LlmError as error:
            error.partial_text = error.partial_text or "".join(self._partial)
            raise
        self._partial = []
        self.turn.append(reply.message)
        self._run.add(self._position(0), doubts=reply.doubts)
        for note in filter(reply.notes.__contains__, OPTION_NOTES):
            reply = replace(reply, notes=tuple(each for each in reply.notes if each != note))
            emit(Notice(run, note, warning=True))
        emit(Replied(run, reply))
        return reply.message

    async def _whole_reply(self, request: LlmRequest) -> Reply:
        reply = None
        async with aclosing(self._llm.stream(request)) as stream:
            async for event in stream:
                if isinstance(event, Reply):
                    reply = event
                    continue
                if isinstance(event, TextDelta):
                    self._partial.append(event.text)
                elif isinstance(event, Restart):
                    self._partial = []
                self._run.emit(Streamed(self._run.id, event))
        if reply is None:
            raise LlmError("The model's reply was cut off before its end.", is_retryable=True)
        self._run.spend(reply.usage)
        if reply.finish == "length":
            self._partial = [reply.message.content]
            fix = "Raise max_tokens, or ask" if request.max_tokens else "Ask"
            raise LlmError(
                f"The model's reply was cut off by its token limit. {fix} for less at once."
            )
        return reply

    def _stop_word_in(self, message: Message) -> str | None:
        found = [word for word in self._agent.stop_words if word in message.content]
        return min(found, key=message.content.index, default=None)

    def _accept(self, answer: str) -> bool:
        """Takes the answer, or sends it back because it does not fit the output type."""
        draft = self._run.draft
        if self._answer_type is None:
            draft.output = answer
            return True
        try:
            draft.value, draft.output = self._answer_type.read(answer)
        except ValueError as error:
            if self._corrections == MAX_CORRECTIONS:
                raise ExecutionError(f"The answer does not fit the output type: {error}") from None
            self._corrections += 1
            correction = prompts.WRONG_ANSWER_TYPE.format(error=error)
            self.turn.append(user_message(correction, {"refused": "answer"}))
            return False
        return True

    async def _run_calls(self, calls: tuple[ToolCall, ...]) -> None:
        answers: dict[int, Message] = {}
        specialists = {
            str(index): call.name.removeprefix(TOOL_PREFIX)
            for index, call in enumerate(calls)
            if call.name.startswith(TOOL_PREFIX)
        }
        branches = Branches(self._run, dict.fromkeys(specialists, ()), specialists)

        async def answer(index: int, call: ToolCall) -> None:
            call_id, position = uuid4(), (self._run.draft.loop_count, index + 1)
            branch = branches.branch(str(index)) if str(index) in specialists else nullcontext()
            try:
                with entering(call=Call(call.id, position)), branch:
                    answers[index] = self._report(index, call, await self._invoke(call, call_id))
            except BaseException as error:  # The run is ending: keep what the call had come to.
                left = result_left(error, call_id) or stopped(call_id)
                answers[index] = self._report(index, call, left)
                raise

        try:
            await all_or_none(answer(index, call) for index, call in enumerate(calls))
        finally:
            branches.merge()
            self._close_calls(calls, answers)

    async def _invoke(self, call: ToolCall, call_id: UUID) -> ArmamentResult:
        """A call that cannot be made, or runs out of time, is a result for the model too."""
        started = time.perf_counter()
        try:
            if self._arsenal is None:
                raise ToolNotFound(prompts.NO_TOOLS)
            return await self._arsenal.invoke(
                ArmamentCall(tool_name=call.name, arguments=call.parsed(), call_id=call_id)
            )
        except ArsenalError as error:
            elapsed = milliseconds_since(started)
            return result_left(error, call_id) or ArmamentResult.failed(
                call_id, str(error), elapsed, fault=type(error).__name__
            )

    def _close_calls(self, calls: tuple[ToolCall, ...], answers: dict[int, Message]) -> None:
        """Adds a result for each call, in order. One that has no answer is marked as not run."""
        for index, call in enumerate(calls):
            self.turn.append(answers.get(index) or self._report(index, call, not_run(uuid4())))

    def _report(self, index: int, call: ToolCall, result: ArmamentResult) -> Message:
        message = tool_message(call, result)
        error = None if result.success else result.error or ""
        step = Step(
            self._agent.name, call.name, call.parsed_or_empty(), whole_output(result), error
        )
        self._run.add(self._position(index + 1), steps=[step], doubts=message.doubts)
        self._run.emit(ToolEnded(self._run.id, call, result, message.content))
        for change in result.changes:
            notify_root(self._run, change)
        return message

    def _position(self, call_number: int) -> Position:
        return (*self._run.position, self._run.draft.loop_count, call_number)

    def _text_so_far(self) -> str:
        said = [message.content for message in self.turn if message.role == "assistant"]
        return "\n\n".join(filter(None, [*said, "".join(self._partial)]))
