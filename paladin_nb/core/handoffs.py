"""Handoffs: each specialist is one more tool of the agent that may delegate to it."""

import time
from bisect import bisect

from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import Run, current, entering, milliseconds_since
from paladin_nb.core.delegation import purpose, require_agent
from paladin_nb.core.errors import (
    ConfigurationError,
    InvalidArguments,
    RunHalted,
    in_words,
)
from paladin_nb.core.members import Function
from paladin_nb.core.messages import user_message
from paladin_nb.core.outcomes import doubt_of_calls, why_unfinished
from paladin_nb.core.ports import Agent, ArsenalPort, Runner
from paladin_nb.core.results import HandoffRecord
from paladin_nb.core.tools import BUILT_IN, Armament, ArmamentCall, ArmamentResult, no_such_tool

MAX_DEPTH = 5
TOOL_PREFIX = "handoff_to_"


class HandoffArsenal:
    """Implements `ArsenalPort` around an agent's own tools, for one run."""

    def __init__(self, agent: Paladin, run: Run, runner: Runner, own: ArsenalPort | None) -> None:
        self._agent, self._run, self._runner, self._own = agent, run, runner, own
        self._specialists = _specialists(agent, runner)

    async def list_armaments(self) -> list[Armament]:
        own = await self._own.list_armaments() if self._own else []
        for tool in own:
            if tool.name in self._specialists:
                raise ConfigurationError(f"The tool {tool.name!r} has a handoff's name. Rename it.")
        return [*own, *(_armament(name, each) for name, each in self._specialists.items())]

    def validate_call(self, call: ArmamentCall) -> None:
        if call.tool_name in self._specialists:
            task = call.arguments.get("task")
            if not isinstance(task, str) or not task.strip():
                raise InvalidArguments(prompts.HANDOFF_NEEDS_TASK)
        elif self._own:
            self._own.validate_call(call)
        else:
            raise no_such_tool(call.tool_name, self._specialists)

    async def invoke(self, call: ArmamentCall) -> ArmamentResult:
        if self._own and call.tool_name not in self._specialists:
            return await self._own.invoke(call)
        self.validate_call(call)
        started = time.perf_counter()
        result = self._refusal(call) or await self._hand_off(call)
        elapsed = milliseconds_since(started)
        return result.model_copy(update={"execution_time_ms": elapsed})

    def _refusal(self, call: ArmamentCall) -> ArmamentResult | None:
        specialist, chain = self._specialists[call.tool_name], current().hops
        busy = [self._agent, *(agent for hop in chain for agent in hop)]
        if _identity(specialist) in map(_identity, busy):
            reason = prompts.HANDOFF_CYCLE.format(name=call.tool_name.removeprefix(TOOL_PREFIX))
            return ArmamentResult.failed(call.call_id, reason, fault="HandoffCycle")
        if len(chain) >= MAX_DEPTH:
            reason = prompts.HANDOFF_TOO_DEEP.format(depth=MAX_DEPTH)
            return ArmamentResult.failed(call.call_id, reason, fault="HandoffDepth")
        return None

    async def _hand_off(self, call: ArmamentCall) -> ArmamentResult:
        specialist, task = self._specialists[call.tool_name], call.arguments["task"]
        name = call.tool_name.removeprefix(TOOL_PREFIX)
        chain = (*current().hops, (self._agent, specialist))
        hop = HandoffRecord(from_agent=self._agent.name, to_agent=name, task=task, depth=len(chain))
        _record(hop, self._run)
        try:
            with entering(hops=chain):
                result = await self._runner.run(specialist, user_message(task), label=name)
        except (RunHalted, ConfigurationError, AssertionError):
            raise  # Only the user can put these right.
        except Exception as error:
            return _failure(call, name, in_words(error))
        if why := why_unfinished("It", specialist, result):
            return _failure(call, name, why)
        if doubt := doubt_of_calls(name, specialist, result):
            self._run.add(current().position, doubts=[doubt])
        hop.set_result(result.output)
        return ArmamentResult.succeeded(call.call_id, result.output)


def specialist_of(reference: Agent | str, runner: Runner) -> Agent:
    found = runner.look_up(reference) if isinstance(reference, str) else reference
    if isinstance(found, Function):
        raise ConfigurationError(f"{found.name} is a function. Put it in tools, not in handoffs.")
    return require_agent(found)


def _specialists(agent: Paladin, runner: Runner) -> dict[str, Agent]:
    """By tool name. A specialist that is given by name goes by that name."""
    found: dict[str, Agent] = {}
    for reference in agent.handoffs:
        specialist = specialist_of(reference, runner)
        name = reference if isinstance(reference, str) else specialist.name
        if found.setdefault(TOOL_PREFIX + name, specialist) is not specialist:
            raise ConfigurationError(
                f"Two of {agent.name}'s handoffs are named {name!r}. Give each its own name."
            )
    return found


def _armament(name: str, specialist: Agent) -> Armament:
    task = {"type": "string", "description": prompts.HANDOFF_TASK}
    description = prompts.HANDOFF.format(
        name=name.removeprefix(TOOL_PREFIX), purpose=purpose(specialist)
    )
    return Armament(
        name=name,
        description=description.strip(),
        parameters={"type": "object", "properties": {"task": task}, "required": ["task"]},
        source=BUILT_IN,
    )


def _identity(agent: Agent) -> tuple[str, object]:
    # Cells and plans run copies of an agent, and agents that were given no name share one.
    return agent.name, agent.system_prompt if isinstance(agent, Paladin) else id(agent)


def _record(hop: HandoffRecord, run: Run) -> None:
    """Adds a hop to the history of every run around it, before the hops that it leads to."""
    position = current().position
    for each in run.lineage():
        place = bisect(each.hop_positions, position)
        each.hop_positions.insert(place, position)
        each.draft.handoff_history.insert(place, hop)


def _failure(call: ArmamentCall, name: str, reason: str) -> ArmamentResult:
    error = prompts.HANDOFF_FAILED.format(name=name, reason=reason)
    return ArmamentResult.failed(call.call_id, error, fault="HandoffFailed")
