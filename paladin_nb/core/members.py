"""The members of a team that are not models: a function, and a person."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from paladin_nb.core.agent import unbound
from paladin_nb.core.context import Call, Run, entering
from paladin_nb.core.delegation import is_agent
from paladin_nb.core.errors import AnswerRequired, ArsenalError, ConfigurationError, ExecutionError
from paladin_nb.core.events import Called, ToolEnded
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.ports import Agent, Runner
from paladin_nb.core.results import PaladinResult, Step, StopReason
from paladin_nb.core.tools import (
    REFUSED,
    ArmamentCall,
    ArmamentResult,
    output_text,
    result_left,
    stopped,
    whole_output,
)

INPUT = "input"
NO_ONE_TO_ASK = (
    "The team needs a person's answer. No one can be asked here, and none is recorded for this "
    "input. Run it once where you can type."
)


class Performed(NamedTuple):
    """`value` is what a function returned, if it ran."""

    result: ArmamentResult
    value: Any = None


@dataclass(frozen=True)
class Performer:
    """Implements `Team`. Its run is one call, which is shown and counted as a tool's is."""

    name: str
    description: str = ""
    # The team's limit holds, and so does that of a function which is a tool.
    timeout: float = math.inf

    def check(self) -> None:
        pass

    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        call = ArmamentCall(tool_name=self.name, arguments={INPUT: task.own_text})
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        shown = ToolCall(id=call.call_id.hex, name=self.name, arguments=arguments)
        run.emit(Called(run.id, shown, is_question=isinstance(self, Human)))
        result, value = stopped(call.call_id), None
        try:
            with entering(call=Call(shown.id, (1, 1))):
                result, value = await runner.perform(self, call)
        except BaseException as error:
            result = result_left(error, call.call_id) or result
            if isinstance(error, ArsenalError):
                result = result.model_copy(update={"error": str(error), "fault": ""})
            raise
        finally:
            step = Step(self.name, self.name, call.arguments, whole_output(result), result.error)
            run.add(run.position, steps=[step])
            run.emit(ToolEnded(run.id, shown, result, step.output))
        if not result.success:
            raise ExecutionError("You refused it." if result.fault == REFUSED else step.error or "")
        if isinstance(value, PaladinResult):
            if not value.stop_reason.is_successful():
                raise ExecutionError(f"It returned a run that ended on {value.stop_reason.kind}.")
            run.draft.output, run.draft.value = value.output, value.value
            return StopReason.COMPLETED
        run.draft.output = self._output(task.own_text, output_text(result))
        value = result.output if value is None else value
        run.draft.value = None if isinstance(value, str) else value
        return StopReason.COMPLETED

    def _output(self, given: str, answered: str) -> str:
        return answered


@dataclass(frozen=True)
class Function(Performer):
    function: Callable[[str], Any] = str

    def check(self) -> None:
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise ConfigurationError("it must return its output, and not yield it.")
        try:
            signature = inspect.signature(self.function)
            [name] = signature.bind("").arguments
        except ValueError:  # Some built-in functions tell no signature.
            return
        except TypeError:
            raise ConfigurationError("it must take one argument, which is its input.") from None
        wanted = signature.parameters[name].annotation
        if wanted in (int, float, bool, list, dict) or hasattr(wanted, "model_fields"):
            raise ConfigurationError(
                f"its input is text, not {wanted.__name__}. Take a str, and convert it."
            )


@dataclass(frozen=True)
class Human(Performer):
    """Asks whoever runs the team. An empty line passes the input on, and other text replaces it."""

    def _output(self, given: str, answered: str) -> str:
        return answered if answered.strip() else given

    def __repr__(self) -> str:
        return "HUMAN"


HUMAN = Human("human", "A person, who passes the input on or replaces it.")

Perform = Callable[[Performer, ArmamentCall], Awaitable[Performed]]


def as_member(value: Any) -> Agent:
    """An agent, a team or `HUMAN` as it is, and a function as a member."""
    if is_agent(value):
        member: Agent = value
        return member
    if not callable(value):
        raise ConfigurationError(
            f"Expected an agent, a team or a function, not a {type(value).__name__}."
        )
    named = unbound(value)
    name = getattr(named, "__name__", type(named).__name__)
    summary = (inspect.getdoc(named) or "").partition("\n")[0]
    return Function(name if name.isidentifier() else "function", summary, function=value)


async def perform_directly(member: Performer, call: ArmamentCall) -> Performed:
    """For a service with no runtime around it: on the run's own loop, and with no one to ask."""
    if not isinstance(member, Function):
        raise AnswerRequired(NO_ONE_TO_ASK)
    try:
        value = member.function(call.arguments[INPUT])
        value = await value if inspect.isawaitable(value) else value
    except Exception as error:
        return Performed(ArmamentResult.failed(call.call_id, f"{type(error).__name__}: {error}"))
    return Performed(ArmamentResult.succeeded(call.call_id, value), value)
